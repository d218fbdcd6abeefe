"""Words that issued tokens and grants share."""

from credhealer.core.api.reasons import Reason
from credhealer.core.health import clean_up
from credhealer.core.models import Verdict
from credhealer.remedies.accounts.state import Account, Tracked
from credhealer.workload import refusals

NOT_AN_ADMINISTRATOR = (
    "The provider's user is not an administrator of the workload cluster, so an issued token would give the "
    f"Secret's readers more rights than the provider did. {refusals.OF_THE_PROVIDER}"
)


def not_removed(account: Account, due: list[Tracked]) -> Verdict | None:
    """Returns the verdict on ServiceAccounts that should be gone, once deleting them has failed."""
    if not (due and account.removing.error):
        return None
    first, more = due[0], f", nor have {len(due) - 1} more" if due[1:] else ""
    message = (
        f"The ServiceAccount {first.service_account.name} at {first.address.server} has not been "
        f"deleted{more}. {account.removing.failure} "
    )
    if first.is_left_behind:
        message += (
            "Once that cluster is gone or cleaned by hand, delete this CredentialHealth to clear this. "
        )
    message += f"To delete it by hand, run in that cluster: {clean_up.of_account(first.service_account.name)}"
    return Verdict(False, Reason.REVOKE_FAILED, message)
