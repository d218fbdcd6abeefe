"""Our accounts in workload clusters, as the reports list them and as a revert has left them."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import TokenType
from credhealer.core.health import renewals
from credhealer.core.health.accounts import REMAINING_ACCOUNTS, SELF_RENEWED, listed_accounts
from credhealer.core.models import AccountState, ReportedAccount, ReportedRenewal
from credhealer.errors import CannotRun
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import Forbidden
from credhealer.kube.namespaces import require_namespaces
from credhealer.kube.resources import CONFIG_MAPS, CREDENTIAL_HEALTHS
from credhealer.status.installs import look_at
from credhealer.status.reports import Report
from credhealer.status.survey import NO_CRD, read_reports

_ADMINISTRATOR = "cluster-admin"
# Of a self-renewed credential, by its reason.
_STATES: dict[str, AccountState] = {
    **dict.fromkeys((Reason.RENEWED, Reason.LIFE_TOO_SHORT), AccountState.ACTIVE),
    **dict.fromkeys(
        (Reason.RENEWAL_FAILING, Reason.WRITE_FAILED, Reason.NOT_PERMITTED), AccountState.ISSUE_FAILED
    ),
}


class AccountRow(NamedTuple):
    """One ServiceAccount that we have made or get tokens of, and the cluster that it is in."""

    source: str  # "namespace/name" of that cluster's kubeconfig Secret
    account: ReportedAccount
    renewal: ReportedRenewal | None = None  # if it is for self-renewal

    @property
    def is_ours(self) -> bool:
        return not self.renewal or any(one.name == self.account.name for one in self.renewal.accounts or ())

    @property
    def notes(self) -> list[str]:
        """What a revocation cannot end, and what only a revocation ends."""
        if not self.renewal:
            return []
        why_not = renewals.why_not_revocable(self.renewal)
        return [
            *([f"It cannot be revoked. {why_not}"] if why_not else []),
            *renewals.about_originals(self.renewal),
        ]

    @property
    def namespace(self) -> str:
        return self.source.partition("/")[0]

    @property
    def cluster(self) -> str:
        return self.account.cluster_name or self.source.partition("/")[2].removesuffix(
            names.CLUSTER_SECRET_SUFFIX
        )

    @property
    def purpose(self) -> str:
        if self.renewal:
            return "self-renewal"
        return f"grant {self.account.grant}" if self.account.grant else "issued token"

    @property
    def state(self) -> str:
        return self.account.state or "Unknown"

    @property
    def has_failed(self) -> bool:
        return self.state in (AccountState.ISSUE_FAILED, AccountState.NOT_REMOVED)

    def as_json(self) -> dict[str, Any]:
        account = self.account
        return {
            "namespace": self.namespace,
            "cluster": self.cluster,
            "server": account.server,
            "grant": account.grant,
            "serviceAccount": {"namespace": account.namespace, "name": account.name},
            "role": account.role,
            "roleNamespaces": account.role_namespaces or [],
            "secret": account.secret,
            "expirationTime": account.expiration_time,
            "state": self.state,
            "tokenType": account.token_type or (TokenType.TIME_BOUND if account.name else None),
            "selfRenewal": self.renewal
            and {"key": self.renewal.key, "isOwnAccount": self.is_ours, "notes": self.notes},
        }


class Listing(NamedTuple):
    rows: list[AccountRow]
    problems: list[str]  # why the rows may be wrong or incomplete
    notes: list[str]  # what the user's rights have left out

    @property
    def warnings(self) -> list[str]:
        return [printable(one) for one in (*self.problems, *self.notes)]

    @property
    def has_problem(self) -> bool:
        return bool(self.problems) or any(one.has_failed for one in self.rows)


def access_in(report: Report) -> list[AccountRow]:
    accounts = listed_accounts(report.key, report.install or "", "", report.status)
    renewed = (row for one in report.status.renewals or () for row in _rows_of_renewal(report.key, one))
    return [*(AccountRow(report.key, one) for one in accounts), *renewed]


def _rows_of_renewal(secret: str, renewal: ReportedRenewal) -> Iterator[AccountRow]:
    """Yields a row for the credential in the Secret, if we wrote it, and for each further account of ours."""

    def row(key: str | None, server: str | None, **fields: Any) -> AccountRow:
        namespace, _, name = (key or "").partition("/")
        place: dict[str, Any] = {
            "server": server or "",
            "endpoint": renewal.key,
            "holder": "",
            "secret": secret,
        }
        return AccountRow(secret, ReportedAccount(namespace=namespace, name=name, **place, **fields), renewal)

    is_of_our_account = renewals.is_of_our_account(renewal)
    if renewal.fingerprint or is_of_our_account:
        yield row(
            renewal.service_account,
            renewal.server,
            role=_ADMINISTRATOR if is_of_our_account else None,
            expiration_time=renewal.expiration_time,
            token_type=renewal.token_type,
            state=_STATES.get(renewal.reason, AccountState.NOT_RENEWED),
        )
    elif renewal.replaced_tokens and not renewal.accounts:
        server, token_type = renewal.replaced_tokens[0].server, TokenType.SECRET_BASED
        yield row(renewal.service_account, server, token_type=token_type, state=AccountState.WITHDRAWING)
    for one in (one for one in renewal.accounts or () if one.key != renewal.service_account):
        state = AccountState.ISSUING if renewal.reason == Reason.RENEWING else AccountState.WITHDRAWING
        yield row(one.key, one.server, role=_ADMINISTRATOR, state=state)


def is_called(name: str, source: str, rows: Sequence[AccountRow]) -> bool:
    """Returns whether that is the name of the Secret with that key, or of the cluster of its `rows`."""
    is_the_secrets = source.partition("/")[2] in (name, name + names.CLUSTER_SECRET_SUFFIX)
    return is_the_secrets or any(one.cluster == name for one in rows)


async def read_anywhere(api: Api, namespaces: Sequence[str]) -> tuple[list[Report], Sequence[str | None]]:
    """Reads the reports among which to look for a name, and returns them with the namespaces that it read.

    With no `namespaces`, it reads all if it may, and otherwise the context's.
    """
    await require_namespaces(api, namespaces)
    try:
        return await read_reports(api, namespaces or [None]), namespaces or [None]
    except Forbidden:
        if namespaces:
            raise
        return await read_reports(api, [api.namespace]), [api.namespace]


def unknown_cluster(name: str, scopes: Sequence[str | None]) -> CannotRun:
    where = "any namespace" if None in scopes else ", ".join(map(str, scopes))
    return CannotRun(
        f"There is no report on a Cluster or Secret {name} in {where}. Check its name and its namespace."
    )


async def list_access(
    kubeconfig: str | None, context: str | None, namespaces: Sequence[str] | None, name: str | None
) -> Listing:
    """Lists the accounts of the Clusters in those namespaces, or with None in all. `name` picks a Cluster."""
    listing = Listing([], [], [])
    async with connect(kubeconfig, context) as api:
        if name and namespaces is not None:
            reports, searched = await read_anywhere(api, namespaces)
        else:
            searched = [None] if namespaces is None else namespaces or [api.namespace]
            await require_namespaces(api, searched)
            reports = await read_reports(api, searched)
        left = [one async for one in left_by_reverts(api, searched, listing)]
        if not (reports or left or await api.discover(CREDENTIAL_HEALTHS)):
            raise CannotRun(NO_CRD)
        reports = [one for one in reports if not name or is_called(name, one.key, access_in(one))]
        left = [one for one in left if not name or is_called(name, one.source, [one])]
        if name and not (reports or left):
            raise unknown_cluster(name, searched)
        stamps = {one.install for one in reports if one.install and access_in(one)}
        stale = {stamp: why for stamp in sorted(stamps) if (why := (await look_at(api, stamp)).stale)}
    listing.problems.extend(f"This list may be out of date, because {why}" for why in stale.values())
    listing.problems.extend(
        f"The report {one.key} cannot be read, so its accounts are missing. Upgrade this command."
        for one in reports
        if not one.is_readable
    )
    # Of two rows for one account the later counts. A revert came after an operator that no longer runs.
    rows = [row for one in reports if one.install in stale for row in access_in(one)] + left
    rows += [row for one in reports if one.install not in stale for row in access_in(one)]
    distinct = {
        (one.source, one.account.grant or "", one.account.name, one.account.endpoint): one for one in rows
    }
    listing.rows.extend(distinct[place] for place in sorted(distinct))
    return listing


async def left_by_reverts(
    api: Api, scopes: Sequence[str | None], listing: Listing
) -> AsyncIterator[AccountRow]:
    """Yields the accounts that an uninstall or a revert has failed to delete. `listing` gets the warnings."""
    try:
        async for stored in api.list(CONFIG_MAPS, None, f"{names.REMAINING_ACCOUNTS_LABEL}=true"):
            try:
                data = stored.get("data", {})
                left = REMAINING_ACCOUNTS.validate_json(data.get(names.REMAINING_ACCOUNTS_KEY, ""))
                renewed = SELF_RENEWED.validate_json(data.get(names.SELF_RENEWED_KEY, "{}"))
            except ValidationError:
                listing.problems.append(f"The ConfigMap {key_of(stored)} cannot be read. Look at it.")
                continue
            rows = [
                AccountRow(source, one.model_copy(update={"state": AccountState.NOT_REMOVED}))
                for source, accounts in left.items()
                for one in accounts
            ]
            for source, its in renewed.items():
                rows += [
                    row for one in its if renewals.objects_of(one) for row in _rows_of_renewal(source, one)
                ]
            for row in (one for one in rows if None in scopes or one.namespace in scopes):
                yield row
    except Forbidden:
        listing.notes.append(
            "You may not list ConfigMaps in all namespaces, so any accounts that an uninstall has left are "
            "not included."
        )
