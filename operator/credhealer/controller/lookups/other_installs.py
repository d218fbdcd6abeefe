"""Decides which of two installs that serve one namespace handles a credential.

The first to mark its CredentialHealth keeps it. It loses it to an install that heals while it only observes,
and to any other once it is gone or has stopped keeping the status true.
"""

import time

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.core.api.times import seconds
from credhealer.core.health.verdict import assess, build_status, comparable
from credhealer.kube.errors import Forbidden
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import LEASES

# Far longer than a failover, and short beside a token's life.
_PATIENCE = 120.0
RECHECK_INTERVAL = 30.0


class OtherInstalls:
    def __init__(self, context: Context) -> None:
        self._api, self._settings = context.api, context.settings
        self._gone: dict[
            str, tuple[float, bool]
        ] = {}  # when each install was last looked for, and the answer

    async def is_owned_by_another(self, record: Record) -> bool:
        """Returns whether another install has this credential, and is to be left with it."""
        report, settings, now = record.report, self._settings, time.monotonic()
        is_theirs = report and report.install not in (None, settings.stamp)
        if not (report and is_theirs and (settings.mode == "observe" or report.mode != "observe")):
            record.neglected_since = None
            return False
        stored, subject = record.stored_status(), record.subject
        is_reported = record.is_in_scope(discover=True)
        if is_reported and comparable(stored) == comparable(
            build_status(subject, assess(subject, time.time(), stored), [])
        ):
            record.neglected_since = None
        else:
            record.neglected_since = record.neglected_since or now
            if now - record.neglected_since >= _PATIENCE:
                return False
        return not await self._is_gone(report.install or "")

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
