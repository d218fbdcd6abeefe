"""`InUse` and `expiriesSurvived`, held against what the clients really did."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import urllib3

from e2e.chaos.invariants import Consumers
from e2e.chaos.rig import FLEET, Rig
from e2e.local.api import ApiError, path_of
from e2e.local.invariants import condition
from e2e.local.manifests import Manifest
from e2e.local.wait import wait_for

# Seconds for which True may outlive the last read: the gap between two, and a new agent's first watch.
_LONGEST_LAG = 80 + 160
# For a client to come onto the link at its next expiry, to read twice, and for that to be reported.
_TIME_TO_SETTLE = 240


class Usage:
    def __init__(self, rig: Rig, consumers: Consumers) -> None:
        self.verdicts: Counter[str] = Counter()
        self._rig, self._consumers = rig, consumers

    def check(self) -> None:
        with suppress(ApiError, urllib3.exceptions.HTTPError):  # a fault may have taken them away
            self.judge(self._healths())

    def judge(self, healths: Sequence[Manifest]) -> None:
        """What must hold whatever the faults."""
        for health in healths:
            source, reason = f"{FLEET}/{health['metadata']['name']}", condition(health, "InUse").get("reason")
            self.verdicts.update([reason] if reason else [])
            on_link_at = self._consumers.on_link_at.get(source, 0)
            if reason == "Reloading" and time.time() - on_link_at > _LONGEST_LAG:
                self._rig.report("in-use", f"{source} is Reloading, and no client has been on its link")
            control = self._consumers.latest.get(self._rig.pairs.get(source, ""), {})
            # The control reconnects a little before or after its twin would have.
            most = control["unauthorized"] + 1 if control and on_link_at else 0
            if health.get("status", {}).get("expiriesSurvived", 0) > most:
                self._rig.report("in-use", f"{source} has survived more expiries than its control has met")

    def settle(self) -> None:
        """With the faults over and tokens rotating, exactly the clients that read are said to."""
        with suppress(TimeoutError):
            wait_for(lambda: not self._disagreements(), timeout=_TIME_TO_SETTLE)
        for disagreement in self._disagreements():
            self._rig.report("in-use", f"after the faults, {disagreement}")

    def _disagreements(self) -> list[str]:
        found = []
        for health in self._healths():
            source = f"{FLEET}/{health['metadata']['name']}"
            reason, is_read = condition(health, "InUse").get("reason"), source in self._rig.pairs
            if (reason == "Reloading") != is_read:
                found.append(f"{source} is {reason}, and {'a' if is_read else 'no'} client reads its file")
        return found

    def _healths(self) -> list[Manifest]:
        return list(self._rig.api.request("GET", path_of("CredentialHealth", FLEET))["items"])
