"""Says what a self-renewed credential's report means for revoking it, and for when renewal stops."""

from collections.abc import Iterator

from credhealer.core.api.reasons import Reason
from credhealer.core.health import clean_up
from credhealer.core.models import ReportedRenewal, WorkloadObject

NOT_RENEWED = (Reason.OPTED_OUT, Reason.NOT_ENABLED, Reason.OBSERVE_ONLY)


def is_of_our_account(renewal: ReportedRenewal) -> bool:
    return any(one.key == renewal.service_account for one in renewal.accounts or ())


def objects_of(renewal: ReportedRenewal) -> list[WorkloadObject]:
    """Returns the accounts and the token Secrets that we may have made for it."""
    return [*(renewal.accounts or ()), *_token_secrets(renewal)]


def clean_up_command(renewal: ReportedRenewal) -> str:
    """Returns the command that deletes all that we made for it in its cluster, or "" if there is nothing."""
    tokens = [one.key for one in _token_secrets(renewal)]
    commands = [clean_up.of_account(one.name) for one in renewal.accounts or ()]
    return "; ".join(commands + ([clean_up.of_token_secrets(tokens)] if tokens else []))


def why_not_revocable(renewal: ReportedRenewal) -> str | None:
    """Returns why a request cannot end a credential that we wrote, or None if it can or there is none."""
    if renewal.reason in NOT_RENEWED and (command := clean_up_command(renewal)):
        return (
            "credhealer no longer renews this Secret, so it cannot give its readers another token. Turn "
            f"self-renewal on for it again, or cut its readers off by running in its cluster: {command}"
        )
    is_stuck = renewal.reason not in (*NOT_RENEWED, Reason.RENEWING)
    if is_stuck and renewal.service_account and not (renewal.fingerprint or is_of_our_account(renewal)):
        return "The Secret has a token that credhealer did not write and has not replaced: see Renewed."
    if not renewal.fingerprint or renewal.token_secret or is_of_our_account(renewal):
        return None
    if not renewal.service_account:
        return f"It is a certificate, which works until {renewal.expiration_time}, or until the CA changes."
    return (
        f"It is a time-bound token of the ServiceAccount {renewal.service_account}, which is not "
        f"credhealer's, and works until {renewal.expiration_time}. To end it sooner, delete and recreate "
        "that ServiceAccount, and put a new token into the Secret."
    )


def about_originals(renewal: ReportedRenewal) -> Iterator[str]:
    """Yields a sentence on each credential that the Secret held before ours, and that may still work."""
    for one in renewal.original_tokens or ():
        used = f", and was last used on {one.last_used}" if one.last_used else ""
        yield f"The original token, in the Secret {one.secret} of its cluster, still works{used}."
    if renewal.original_tokens:
        yield "Only `credhealer revoke` deletes an original."
    if renewal.certificate_expiration_time and is_of_our_account(renewal):
        yield f"Nothing revokes the original certificate, whose end is {renewal.certificate_expiration_time}."
    for other in renewal.other_accounts or ():
        yield (
            "Another management cluster, or this one before a restore, has an account for a Secret of this "
            f"name. Unless it is in use, run in the cluster: {clean_up.of_account(other.name)}"
        )


def after_the_end(renewal: ReportedRenewal) -> Iterator[str]:
    """Yields sentences on what works and what remains once we no longer renew it. A command comes last."""
    if renewal.token_secret:
        yield f"Its token works until the Secret {renewal.token_secret.key} is deleted in its cluster."
    elif renewal.fingerprint:
        yield f"Its credential works until {renewal.expiration_time}, and nothing will renew it."
    if command := clean_up_command(renewal):
        yield f"Once its readers have another credential, run in that cluster: {command}"


def _token_secrets(renewal: ReportedRenewal) -> list[WorkloadObject]:
    return [*(renewal.replaced_tokens or ()), *filter(None, [renewal.token_secret])]
