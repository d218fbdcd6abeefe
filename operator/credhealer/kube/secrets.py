"""Writes one key of a Secret, for the operator and for `credhealer revert`.

Each write names the resourceVersion that was read, so that a newer token is never overwritten.
"""

import base64

from credhealer.core.subjects.client_side_apply import managed_fields_without
from credhealer.core.writes.applied import as_its_applier
from credhealer.kube.client import APPLY_PATCH, Api
from credhealer.kube.resources import SECRETS, Manifest


async def write_key(api: Api, secret: str, version: str, key: str, content: bytes) -> Manifest:
    """Patches one key. That makes us its field manager, so use it only for a key that nobody applies."""
    namespace, _, name = secret.partition("/")
    patch = {"metadata": {"resourceVersion": version}, "data": {key: base64.b64encode(content).decode()}}
    return await api.patch(SECRETS, namespace, name, patch)


async def ask_webhook(api: Api, secret: str, version: str, manager: str) -> Manifest:
    """Sends an empty patch, in which the webhook can change the key while no field changes its owner."""
    namespace, _, name = secret.partition("/")
    return await api.patch(
        SECRETS, namespace, name, {"metadata": {"resourceVersion": version}}, manager=manager
    )


async def disown_key(api: Api, secret: Manifest, key: str) -> Manifest:
    """Leaves the key without an owner. The write that changes a key cannot: it makes its writer the owner."""
    metadata = secret["metadata"]
    patch = {
        "resourceVersion": metadata["resourceVersion"],
        "managedFields": managed_fields_without(secret, key),
    }
    return await api.patch(SECRETS, metadata["namespace"], metadata["name"], {"metadata": patch})


async def amend_key(api: Api, secret: Manifest, key: str, content: bytes) -> Manifest:
    """Writes one key, unless it has that content. An applied key is written as its applier, who keeps it."""
    metadata, encoded = secret["metadata"], base64.b64encode(content).decode()
    namespace, name = metadata["namespace"], metadata["name"]
    if secret["data"].get(key) == encoded:
        return secret
    if applied := as_its_applier(secret, key, encoded):
        return await api.patch(SECRETS, namespace, name, applied[1], style=APPLY_PATCH, manager=applied[0])
    return await write_key(api, f"{namespace}/{name}", metadata["resourceVersion"], key, content)
