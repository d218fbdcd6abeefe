"""Sets the annotations, and watches the reports until each cluster is done."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from credhealer.core.api.metadata import key_of
from credhealer.core.revocation import RevokeRequest
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import KubeError
from credhealer.kube.informer import Informer
from credhealer.kube.resources import CREDENTIAL_HEALTHS
from credhealer.kube.tasks import until_one_ends
from credhealer.kube.watch import WatchEvent, object_unless_deleted
from credhealer.revoke import standing, text
from credhealer.revoke.plan import AT_ONCE, QPS, Place, RevokePlan, Target, new_value
from credhealer.revoke.standing import Standing
from credhealer.status.installs import look_at
from credhealer.status.reports import report_of

# Seconds between two lines of progress, and between two looks at the operator's Lease.
_PROGRESS_INTERVAL, _LEASE_INTERVAL = 2.0, 5.0
# Of the failures that are told while the command waits. All are told at its end.
_MOST_TOLD_EARLY = 5


class Run:
    def __init__(self, plan: RevokePlan, say: Callable[[str], None]) -> None:
        self._plan, self._say = plan, say
        self._awaited: dict[str, tuple[Target, RevokeRequest]] = {}  # by the key of the report
        self._unsettled: set[str] = set()
        self._are_all_settled = asyncio.Event()
        self._told: set[str] = set()
        self.standings = {one.name: standing.NOT_ASKED for one in plan.targets} | {
            name: Standing(False, True, cause) for name, cause in plan.obstacles.items()
        }

    async def carry_out(self, kubeconfig: str | None, context: str | None, timeout: float) -> None:
        """Returns when each cluster is settled, or `timeout` seconds after the last request."""
        async with connect(kubeconfig, context, QPS) as api:
            await self._ask(api)
            if not self._unsettled:
                return
            scopes = self._plan.scopes
            watches = (Informer(CREDENTIAL_HEALTHS, one, self._on_report).run(api) for one in scopes)
            await until_one_ends(
                self._are_all_settled.wait(),
                asyncio.sleep(timeout),
                self._show_progress(),
                self._tell_of_lost_leaders(api),
                *watches,
            )

    async def _ask(self, api: Api) -> None:
        value, limit = new_value(), asyncio.Semaphore(AT_ONCE)
        places: dict[Place, list[Target]] = {}
        for target in self._plan.targets:
            if target.place:
                places.setdefault(target.place, []).append(target)

        async def ask(place: Place) -> None:
            failure = None
            try:
                async with limit:
                    await place.annotate(api, value)
            except KubeError as error:
                failure = Standing(False, True, f"It could not be annotated. {error}")
            for target in places[place]:
                if failure or target.is_unattended:
                    self.standings[target.name] = failure or standing.NO_OPERATOR
                else:
                    self.standings[target.name] = standing.NOT_TAKEN_UP
                    self._awaited[target.report.key] = (
                        target,
                        RevokeRequest(place.kind, value, self._plan.grant),
                    )
                    self._unsettled.add(target.name)

        await asyncio.gather(*map(ask, places))

    async def _on_report(self, event: WatchEvent) -> None:
        if not (awaited := self._awaited.get(key_of(event["object"]))):
            return
        (target, request), manifest = awaited, object_unless_deleted(event)
        if target.name not in self._unsettled:
            return
        now = (
            standing.standing_of(report_of(manifest, time.time()).status, request)
            if manifest
            else standing.NO_REPORT
        )
        self.standings[target.name] = now
        if now.has_failed and target.name not in self._told and len(self._told) < _MOST_TOLD_EARLY:
            self._told.add(target.name)
            self._say(text.failing(target.name, now))
        if now.is_settled:
            self._unsettled.remove(target.name)
        if not self._unsettled:
            self._are_all_settled.set()

    async def _show_progress(self) -> None:
        last = ""
        while True:
            if (line := text.progress(self.standings)) != last:
                self._say(last := line)
            await asyncio.sleep(_PROGRESS_INTERVAL)

    async def _tell_of_lost_leaders(self, api: Api) -> None:
        """The command goes on waiting, since a standby or a new pod is likely to take over."""
        stamps = {target.report.install for target, _ in self._awaited.values() if target.report.install}
        while True:
            await asyncio.sleep(_LEASE_INTERVAL)
            for stamp in sorted(stamps):
                with contextlib.suppress(KubeError):
                    if stale := (await look_at(api, stamp)).stale:
                        self._say(text.held_up(stale))
                        stamps.remove(stamp)
