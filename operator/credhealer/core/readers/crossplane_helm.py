"""Crossplane's Helm provider, which reads the Secret that a ProviderConfig names at each reconcile."""

from credhealer.core.extension.reader import Rotation
from credhealer.core.readers import crossplane

READER = crossplane.READER._replace(
    kinds=(
        crossplane.provider_config("helm.crossplane.io", is_namespaced=False),
        crossplane.cluster_provider_config("helm.m.crossplane.io"),
    ),
    rotation=Rotation.REREADS,
    advice="",
)
