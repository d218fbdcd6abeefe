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
from credhealer.status.lookup import reports_on
from credhealer.status.reports import Report, report_of

_NO_CRD = "credhealer is not installed in this cluster: install its chart, or use `credhealer check`."
_PAGE_OBJECTS, _PAGE_BYTES = 500, 16 * 1024 * 1024  # as many as kubectl asks for
# Problems that lie with the agents or consumers, and so are the same for every credential that they serve.
_OF_THE_INSTALL = (Reason.NO_AGENT, Reason.AGENT_STUCK, Reason.UNSUPPORTED_CONSUMER, Reason.LINK_REFUSED)
_COMMON = 3


@dataclass(frozen=True, repr=False)  # asyncio.run takes the repr of its result, which would cost seconds
class Survey:
    reports: list[Report]  # the worst first
    installs: list[Install]
    common_causes: dict[Note, int]  # problems that many credentials share, with how many

    @property
    def has_problem(self) -> bool:
        return any(one.problems for one in self.reports) or any(one.has_problem for one in self.installs)

    @property
    def totals(self) -> dict[str, int]:
        return {
            "credentials": len(self.reports),
            "healed": sum(one.is_healed for one in self.reports),
            "withProblems": sum(bool(one.problems) for one in self.reports),
            "reconnectsAvoided": sum(one.status.expiries_survived or 0 for one in self.reports),
        }

    def shown(self, only_problems: bool) -> list[Report]:
        return [one for one in self.reports if one.problems or not only_problems]

    def as_json(self, only_problems: bool) -> dict[str, Any]:
        leading = [one.is_leading for one in self.installs]
        is_stale = any(one.stale for one in self.installs)
        return {
            "apiVersion": "v1",
            "kind": "List",
            "stale": is_stale or (None if None in leading or not leading else False),
            "totals": self.totals,
            "installs": [_install_as_json(one) for one in self.installs],
            "commonCauses": [
                {"reason": note.reason, "message": note.message, "credentials": count}
                for note, count in self.common_causes.items()
            ],
            "items": [
                one.manifest
                | {"problems": [{"reason": n.reason, "message": n.message} for n, _ in one.problems]}
                for one in self.shown(only_problems)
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
            raise CannotRun(_NO_CRD)
        scopes = [None] if namespaces is None else list(dict.fromkeys(namespaces or [api.namespace]))
        reports = None
        if name and namespaces is not None and not namespaces:
            with suppress(Forbidden):  # a cluster's Secrets are in several namespaces
                reports, scopes = await _read(api, [None]), [None]
        if reports is None:
            await require_namespaces(api, scopes)
            reports = await _read(api, scopes)
        if name and not (reports := reports_on(name, reports)):
            where = "any namespace" if None in scopes else f"{', '.join(map(str, scopes))}; try -n or -A"
            raise CannotRun(f"There is no report on a Secret or a Cluster {name} in {where}.")
        stamps = sorted({one.install for one in reports if one.install})
        installs = [await look_at(api, stamp) for stamp in stamps]
    common = {} if name else _common_causes(reports)
    return Survey(sorted(reports, key=lambda one: one.rank(common)), installs, common)


async def _read(api: Api, scopes: Sequence[str | None]) -> list[Report]:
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
