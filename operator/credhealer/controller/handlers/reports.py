"""CredentialHealths, so that an edit is undone and a restart rewrites nothing."""

from typing import Any

from credhealer.controller.credentials.reporter import Reporter
from credhealer.core.api.metadata import key_of
from credhealer.kube.watching.feed import Event, present


async def on_report(event: Event, reporter: Reporter, **_: Any) -> None:
    if health := present(event):
        reporter.put(health)
    else:
        reporter.remove(key_of(event["object"]))
