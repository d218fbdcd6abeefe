"""Finds the empty Secrets by which the operator tells the agents to withhold a token file."""

from collections.abc import AsyncIterator

from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS


async def withhold_markers(api: Api, namespace: str | None, skip_sources: set[str]) -> AsyncIterator[str]:
    """Yields each marker's `namespace/name`. A Secret that has data is a user's, whatever its labels."""
    async for found in api.list(SECRETS, namespace, labels=names.WITHHOLD_LABEL):
        metadata = found["metadata"]
        owners = metadata.get("ownerReferences") or ()
        sources = {f"{metadata['namespace']}/{one['name']}" for one in owners if one["kind"] == "Secret"}
        if sources and sources.isdisjoint(skip_sources) and not found.get("data"):
            yield key_of(found)
