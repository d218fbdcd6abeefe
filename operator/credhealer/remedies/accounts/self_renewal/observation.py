"""Brings the record of one credential up to date with what its Secret holds."""

import random
import time

from credhealer.core.api.times import rfc3339
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.self_renewal.credentials import Credential, Kind
from credhealer.remedies.accounts.self_renewal.state import Part, placed


def is_overwritten(part: Part, present: Credential | None) -> bool:
    """Returns whether somebody else has put that credential in place of one that we wrote."""
    return (
        part.is_ours
        and present is not None
        and not (_is_unchanged(part, present) or _is_latest(part, present))
    )


def follow(part: Part, present: Credential | None) -> None:
    """`present` is None if the key is gone, or holds a kind of credential that we cannot renew."""
    digest, is_latest = present.digest if present else "", present is not None and _is_latest(part, present)
    if digest != part.digest:
        part.changed_time = time.time()
        part.next_time = part.next_time if is_latest else 0
    if not (present and _is_unchanged(part, present)):
        part.note_departure()
    part.digest = digest
    part.is_ours = bool(present and (is_latest or present.token_secret or part.reported.fingerprint))
    if not present:
        return
    _describe(part, present)
    start, end = present.validity
    if part.latest and is_latest and not part.waiting:
        part.renewal_time = part.latest.renewal_time or present.overdue_time or 0
    elif present.token_secret and start and end and not part.renewal_time:
        part.renewal_time = decisions.renewal_time(start, end - start, random.random())


def _is_unchanged(part: Part, present: Credential) -> bool:
    return present.digest == part.digest or present.fingerprint == part.reported.fingerprint


def _is_latest(part: Part, present: Credential) -> bool:
    return part.latest is not None and part.latest.login == present.login


def _describe(part: Part, present: Credential) -> None:
    reported, claims, end = part.reported, present.claims, present.validity.end
    # The originals are those of one chain of Secret-based tokens. Its next token names them again.
    if not (claims and claims.secret) or reported.server != present.address.server:
        reported.original_tokens = None
    reported.server = present.address.server
    reported.service_account = claims and f"{claims.namespace}/{claims.name}"
    reported.token_type = claims and claims.token_type
    reported.expiration_time = rfc3339(end) if end else None
    reported.fingerprint = present.fingerprint if part.is_ours else None
    if claims and present.token_secret:
        reported.token_secret = placed(claims.namespace, claims.secret, present.address)
        part.forget_token(claims.secret)
    if claims and present.kind is Kind.OWN_ACCOUNT:
        part.record_account(placed(claims.namespace, claims.name, present.address))
