"""What `credhealer revoke` prints."""

import time
from collections.abc import Iterator, Mapping

from credhealer import display
from credhealer.core.api.text import printable
from credhealer.core.api.times import seconds
from credhealer.core.health import renewals
from credhealer.core.models import AccountState
from credhealer.display import ABSENT, Cell
from credhealer.revoke.plan import RevokePlan, Target
from credhealer.revoke.standing import Standing
from credhealer.status.accounts import AccountRow
from credhealer.status.text import counted

_MOST_ROWS = 20
_MAY_BE_ELSEWHERE = "Whatever else has a copy, such as Git, a backup or a CI job, will be refused."
_NOT_UNDONE = (
    "Revoking does not undo what was done with a stolen token. Look in each cluster's audit log for "
    "accounts, bindings, certificates and pods that the thief made, and replace the Secrets that the token "
    "could read."
)


def plan(planned: RevokePlan, is_whole: bool) -> Iterator[str]:
    """Says what will be done. Unless `is_whole`, it lists only the first accounts."""
    accounts = [
        (target, one)
        for target in planned.targets
        for one in target.accounts
        if not (one.renewal and renewals.why_not_revocable(one.renewal))
        and one.state != AccountState.HELD_ELSEWHERE
    ]
    ours, others = ([one for one in accounts if one[1].is_ours == is_ours] for is_ours in (True, False))
    if ours:
        clusters = counted(len({target.name for target, _ in ours}), "cluster")
        yield (
            f"This replaces {counted(len(ours), 'ServiceAccount')} in {clusters}, so that no token from "
            "before works any more."
        )
    if others:
        yield f"This replaces {counted(len(others), 'self-renewed token')}, and deletes all that came before."
    if accounts:
        yield "Their Secrets get new tokens, and whatever reads those has to reconnect."
    elif not any(one.accounts for one in planned.targets):
        yield "The operator has no such ServiceAccount on record, but revokes any whose token is in a Secret."
    shown = accounts if is_whole else accounts[:_MOST_ROWS]
    rows = [
        {
            "CLUSTER": Cell(printable(target.name)),
            "FOR": Cell(printable(one.purpose)),
            "SECRET": Cell(printable(one.account.secret or ABSENT)),
        }
        for target, one in shown
    ]
    yield from ("", *display.grid(rows)) if rows else ()
    if more := len(accounts) - len(shown):
        yield f"And {more:,} more. To list them all, add --dry-run."
    yield from _by_cause("Original tokens that are deleted too:", _originals(accounts))
    yield from _by_cause("Not covered:", _certificates(accounts))
    for stamp in sorted({one.report.install or "" for one in planned.targets if one.is_unattended}):
        yield ""
        yield printable(f"No operator of {stamp} is running, so nothing is revoked until one is.")
    yield from _by_cause("Cannot be revoked:", planned.obstacles)


def _originals(accounts: list[tuple[Target, AccountRow]]) -> dict[str, str]:
    """Git, a backup or a CI job may still have these, so the user must see them before agreeing."""
    return {
        f"{target.name}: {one.secret}, last used {one.last_used or 'on an unknown day'}": _MAY_BE_ELSEWHERE
        for target, row in accounts
        for one in (row.renewal and row.renewal.original_tokens) or ()
    }


def _certificates(accounts: list[tuple[Target, AccountRow]]) -> dict[str, str]:
    return {
        target.name: f"The certificate that its Secret once held works until {end}. Nothing can revoke it."
        for target, row in accounts
        if row.renewal
        and renewals.is_of_our_account(row.renewal)
        and (seconds(end := row.renewal.certificate_expiration_time) or 0) > time.time()
    }


def progress(standings: Mapping[str, Standing]) -> str:
    failing = sum(one.has_failed for one in standings.values())
    return f"Waiting: {_share(standings)} done" + (f", and {failing:,} failing." if failing else ".")


def failing(name: str, standing: Standing) -> str:
    return printable(f"{name}: {standing.cause}")


def held_up(cause: str) -> str:
    return printable(f"This may be held up, because {cause}")


def outcome(standings: Mapping[str, Standing]) -> Iterator[str]:
    revoked = {name: one.cause for name, one in standings.items() if one.is_revoked}
    not_done = {name: one.cause for name, one in standings.items() if not one.is_revoked}
    yield from ("", f"The old tokens are refused in {_share(standings)}.")
    yield from _by_cause("Revoked, but without a new token:", revoked)
    yield from _by_cause("Not done, so the old tokens may still work:", not_done)
    if not_done:
        yield from ("", "The operator carries out each stored request as soon as it can.")
        yield "To follow that, run: credhealer access -A"
    yield from ("", *(line.strip() for line in display.wrapped(_NOT_UNDONE)))


def _by_cause(title: str, causes: Mapping[str, str]) -> Iterator[str]:
    """Lists the clusters that have a cause. One that several share is told once, after their names."""
    clusters: dict[str, list[str]] = {}
    for name, cause in causes.items():
        if cause:
            clusters.setdefault(cause, []).append(name)
    yield from ("", title) if clusters else ()
    for cause, its_clusters in clusters.items():
        yield from (f"  {printable(name)}" for name in its_clusters)
        yield from display.wrapped(printable(cause))


def _share(standings: Mapping[str, Standing]) -> str:
    return f"{sum(one.is_revoked for one in standings.values()):,} of {counted(len(standings), 'cluster')}"
