"""What a revocation is for, and on which objects to ask for it. Making a plan changes nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.health import clean_up, renewals
from credhealer.core.revocation import Kind
from credhealer.errors import CannotRun
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import Forbidden, KubeError, NotFound
from credhealer.kube.namespaces import require_namespaces
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_GRANTS, CREDENTIAL_HEALTHS, SECRETS, Resource
from credhealer.status.accounts import (
    AccountRow,
    Listing,
    access_in,
    is_called,
    left_by_reverts,
    read_anywhere,
    unknown_cluster,
)
from credhealer.status.installs import look_at
from credhealer.status.reports import Report
from credhealer.status.survey import NO_CRD, read_reports

# The API server's own fairness holds us back if it must, and a leaked token is in use meanwhile.
QPS = 1000
AT_ONCE = 16

_NOT_OURS = (
    "credhealer cannot revoke a provider's own token. To see what it can revoke, run: credhealer access -A"
)
_UNREAD = "any accounts that an uninstall has left"
_LEFT = (
    "No operator has these accounts on record. Once they are gone, delete the ConfigMap that lists them, "
    "whose name ends in -remaining-accounts. To revoke them by hand, run in that cluster: {}"
)


class Place(NamedTuple):
    """An object that can have the annotation."""

    kind: Kind
    resource: Resource
    namespace: str
    name: str

    async def annotate(self, api: Api, value: str, dry_run: bool = False) -> None:
        patch = {"metadata": {"annotations": {names.REVOKE_ANNOTATION: value}}}
        await api.patch(self.resource, self.namespace, self.name, patch, dry_run=dry_run)


@dataclass(slots=True)
class Target:
    """One cluster in which there is something to revoke."""

    report: Report
    accounts: list[AccountRow]
    place: Place | None = None
    obstacle: str = ""  # why the operator cannot be asked
    is_unattended: bool = False  # no operator leads its install

    @property
    def name(self) -> str:
        return self.report.key.removesuffix(names.CLUSTER_SECRET_SUFFIX)


class RevokePlan(NamedTuple):
    targets: list[Target]
    grant: str  # empty for all of each cluster's accounts
    scopes: Sequence[str | None]  # the namespaces whose reports were read, or None for all
    left: list[AccountRow]  # by an uninstall
    unread: list[str]  # the records of such accounts that cannot be read
    notes: list[str]  # what the user's rights have left out

    @property
    def obstacles(self) -> dict[str, str]:
        """What no operator can be asked to revoke, each with the cause."""
        commands: dict[str, list[str]] = {}
        for one in self.left:
            name = f"{one.namespace}/{one.cluster} (left by an uninstall)"
            command = (
                renewals.clean_up_command(one.renewal)
                if one.renewal
                else clean_up.of_account(one.account.name)
            )
            commands.setdefault(name, []).append(command)
        left = {name: _LEFT.format("; ".join(dict.fromkeys(its))) for name, its in commands.items()}
        unread = {_UNREAD: " ".join(self.unread)} if self.unread else {}
        lasting = {
            f"{one.name} (its self-renewed key {renewal.key})": why
            for one in self.targets
            for renewal in one.report.status.renewals or ()
            if not (one.obstacle or self.grant) and (why := renewals.why_not_revocable(renewal))
        }
        return {one.name: one.obstacle for one in self.targets if one.obstacle} | lasting | left | unread


def new_value() -> str:
    """Returns the time to the microsecond, so that two requests never have one value."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


async def make_plan(
    kubeconfig: str | None,
    context: str | None,
    clusters: Sequence[str],
    grant: str,
    namespaces: Sequence[str],
) -> RevokePlan:
    """With neither `clusters` nor a `grant`, it is for everything. Raises CannotRun for bad input."""
    namespaces = list(dict.fromkeys(namespaces))
    async with connect(kubeconfig, context, QPS) as api:
        if not await api.discover(CREDENTIAL_HEALTHS):
            raise CannotRun(NO_CRD)
        if grant and not await api.get(CREDENTIAL_GRANTS, "", grant):
            raise CannotRun(
                f"There is no CredentialGrant {grant}. Deleting a grant revokes its tokens. To see whether "
                "any account of it remains, run: credhealer access -A"
            )
        if clusters:
            reports, scopes = await read_anywhere(api, namespaces)
        else:
            await require_namespaces(api, namespaces)
            scopes = [*namespaces] or [None]
            reports = await read_reports(api, scopes)
        listing = Listing([], [], [])
        left = await _left_behind(api, reports, scopes, clusters, grant, listing)
        named = _named(clusters, reports, scopes, left) if clusters else reports
        targets = [one for report in named if (one := _target(report, grant))]
        if not (targets or left or listing.problems):
            whose = f"The grant {grant} has no account" if grant else "credhealer has no account there"
            raise CannotRun(f"{whose}, so there is nothing to revoke. {_NOT_OURS}")
        await _find_places(api, [one for one in targets if not one.obstacle], grant)
        for stamp in {one.report.install for one in targets if one.report.install}:
            is_leading = (await look_at(api, stamp)).is_leading
            for target in (one for one in targets if one.report.install == stamp):
                target.is_unattended = is_leading is False
    return RevokePlan(
        sorted(targets, key=lambda one: one.name), grant, scopes, left, listing.problems, listing.notes
    )


