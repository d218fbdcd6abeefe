"""What kopf passes to each handler as `memo`, and the handler that passes kopf's events on."""

from dataclasses import dataclass
from typing import Any, Self

import kopf

from credhealer.controller.context import Context
from credhealer.controller.webhook.admitter import Admitter
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.kopf_session import KopfSession


@dataclass
class Memo:
    context: Context
    admitter: Admitter
    admission_server: AdmissionServer
    session: KopfSession  # replaced whenever kopf is restarted

    def __copy__(self) -> Self:
        return self  # kopf would make a copy for each object


async def deliver_to_watch(
    event: kopf.RawEvent, resource: kopf.Resource, namespace: str | None, memo: Any, **_: Any
) -> None:
    """Passes an event from kopf to the resource's `Watch`, which calls the handler that `watches.py` gave it.

    The watch drops events that are out of order, retries a handler that fails, and reports the deletions that
    kopf misses while it lists again.
    """
    await memo.session.deliver(resource.plural, namespace, event)
