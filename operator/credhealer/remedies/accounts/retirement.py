"""Ends the Secret-based tokens of issued tokens and grants, and reports those that cannot be ended yet."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import TokenInUse, Verdict
from credhealer.remedies.accounts import removal
from credhealer.remedies.accounts.environment import Environment
from credhealer.remedies.accounts.source import AccountSource, SignIn
from credhealer.remedies.accounts.state import ISSUED, Account, Now, Tracked
from credhealer.workload import token_secrets
from credhealer.workload.client import WorkloadCluster
from credhealer.workload.service_accounts import ServiceAccount
from credhealer.workload.token_secrets import Retirement

_MOST_READERS_NAMED = 3


class Standing(NamedTuple):
    """How the replaced tokens of one Secret stand."""

    secret: str  # "namespace/name" of the Secret that readers got them from
    in_use: tuple[str, ...] | None  # None until this leader has looked
    failure: str


def owner_of(account: ServiceAccount) -> str:
    return names.short_digest(account.namespace, account.name)


def next_time(account: Account, serving: Tracked | None) -> float | None:
    """Returns when the account's replaced tokens need a look. They need none until readers have a new one."""
    held = account.held
    if not (serving and serving.has_token_secrets and account.is_wanted and held and held.delivered_at):
        return None
    if not (held.works and held.token.service_account == serving.service_account):
        return None
    return held.retirement.next_time if held.retirement else 0


async def retire(env: Environment, source: AccountSource, account: Account) -> None:
    """Raises WorkloadError. Cluster API rereads a refused token, so only a grant's readers are waited for."""
    held, now = account.held, Now.read()
    assert held
    assert held.delivered_at
    service_account, not_before = (
        held.token.service_account,
        now.wall + held.delivered_at + env.drain - now.monotonic,
    )

    async def act(cluster: WorkloadCluster, _: SignIn) -> Retirement:
        listed = await token_secrets.find_all(cluster, service_account.namespace, owner_of(service_account))
        replaced = [one for one in listed if one.name != held.token.secret]
        return await token_secrets.retire(cluster, replaced, not_before, spares_used=account.grant != ISSUED)

    held.retirement = await removal.as_administrator(
        env.connect, source.administrators(source.address, now), act
    )


def standing_of(account: Account) -> Standing:
    held, has_none = account.held, not any(one.has_token_secrets for one in account.tracked)
    in_use = () if has_none else held.retirement.in_use if held and held.retirement else None
    return Standing(account.secret, in_use, account.retiring.failure)


def readers_of(subject: Subject | None) -> str:
    readers = [one.name if one.kind == "Controller" else one.by for one in subject.readers] if subject else []
    more = f" and {len(readers) - _MOST_READERS_NAMED} more" if readers[_MOST_READERS_NAMED:] else ""
    return printable(", ".join(readers[:_MOST_READERS_NAMED]) + more) or "whatever reads that Secret"


def report(
    standings: Iterable[Standing], previous: list[TokenInUse], readers: Callable[[str], str]
) -> StatusPart:
    """Returns `Retired`. `readers` names those of the Secret with a given key."""
    in_use: list[TokenInUse] = []
    failure = ""
    for secret, tokens, its_failure in standings:
        known = [one.token for one in previous if one.secret == secret] if tokens is None else tokens
        in_use += [TokenInUse(token=token, secret=secret, readers=readers(secret)) for token in known]
        failure = failure or (
            its_failure and f"A replaced token of {secret} has not been ended. {its_failure}"
        )
    verdict = Verdict(False, Reason.REVOKE_FAILED, failure) if failure else None
    if in_use and not verdict:
        message = (
            f"A token that the Secret {in_use[0].secret} no longer holds is still in use, so it has not been "
            f"deleted. Restart {in_use[0].readers}. If you know of no such reader, run `credhealer revoke`."
        )
        verdict = Verdict(False, Reason.TOKEN_IN_USE, message)
    return StatusPart({"Retired": verdict}, {"tokensInUse": in_use or None})
