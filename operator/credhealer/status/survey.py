"""Reads the reports, and the installs that wrote them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from credhealer.core import names
from credhealer.errors import CannotRun
from credhealer.kube.client import connect
from credhealer.kube.pages import PageSize
from credhealer.kube.resources import CREDENTIAL_HEALTHS
from credhealer.status.installs import Install, look_at
from credhealer.status.reports import Report, report_of

_NO_CRD = "credhealer is not installed in this cluster: install its chart, or use `credhealer check`."
_PAGE_OBJECTS, _PAGE_BYTES = 500, 16 * 1024 * 1024  # as many as kubectl asks for


@dataclass(frozen=True, repr=False)  # asyncio.run takes the repr of its result, which would cost seconds
class Survey:
    reports: list[Report]  # the worst first
    installs: list[Install]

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
            "items": [
                one.manifest
                | {"problems": [{"reason": n.reason, "message": n.message} for n in one.problems]}
                for one in self.shown(only_problems)
            ],
        }


def _install_as_json(install: Install) -> dict[str, Any]:
    summary = install.summary.model_dump(by_alias=True, exclude={"holder"}) if install.summary else {}
    return {"name": install.name, "leading": install.is_leading, "leader": install.leader, **summary}


async def survey(
    kubeconfig: str | None, context: str | None, namespaces: Sequence[str] | None, name: str | None
) -> Survey:
    """None is every namespace. `name` is a Secret's or a Cluster's."""
    wanted = (
        [f"metadata.name={name}{suffix}" for suffix in ("", names.CLUSTER_SECRET_SUFFIX)] if name else [""]
    )
    async with connect(kubeconfig, context) as api:
        if not await api.discover(CREDENTIAL_HEALTHS):
            raise CannotRun(_NO_CRD)
        scopes = [None] if namespaces is None else list(dict.fromkeys(namespaces or [api.namespace]))
        reports = [
            report_of(manifest, time.time())
            for scope in scopes
            for fields in wanted
            async for manifest in api.list(
                CREDENTIAL_HEALTHS, scope, fields=fields, page_size=PageSize(_PAGE_OBJECTS, _PAGE_BYTES)
            )
        ]
        if name and not reports:
            where = "any namespace" if namespaces is None else f"{', '.join(map(str, scopes))}; try -n or -A"
            raise CannotRun(f"There is no report on a Secret or a Cluster {name} in {where}.")
        stamps = sorted({one.install for one in reports if one.install})
        installs = [await look_at(api, stamp) for stamp in stamps]
    return Survey(sorted(reports, key=lambda one: one.rank), installs)
