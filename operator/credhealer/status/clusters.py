"""Groups the reports by cluster, for `status --by-cluster` and `--unhealed`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from credhealer.core.health.grants import grant_state
from credhealer.core.health.healing import Healing
from credhealer.status.lookup import clusters_of
from credhealer.status.reports import Problem, Report, healing_as_json


class ClusterView(NamedTuple):
    report: Report  # of its own kubeconfig Secret
    healing: Healing
    other_secrets: list[Report]  # its grants' Secrets, and other tools' for the same server

    @property
    def name(self) -> str:
        return self.report.cluster_name or self.report.name

    @property
    def problems(self) -> list[tuple[Report, Problem]]:
        """The problems of all its Secrets, the soonest first."""
        found = [(one, problem) for one in (self.report, *self.other_secrets) for problem in one.problems]
        return sorted(found, key=lambda pair: pair[1].bites_at)

    def as_json(self) -> dict[str, Any]:
        status = self.report.status
        connected = status.condition("Connected")
        return {
            "namespace": self.report.namespace,
            "name": self.name,
            "healing": healing_as_json(self.healing),
            "connected": connected.verdict.status if connected else None,
            "reconnectsAvoided": status.expiries_survived or 0,
            "grants": [
                {"name": one.name, "state": grant_state(one), "reason": one.reason, "secret": one.secret}
                for one in status.grants or ()
            ],
            "secrets": [one.key for one in (self.report, *self.other_secrets)],
            "problems": [{"secret": one.key, **problem.as_json()} for one, problem in self.problems],
        }


class Fleet(NamedTuple):
    clusters: list[ClusterView]  # those with a problem first, and then those that are not healed
    unmatched: list[Report]  # Secrets that are for none of those clusters

    def narrowed(self, only_problems: bool, only_unhealed: bool) -> "Fleet":
        clusters = [
            one
            for one in self.clusters
            if (not only_problems or one.problems) and (not only_unhealed or one.healing.is_outstanding)
        ]
        unmatched = [one for one in self.unmatched if one.problems or not only_problems]
        return Fleet(clusters, [] if only_unhealed else unmatched)

    def as_json(self) -> dict[str, Any]:
        return {
            "clusters": [one.as_json() for one in self.clusters],
            "otherSecrets": [
                {"secret": one.key, "problems": [problem.as_json() for problem in one.problems]}
                for one in self.unmatched
            ],
        }


def by_cluster(reports: Sequence[Report]) -> Fleet:
    views = {one.key: ClusterView(one, one.healing, []) for one in reports if one.healing}
    secrets, unmatched = [one for one in reports if not one.healing], []
    owners = clusters_of(secrets, [view.report for view in views.values()])
    for secret in secrets:
        found = [views[key] for key in owners[secret.key] if key in views]
        for view in found:
            view.other_secrets.append(secret)
        if not found:
            unmatched.append(secret)
    return Fleet(sorted(views.values(), key=_rank), unmatched)


def _rank(view: ClusterView) -> tuple[bool, float, bool, str, str]:
    problems = view.problems
    bites_at = problems[0][1].bites_at if problems else 0
    return not problems, bites_at, not view.healing.is_outstanding, view.report.namespace, view.name
