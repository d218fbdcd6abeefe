"""`Reloadable` for a Secret that has its link only now and then, because its producer writes so often.

A client that connected while the link was there stays healed, and any other is not. So the verdict follows
`InUse`, and not the Secret's latest revision, which would make it flap.
"""

from credhealer.core.api.reasons import Reason
from credhealer.core.health.link_rules import LinkContext
from credhealer.core.models import Verdict

STILL_HEALED = Verdict(
    True,
    Reason.LINKED,
    "Its producer removes the link faster than it may be put back, so the Secret has it only now and then. "
    "Running consumers reread the token file all the same. One that connects while the link is out will "
    "not, and InUse then says so.",
)


def by_usage(reloadable: Verdict, in_use: Verdict | None, context: LinkContext) -> Verdict:
    """Returns the verdict of the link's rules, corrected by what consumers are seen to do."""
    if not (context.is_intermittent and reloadable.reason == Reason.CONTESTED and in_use):
        return reloadable
    if in_use.status is None:
        return reloadable
    return STILL_HEALED if in_use.status else reloadable._replace(status=False)
