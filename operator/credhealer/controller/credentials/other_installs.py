"""Two installs over one namespace: whichever stamped a CredentialHealth first keeps that credential.

It loses it to one that heals while it only observes, or when it is gone or has stopped telling the truth.
"""

import time

from credhealer.controller.credentials.reporter import Reporter
from credhealer.controller.settings import Settings
from credhealer.controller.state.cache import Cached
from credhealer.core.api.times import seconds
from credhealer.core.health.verdict import comparable, judge
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import LEASES

# Far longer than a failover, and short beside a token's life.
_PATIENCE = 120.0
RECHECK_INTERVAL = 30.0


class OtherInstalls:
    def __init__(self, api: Api, settings: Settings, reporter: Reporter) -> None:
        self._api, self._settings, self._reporter = api, settings, reporter
        self._gone: dict[str, tuple[float, bool]] = {}
        self._neglected_since: dict[str, float] = {}

    async def keep(self, key: str, cached: Cached) -> bool:
        """Whether another install has this credential, and is to be left with it."""
        claim, now = self._reporter.claim(key), time.monotonic()
        is_theirs = claim and claim.install not in (None, self._settings.stamp)
        if not (claim and is_theirs and (self._settings.observe or claim.mode != "observe")):
            self.forget(key)
            return False
        stored = self._reporter.stored(key)
        if (cached.in_scope or cached.is_discoverable) and comparable(stored) == comparable(
            judge(cached.subject, time.time(), stored)
        ):
            self.forget(key)
        elif now - self._neglected_since.setdefault(key, now) >= _PATIENCE:
            return False
        return not await self._is_gone(claim.install or "")

    def forget(self, key: str) -> None:
        self._neglected_since.pop(key, None)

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
            except Forbidden:
                is_gone = False
            self._gone[stamp] = (time.monotonic(), is_gone)
        return is_gone
