"""Reads the reports, and the installs that wrote them."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from credhealer.core.api.reasons import Reason
from credhealer.display import Note
from credhealer.errors import CannotRun
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import Forbidden
from credhealer.kube.namespaces import require_namespaces
from credhealer.kube.pages import PageSize
from credhealer.kube.resources import CREDENTIAL_HEALTHS
from credhealer.status.installs import Install, look_at
from credhealer.status.lookup import granted_secrets, reports_on
from credhealer.status.reports import Report, report_of

NO_CRD = "credhealer is not installed in this cluster: install its chart, or use `credhealer check`."
_PAGE_OBJECTS, _PAGE_BYTES = 500, 16 * 1024 * 1024  # as many as kubectl asks for
# Problems that lie with the agents or consumers, and so are the same for every credential that they serve.
_OF_THE_INSTALL = (Reason.NO_AGENT, Reason.AGENT_STUCK, Reason.UNSUPPORTED_CONSUMER, Reason.LINK_REFUSED)
_COMMON = 3


@dataclass(frozen=True, repr=False)  # asyncio.run takes the repr of its result, which would cost seconds
class Survey:
    reports: list[Report]  # the worst first
    installs: list[Install]
    common_causes: dict[Note, int]  # problems that many credentials share, with how many
    is_partial: bool = False  # one cluster's Secrets could not be looked for in other namespaces

    @property
    def has_problem(self) -> bool:
        return any(one.problems for one in self.reports) or any(one.has_problem for one in self.installs)

    @property
    def totals(self) -> dict[str, int]:
        clusters = [one.healing for one in self.reports if one.healing]
        return {
            "credentials": len(self.reports),
            "clusters": len(clusters),
            "needHealing": sum(one.is_healed or one.is_outstanding for one in clusters),
            "healed": sum(one.is_healed for one in clusters),
            "withProblems": sum(bool(one.problems) for one in self.reports),
            "reconnectsAvoided": sum(one.status.expiries_survived or 0 for one in self.reports),
        }

    def as_json(self, only_problems: bool) -> dict[str, Any]:
        items = [one.as_json() for one in self.reports if one.problems or not only_problems]
        return {"apiVersion": "v1", "kind": "List", **self.summary_as_json(), "items": items}

    def summary_as_json(self) -> dict[str, Any]:
        leading = [one.is_leading for one in self.installs]
        is_stale = any(one.stale for one in self.installs)
        return {
            "stale": is_stale or (None if None in leading or not leading else False),
            "partial": self.is_partial,
            "totals": self.totals,
            "installs": [_install_as_json(one) for one in self.installs],
            "commonCauses": [
                {"reason": note.reason, "message": note.message, "credentials": count}
                for note, count in self.common_causes.items()
            ],
        }


def _install_as_json(install: Install) -> dict[str, Any]:
    summary = install.summary.model_dump(by_alias=True, exclude={"holder"}) if install.summary else {}
    return {"name": install.name, "leading": install.is_leading, "leader": install.leader, **summary}


async def survey(
    kubeconfig: str | None, context: str | None, namespaces: Sequence[str] | None, name: str | None
) -> Survey:
    """Reads the reports of those namespaces, or with None of all. `name` picks those of one cluster."""
    async with connect(kubeconfig, context) as api:
        if not await api.discover(CREDENTIAL_HEALTHS):
            raise CannotRun(NO_CRD)
        scopes = [None] if namespaces is None else list(dict.fromkeys(namespaces or [api.namespace]))
        if name:
            reports, is_partial = await _read_cluster(api, name, scopes, namespaces or None)
        else:
            await require_namespaces(api, scopes)
            reports, is_partial = await read_reports(api, scopes), False
        stamps = sorted({one.install for one in reports if one.install})
        installs = [await look_at(api, stamp) for stamp in stamps]
    common = {} if name else _common_causes(reports)
    return Survey(sorted(reports, key=lambda one: one.rank(common)), installs, common, is_partial)


async def _read_cluster(
    api: Api, name: str, scopes: Sequence[str | None], chosen: Sequence[str] | None
) -> tuple[list[Report], bool]:
    """Returns one cluster's reports, and whether some may be missing for want of a right.

    A cluster's Secrets are in several namespaces, so it reads all if it may, and otherwise `scopes`.
    """
    await require_namespaces(api, chosen or ())
    try:
        reports, is_partial = reports_on(name, await read_reports(api, [None]), chosen), False
    except Forbidden:
        if None in scopes:
            raise
        reports, is_partial = reports_on(name, await read_reports(api, scopes), None), True
        reports += await _read_granted(api, reports)
    if not reports:
        searched = f"{', '.join(map(str, scopes))}; try -n or -A" if chosen or is_partial else "any namespace"
        raise CannotRun(f"There is no report on a Secret or a Cluster {name} in {searched}.")
    return reports, is_partial


async def _read_granted(api: Api, known: list[Report]) -> list[Report]:
    """Returns the further reports that may be read of those Clusters' grants' Secrets."""
    found = []
    for key in sorted({key for one in known for key in granted_secrets(one)} - {one.key for one in known}):
        namespace, _, name = key.partition("/")
        with suppress(Forbidden):
            if manifest := await api.get(CREDENTIAL_HEALTHS, namespace, name):
                found.append(report_of(manifest, time.time()))
    return found


async def read_reports(api: Api, scopes: Sequence[str | None]) -> list[Report]:
    return [
        report_of(manifest, time.time())
        for scope in scopes
        async for manifest in api.list(
            CREDENTIAL_HEALTHS, scope, page_size=PageSize(_PAGE_OBJECTS, _PAGE_BYTES)
        )
    ]


def _common_causes(reports: list[Report]) -> dict[Note, int]:
    notes = Counter(
        one.note for report in reports for one in report.problems if one.note.reason in _OF_THE_INSTALL
    )
    return {note: count for note, count in notes.most_common() if count >= _COMMON}
