"""Annotates a control plane, which makes its provider reconcile it and so write a new token."""

import time

from credhealer.core import names
from credhealer.core.api.times import rfc3339
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError, NotFound
from credhealer.kube.resources import Resource
from credhealer.remedies.renewal_request.rules import ControlPlane


class RenewalClient:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._served: dict[str, Resource] = {}  # by kind

    async def ask(self, namespace: str, control_plane: ControlPlane) -> None:
        group, kind, name = control_plane
        resource = self._served.get(kind) or await self._api.discover(Resource(group, "", f"{kind.lower()}s"))
        if resource is None:
            raise KubeError(f"The API server has no {kind}s: install their provider.")
        self._served[kind] = resource
        patch = {"metadata": {"annotations": {names.RENEWAL_ANNOTATION: rfc3339(time.time())}}}
        try:
            await self._api.patch(resource, namespace, name, patch)
        except NotFound:
            self._served.pop(kind, None)  # an upgrade may have retired that version
            raise
