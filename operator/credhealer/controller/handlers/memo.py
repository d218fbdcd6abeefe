"""What kopf passes to each handler as `memo`, and the decorator that connects a handler to its `Watch`."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import kopf

from credhealer.controller.context import Context
from credhealer.controller.webhook.admitter import Admitter
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.kopf_session import KopfSession
from credhealer.kube.watch import Handler, WatchEvent


@dataclass
class Memo:
    context: Context
    admitter: Admitter
    admission_server: AdmissionServer
    session: KopfSession  # replaced whenever kopf is restarted

    def __copy__(self) -> Self:
        return self  # kopf would make a copy for each object


def routed_through_watch(handler: Handler) -> Handler:
    """Passes each event from kopf to the resource's `Watch`, which then calls the decorated handler.

    The watch drops events that are out of order, retries a handler that fails, and reports the deletions that
    kopf misses while it lists again.
    """

    @functools.wraps(handler)
    async def deliver(
        event: WatchEvent, resource: kopf.Resource, namespace: str | None, memo: Memo, **_: Any
    ) -> None:
        await memo.session.deliver(resource.plural, namespace, event)

    return deliver
