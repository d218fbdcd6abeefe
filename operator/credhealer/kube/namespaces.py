"""Catches a mistyped namespace, in which the API server would answer every list with nothing."""

from collections.abc import Iterable
from contextlib import suppress

from credhealer.errors import CannotRun
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden
from credhealer.kube.resources import NAMESPACES


async def require_namespaces(api: Api, namespaces: Iterable[str | None]) -> None:
    """Raises CannotRun for one that does not exist. One that the user may not read is taken to exist."""
    for name in filter(None, namespaces):
        with suppress(Forbidden):
            if await api.get(NAMESPACES, "", name) is None:
                raise CannotRun(f"The namespace {name} does not exist: correct -n.")
