"""Two installs over one namespace: whichever stamped a CredentialHealth first keeps that credential.

It loses it to one that heals while it only observes, or when it is gone or has stopped telling the truth.
"""

import time

from credhealer.controller.entry import Entry
from credhealer.controller.settings import Settings
from credhealer.core.api.times import seconds
from credhealer.core.models import Status
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import LEASES

# Far longer than a failover, and short beside a token's life.
_PATIENCE = 120.0
RECHECK_INTERVAL = 30.0


def _gist(status: Status | None) -> object:
    """What any install would say alike, whatever its settings."""
    if status is None:
        return None
    return status.fingerprints, [
        (c.type, c.status) for c in status.conditions if c.type in ("Ready", "Fresh")
    ]


class Rivals:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api, self._settings = api, settings
        self._gone: dict[str, tuple[float, bool]] = {}

    def claims(self, entry: Entry) -> bool:
        health = entry.health
        if health is None or health.install in (None, self._settings.stamp):
            return False
        return self._settings.observe or health.mode != "observe"

    async def has_lapsed(self, entry: Entry, stored: Status | None, ours: Status | None) -> bool:
        """`ours` is what we would report, or None if the object should be gone."""
        now = time.monotonic()
        if ours and _gist(stored) == _gist(ours):
            entry.neglected_since = None
        elif entry.neglected_since is None:
            entry.neglected_since = now
        elif now - entry.neglected_since >= _PATIENCE:
            return True
        return await self._is_gone((entry.health and entry.health.install) or "")

    async def _is_gone(self, stamp: str) -> bool:
        checked, is_gone = self._gone.get(stamp, (-RECHECK_INTERVAL, False))
        if time.monotonic() - checked >= RECHECK_INTERVAL:
            namespace, _, install = stamp.partition("/")
            if not (install and namespace.replace("-", "").isalnum() and namespace.isascii()):
                return True
            try:
                lease = await self._api.get(LEASES, namespace, lease_name(install))
                renewed = seconds(lease["spec"].get("renewTime")) if lease else None
                is_gone = time.time() - (renewed or 0) > _PATIENCE
            except ApiError as error:
                if error.status != 403:
                    raise
                is_gone = False
            self._gone[stamp] = (time.monotonic(), is_gone)
        return is_gone
