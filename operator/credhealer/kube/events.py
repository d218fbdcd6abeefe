"""Posts Events. One that is lost is not worth a retry: the status says the same."""

import logging
import time

from credhealer.core.api.times import rfc3339
from credhealer.core.health.events import Event
from credhealer.core.names import FIELD_MANAGER
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import EVENTS, Manifest

log = logging.getLogger(__name__)

# The API's limit.
_LONGEST_MESSAGE = 1024


async def post_event(api: Api, about: Manifest, event: Event) -> None:
    """Logs the Event, and posts it if the object that it is about has a UID."""
    level = logging.INFO if event.type == "Normal" else logging.WARNING
    log.log(level, "%s/%s: %s", about["namespace"], about["name"], event.message)
    if not about["uid"]:
        return
    now = rfc3339(time.time())
    name = f"{about['name'][:200].rstrip('.-')}.{time.time_ns():x}"
    body = {
        "metadata": {"namespace": about["namespace"], "name": name},
        "involvedObject": about,
        "type": event.type,
        "reason": event.reason,
        "message": event.message[:_LONGEST_MESSAGE],
        "source": {"component": FIELD_MANAGER},
        "reportingComponent": FIELD_MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    try:
        await api.create(EVENTS, body)
    except KubeError as error:
        log.debug("an Event was not posted. %s", error)
