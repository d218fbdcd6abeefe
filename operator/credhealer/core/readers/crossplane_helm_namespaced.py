"""The Helm provider's namespaced ProviderConfig. Its Secret is beside it, whatever namespace it names."""

from credhealer.core.readers import crossplane, crossplane_helm

READER = crossplane_helm.READER._replace(
    kinds=(crossplane.provider_config("helm.m.crossplane.io", is_namespaced=True),),
    reference_of=lambda manifest: crossplane.reference_of(
        manifest, manifest["metadata"].get("namespace", "")
    ),
)