async def _left_behind(
    api: Api,
    reports: list[Report],
    scopes: Sequence[str | None],
    clusters: Sequence[str],
    grant: str,
    listing: Listing,
) -> list[AccountRow]:
    """Returns the chosen accounts that an uninstall has left, and that no operator has on record."""
    recorded = {(row.source, row.account.name) for report in reports for row in access_in(report)}
    return [
        one
        async for one in left_by_reverts(api, scopes, listing)
        if (one.source, one.account.name) not in recorded
        and grant in ("", one.account.grant)
        and (not clusters or any(is_called(name, one.source, [one]) for name in clusters))
    ]


def _named(
    clusters: Sequence[str], reports: list[Report], searched: Sequence[str | None], left: list[AccountRow]
) -> list[Report]:
    chosen: dict[str, Report] = {}
    for name in clusters:
        found = [one for one in reports if is_called(name, one.key, access_in(one))]
        ours = [one for one in found if _target(one, "")]
        if not (ours or any(is_called(name, one.source, [one]) for one in left)):
            no_account = f"credhealer has no account in {name}, so nothing was revoked. {_NOT_OURS}"
            raise CannotRun(no_account) if found else unknown_cluster(name, searched)
        if ours[1:] and None in searched:
            places = ", ".join(one.namespace for one in ours)
            raise CannotRun(f"There is a cluster {name} in each of {places}. Choose with -n.")
        chosen |= {one.key: one for one in ours}
    return list(chosen.values())


def _target(report: Report, grant: str) -> Target | None:
    """Returns None if the cluster can have no such account. After a restore, it may have unlisted ones."""
    status = report.status
    target = Target(report, [one for one in access_in(report) if grant in ("", one.account.grant)])
    is_granted = any(grant in ("", one.name) for one in status.grants or ())
    if not report.is_readable:
        target.obstacle = "Its report cannot be read. Upgrade this command."
    elif not (target.accounts or is_granted or (status.issued_token and not grant)):
        return None
    elif annotation(report.manifest, names.MODE_ANNOTATION) == "observe":
        target.obstacle = "Its operator only observes. Set the chart's mode=heal."
    elif causes := _why_none_is_revocable(target) if not (is_granted or status.issued_token) else "":
        target.obstacle = causes
    elif status.accounts is None and not status.renewals:
        target.obstacle = "Its operator or the CRD is older than 0.4.0, and cannot revoke. Upgrade the chart."
    return target


def _why_none_is_revocable(target: Target) -> str:
    """Returns "" unless all its accounts are of self-renewed credentials that a request would not end."""
    causes = [row.renewal and renewals.why_not_revocable(row.renewal) for row in target.accounts]
    return " ".join(dict.fromkeys(map(str, causes))) if all(causes) else ""


async def _find_places(api: Api, targets: list[Target], grant: str) -> None:
    """Tries every annotation as a dry run, so that a missing right stops the command before it begins."""
    if grant:
        place = Place("CredentialGrant", CREDENTIAL_GRANTS, "", grant)
        await _first_to_allow(api, [place])
        for target in targets:
            target.place = place
        return
    served, limit = await api.discover(CLUSTERS), asyncio.Semaphore(AT_ONCE)

    async def find(target: Target) -> None:
        namespace, cluster = target.report.namespace, target.report.cluster_name
        # The Secret does as well where the Cluster is gone, or Cluster API's webhook is down.
        places = [Place("Cluster", served, namespace, cluster)] if served and cluster else []
        try:
            async with limit:
                target.place = await _first_to_allow(
                    api, [*places, Place("Secret", SECRETS, namespace, target.report.name)]
                )
        except KubeError as error:
            target.obstacle = f"It cannot be annotated. {error}"

    for error in filter(None, await asyncio.gather(*map(find, targets), return_exceptions=True)):
        raise error


async def _first_to_allow(api: Api, places: list[Place]) -> Place:
    """Raises CannotRun if a right is missing, and KubeError for any other failure."""
    failures: list[tuple[Place, KubeError]] = []
    for place in places:
        try:
            await place.annotate(api, new_value(), dry_run=True)
        except KubeError as error:
            failures.append((place, error))
        else:
            return place
    place, failure = min(failures, key=lambda one: isinstance(one[1], NotFound))
    if isinstance(failure, Forbidden):
        raise CannotRun(
            f"You may not annotate the {place.kind} {'/'.join(filter(None, place[2:]))}, so nothing was "
            f"revoked. That takes the right to patch {place.resource.plural}."
        )
    raise failure
