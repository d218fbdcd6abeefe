"""Reverts grants: revokes each token. No Secret is deleted, since an ApplicationSet would follow suit."""

from collections import defaultdict
from typing import NamedTuple

from credhealer.controller.remedies.grant import secrets
from credhealer.controller.remedies.reversal import Blocker, Reversal, in_parallel
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.subjects.grant_marks import marks_in
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import SECRETS
from credhealer.workload import accounts
from credhealer.workload.accounts import Account
from credhealer.workload.client import WorkloadError
from credhealer.workload.login import Unsupported, login_of

_MOST_NAMED = 3
_AT_ONCE = 48


class _Granted(NamedTuple):
    grant: str
    source: str  # the key of the Cluster's own Secret
    account: str
    secret: str | None
    is_recorded: bool = True  # in the Cluster's report. Anybody may have written the Secret


async def _claims(reversal: Reversal) -> list[_Granted]:
    """Returns each grant in each Cluster: first as the reports have it, and then as the Secrets do."""
    claimed: list[_Granted] = []
    async for key, status in reversal.statuses():
        for one in status.get("grants", ()):
            account = one.get("serviceAccount")
            # The operator may have stopped while it was making the account.
            if reversal.stamp and one.get("reason") == Reason.ISSUING:
                account = names.grant_account(reversal.stamp, key, one["name"])
            if account:
                claimed.append(_Granted(one["name"], key, account, one.get("secret")))
    async for manifest in reversal.objects(SECRETS, names.GRANT_LABEL):
        marks, credential = marks_in(manifest), inspect_secret(manifest)[0].credential
        if marks and credential and not marks.has_ended:
            claimed.append(
                _Granted(marks.grant, marks.source, credential.issued_to, key_of(manifest), is_recorded=False)
            )

    def is_ours(one: _Granted) -> bool:
        if reversal.stamp:
            return one.account == names.grant_account(reversal.stamp, one.source, one.grant)
        return one.source.count("/") == 1 and names.GRANT_ACCOUNT.fullmatch(one.account) is not None

    return list(filter(is_ours, claimed))


async def blockers(reversal: Reversal) -> list[Blocker]:
    """Returns the grants that a revert would revoke while they have a Secret, in whichever namespace."""
    by_grant: dict[str, set[str]] = defaultdict(set)

    async def look_up(one: _Granted) -> None:
        secret = one.secret and await reversal.api.get(SECRETS, *one.secret.split("/"))
        marks = marks_in(secret) if secret else None
        if one.secret and marks and marks.is_kept_by(one.grant, one.source):
            by_grant[one.grant].add(one.secret)

    await in_parallel(list(set(await _claims(reversal))), look_up)
    return [_blocker(grant, sorted(keys)) for grant, keys in sorted(by_grant.items())]


def _blocker(grant: str, keys: list[str]) -> Blocker:
    more = f" and {len(keys) - _MOST_NAMED:,} more" if len(keys) > _MOST_NAMED else ""
    return Blocker(
        f"Only the operator renews the tokens of the CredentialGrant {grant}, so their readers would be "
        "locked out.",
        (
            f"Its Secrets are {', '.join(keys[:_MOST_NAMED])}{more}. Give their readers other credentials, "
            f"and then run: kubectl delete credentialgrant {grant}",
        ),
    )


async def revoke_all(reversal: Reversal) -> None:
    # Anybody can write a Secret, so what a report says comes first.
    granted = {(one.grant, one.source): one for one in reversed(await _claims(reversal))}
    await in_parallel(list(granted.values()), lambda one: _revoke(reversal, one), _AT_ONCE)


async def _revoke(reversal: Reversal, one: _Granted) -> None:
    account = Account(one.account, names.short_digest(reversal.stamp) if reversal.stamp else "")
    try:
        if not one.is_recorded:
            raise Unsupported("No CredentialHealth records that account, so its server was not contacted.")
        source = await reversal.api.get(SECRETS, *one.source.split("/"))
        inspection, kubeconfig = inspect_secret(source) if source else (None, None)
        if not (kubeconfig and inspection and inspection.credential) or inspection.credential.issued_to:
            raise Unsupported("That Secret does not hold the provider's credential.")
        if not reversal.dry_run:
            await accounts.delete(login_of(kubeconfig), reversal.probe_allow, account)
            if one.secret:
                await secrets.end(reversal.api, one.secret, one.grant, one.source, may_delete=False)
    except (KubeError, WorkloadError, Unsupported) as error:
        if one.is_recorded:
            reversal.unfinished.add(one.source)
        reversal.say(
            f"The workload cluster of {one.source} may keep the ServiceAccount of the grant {one.grant}. "
            f"{error} Run in that cluster: {accounts.clean_up_command(one.account)}"
        )
    else:
        reversal.tell("revoke", "revoked", f"the grant {one.grant} of {one.source}")
