"""Decides when our token goes back into the Secret, and what takes the place of one that is dead."""

import base64
import json

from credhealer.remedies.accounts.source import AccountSource, ProviderLogin
from credhealer.remedies.accounts.state import Account, HeldToken, Now

# Seconds from the start of a check for which our token may go back. Its two requests may take 10.
_VOUCHES_FOR = 15.0


def is_vouched_for(held: HeldToken, provider: ProviderLogin | None, displaced_at: float, now: Now) -> bool:
    """Returns whether our token may replace the one in the Secret.

    It must have been seen to work just now, and the provider's user must be an administrator too.
    """
    is_fresh = held.checked_at >= max(displaced_at, now.monotonic - _VOUCHES_FOR)
    provider_is_administrator = not (provider and provider.is_in_secret) or provider.is_administrator
    return bool(held.works and is_fresh and provider_is_administrator)


def replacement_for_dead(source: AccountSource, account: Account, expired_token: str, now: Now) -> str:
    """Returns what to write in place of our token if that is dead and no new one is coming, or else ""."""
    held, provider = account.held, source.provider_login(now)
    if not held or not held.is_refused:
        return ""
    if provider:
        return provider.login.token if account.ensuring.error or not account.claim else ""
    return expired_token if held.is_dead else ""


def placeholder(now: float) -> str:
    """Returns an unsigned token that has just expired, and that no server accepts.

    Some providers write a token only when the stored one nears its end, and may fail on one that they cannot
    read. This one makes them write.
    """
    parts = (
        {"alg": "none"},
        {"iss": "credhealer", "sub": "revoked", "iat": int(now) - 2, "exp": int(now) - 1},
    )
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )
