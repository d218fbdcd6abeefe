"""Writes one key of a Secret, for the operator and for `credhealer revert`."""

import base64

from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest


async def write_key(api: Api, secret: str, version: str, key: str, content: bytes) -> Manifest:
    """Under the resourceVersion that was read, so that a newer token is never overwritten."""
    namespace, _, name = secret.partition("/")
    patch = {"metadata": {"resourceVersion": version}, "data": {key: base64.b64encode(content).decode()}}
    return await api.patch(SECRETS, namespace, name, patch)
