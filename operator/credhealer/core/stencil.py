"""A routine rotation changes the token's characters and no others. Such a text need not be parsed again.

A stencil says where the token stands, and holds a hash of the rest. Whatever does not fit it exactly is
parsed in full, and the tests hold the two ways to the same results.
"""

import re
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.classify import token_fingerprint
from credhealer.core.expiry import is_entra_token, read_token
from credhealer.core.facts import Inspection
from credhealer.core.kubeconfig import SECRET_LIMITS, Kubeconfig, parse
from credhealer.core.link import Slot, current_user, free_slot, has_link, link

# Bare or in quotes, YAML reads this as text: it is no number, and is longer than "false".
_SIMPLE_TOKEN = re.compile(rb"[A-Za-z][A-Za-z0-9._~+/=-]{5,}+")


class Stencil(NamedTuple):
    before: int  # bytes before the token
    after: int
    rest: int  # their hash, which Python keys anew in each process
    token_file: str | None
    has_link: bool
    slot: Slot | None

    def token_in(self, raw: bytes, uid: str, inspection: Inspection) -> bytes | None:
        """None unless the text fits."""
        end = len(raw) - self.after
        token = _SIMPLE_TOKEN.fullmatch(raw, self.before, end) if len(raw) <= SECRET_LIMITS.size else None
        return (
            token[0] if token and _hash_of_rest(raw, self.before, end, uid, inspection) == self.rest else None
        )


def _hash_of_rest(raw: bytes, start: int, end: int, uid: str, inspection: Inspection) -> int:
    # The file's name ties the stencil to an inspection of the same cluster and user.
    name = inspection.credential and inspection.credential.token_file_name
    return hash((raw[:start], raw[end:], uid, name))


def stencil_of(kubeconfig: Kubeconfig, uid: str, inspection: Inspection) -> Stencil | None:
    """None where the token does not stand alone: in its place in the text, or as the credential."""
    raw, credential, token = kubeconfig.raw, inspection.credential, (kubeconfig.token or "").encode()
    if not (
        credential
        and credential.token_file_name
        and _SIMPLE_TOKEN.fullmatch(token)
        and raw.isascii()  # so that the parser's positions count bytes
        and not kubeconfig.document.shares
        and kubeconfig.user.keys() <= {"token", "tokenFile"}
        and all(finding.reason != Reason.TOKEN_MALFORMED for finding in inspection.findings)
    ):
        return None
    scalar = current_user(kubeconfig).members["token"][1]
    quotes = scalar.style in ("'", '"')
    start, end = scalar.start_mark.index + quotes, scalar.end_mark.index - quotes
    if raw[start:end] != token:
        return None
    rest = _hash_of_rest(raw, start, end, uid, inspection)
    return Stencil(
        start, len(raw) - end, rest, credential.token_file, has_link(kubeconfig), free_slot(kubeconfig)
    )


def inspect_rotation(raw: bytes, uid: str, stencil: Stencil, last: Inspection) -> Inspection | None:
    """What parsing would give, or None if it is needed. `last` may have been linked since the stencil."""
    token = stencil.token_in(raw, uid, last)
    if token is None or last.credential is None or (read := read_token(token.decode())).defect:
        return None
    credential = last.credential._replace(
        auth_type=read.auth_type,
        validity=read.validity,
        is_entra_token=is_entra_token(token.decode()),
        token_file=stencil.token_file,
        fingerprints=last.credential.fingerprints._replace(token=token_fingerprint(uid, token)),
    )
    return Inspection(credential, last.findings)


def link_text(raw: bytes, path: str, uid: str, stencil: Stencil | None, inspection: Inspection) -> bytes:
    """As `link`, from the text alone. Raises CannotEdit."""
    slot = stencil.slot if stencil and stencil.token_in(raw, uid, inspection) else None
    return (slot and slot.filled(raw, path, SECRET_LIMITS)) or link(parse(raw), path)
