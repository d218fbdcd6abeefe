"""Finds the grants whose readers a revert would lock out."""

from collections import defaultdict

from credhealer.controller.reversal import Blocker, Reversal, in_parallel
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import GrantMarks
from credhealer.core.subjects.grant_marks import marks_in
from credhealer.kube.resources import SECRETS
from credhealer.remedies.accounts.reports import Report, own_reports

_MOST_NAMED = 3


async def kept_secrets(reversal: Reversal, reports: dict[str, Report]) -> dict[str, GrantMarks]:
    """Returns the Secrets that grants keep for the Clusters that are being reverted, in any namespace."""
    found = {key_of(one): marks_in(one) async for one in reversal.objects(SECRETS, names.GRANT_LABEL)}

    async def look_up(key: str) -> None:
        secret = await reversal.api.get(SECRETS, *key.split("/"))
        found[key] = marks_in(secret) if secret else None

    named = {one.secret for report in reports.values() for one in report.status.grants or () if one.secret}
    await in_parallel(named - found.keys(), look_up)
    return {
        key: marks
        for key, marks in found.items()
        if marks
        and not marks.has_ended
        and marks.source.count("/") == 1
        and reversal.is_abandoned(marks.source)
    }


async def grant_blockers(reversal: Reversal) -> list[Blocker]:
    by_grant: dict[str, list[str]] = defaultdict(list)
    for key, marks in (await kept_secrets(reversal, await own_reports(reversal) or {})).items():
        by_grant[marks.grant].append(key)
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
