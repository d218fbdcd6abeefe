"""CredentialHealths, so that an edit is undone and a restart rewrites nothing."""

from typing import Any

from credhealer.controller.credentials.reporter import Reporter
from credhealer.core.api.metadata import key_of
from credhealer.kube.watching.feed import WatchEvent, present


async def on_report(event: WatchEvent, reporter: Reporter, **_: Any) -> None:
    if health := present(event):
        reporter.put(health, is_fresh=event["type"] is None)
    else:
        reporter.remove(key_of(event["object"]))
