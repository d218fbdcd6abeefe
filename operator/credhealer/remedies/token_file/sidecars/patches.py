"""Puts wiring into a consumer and takes it out, for the operator and for `credhealer revert`."""

from collections.abc import Mapping

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.kube.client import APPLY_PATCH, STRATEGIC_PATCH, Api
from credhealer.kube.resources import DEPLOYMENTS, STATEFUL_SETS, Manifest
from credhealer.remedies.token_file.consumers import wiring
from credhealer.remedies.token_file.consumers.deployments import DEPLOYMENT, STATEFUL_SET

WORKLOADS = {DEPLOYMENT: DEPLOYMENTS, STATEFUL_SET: STATEFUL_SETS}
_OUR_ANNOTATIONS = (names.INSTALL_ANNOTATION, names.WIRING_HASH_ANNOTATION, names.WIRING_WITHDRAWN_ANNOTATION)


async def apply_wiring(
    api: Api, deployment: Manifest, annotations: Mapping[str, str], additions: Manifest | None
) -> Manifest:
    metadata, body = deployment["metadata"], wiring.applied(deployment, annotations, additions)
    # The version too, so that two installs that both found it unstamped do not both take it.
    body["metadata"]["resourceVersion"] = metadata["resourceVersion"]
    manager, resource = names.WIRING_FIELD_MANAGER, WORKLOADS[deployment["kind"]]
    return await api.patch(
        resource, metadata["namespace"], metadata["name"], body, style=APPLY_PATCH, manager=manager
    )


async def unwire(api: Api, deployment: Manifest, keep_annotations: Mapping[str, str]) -> Manifest:
    deployment = await apply_wiring(api, deployment, keep_annotations, None)
    stray = [
        name for name in _OUR_ANNOTATIONS if name not in keep_annotations and annotation(deployment, name)
    ]
    patch = wiring.leftovers(deployment) or {}
    if not patch and not stray:
        return deployment
    metadata, resource = deployment["metadata"], WORKLOADS[deployment["kind"]]
    patch["metadata"] = {"annotations": dict.fromkeys(stray), "resourceVersion": metadata["resourceVersion"]}
    return await api.patch(resource, metadata["namespace"], metadata["name"], patch, style=STRATEGIC_PATCH)
