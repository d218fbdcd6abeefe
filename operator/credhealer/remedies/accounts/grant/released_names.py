"""Remembers which Cluster each deleted Secret was for, so that its name never comes to mean another cluster.

The record is one Secret in each namespace. Its keys are the names, and its values are the Clusters' Secrets.
"""

import base64

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.kube.client import Api
from credhealer.kube.errors import NotFound
from credhealer.kube.resources import SECRETS
from credhealer.remedies.accounts.grant.registrations import Clash


async def remember(api: Api, key: str, source_key: str) -> None:
    namespace, _, name = key.partition("/")
    data = {"data": {name: _encoded(source_key)}}
    try:
        await api.patch(SECRETS, namespace, names.RELEASED_NAMES_SECRET, data)
    except NotFound:
        metadata = {
            "namespace": namespace,
            "name": names.RELEASED_NAMES_SECRET,
            "labels": {names.WATCH_LABEL: "false"},
        }
        await api.create(SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, **data})


async def check(api: Api, key: str, source_key: str) -> None:
    """Raises Clash if a Secret of that name was once another Cluster's."""
    namespace, _, name = key.partition("/")
    record = await api.get(SECRETS, namespace, names.RELEASED_NAMES_SECRET) or {}
    if record.get("data", {}).get(name) not in (None, _encoded(source_key)):
        raise Clash(
            Reason.NAME_TAKEN,
            f"The Secret {key} was another cluster's, and its readers may still take it for that one. Rename "
            f"this cluster or, to reuse the name, remove the key {name} from the Secret "
            f"{namespace}/{names.RELEASED_NAMES_SECRET}.",
        )


def _encoded(source_key: str) -> str:
    return base64.b64encode(source_key.encode()).decode()
