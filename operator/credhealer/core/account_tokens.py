"""Reads what a ServiceAccount's token says about itself. Nothing is verified."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from credhealer.core import names
from credhealer.core.facts import TokenType, Validity

_NAME = names.DNS_NAME.pattern
_SUBJECT = re.compile(f"system:serviceaccount:([-a-z0-9]{{1,63}}):({_NAME})")
_LEGACY = "kubernetes.io/serviceaccount/"
_BOUND_KINDS = {"pod": "Pod", "secret": "Secret", "node": "Node"}  # a pod's token names its node too
_OUR_TOKEN_SECRET = re.compile(
    f"{names.TOKEN_SECRET_PREFIX}([0-9a-f]{{12}})-([0-9]{{10}})-([0-9]{{10}})-[0-9a-f]{{8}}"
)


class AccountClaims(NamedTuple):
    namespace: str
    name: str
    uid: str
    secret: str = ""  # that holds it in its own cluster, if it is Secret-based
    audiences: tuple[str, ...] = ()
    bound_to: Mapping[str, str] | None = None  # as a TokenRequest's boundObjectRef

    @property
    def token_type(self) -> TokenType:
        return TokenType.SECRET_BASED if self.secret else TokenType.TIME_BOUND


class Schedule(NamedTuple):
    """What the name of one of our token Secrets says.

    A Secret-based token states no times, but it does state that name. So whoever holds the token knows when
    to replace it, even after a restore without our status.
    """

    owner: str  # a digest of what the token is for
    start: int
    end: int

    @property
    def validity(self) -> Validity:
        return Validity(self.start, self.end)

    def secret_name(self, nonce: str) -> str:
        """`nonce` is 8 random hexadecimal digits. A Secret of a used name would revive its revoked token."""
        return f"{names.TOKEN_SECRET_PREFIX}{self.owner}-{self.start}-{self.end}-{nonce}"


def schedule_of(secret_name: str) -> Schedule | None:
    """Returns None unless that is the name of one of our token Secrets."""
    parts = _OUR_TOKEN_SECRET.fullmatch(secret_name)
    return Schedule(parts[1], int(parts[2]), int(parts[3])) if parts and parts[2] < parts[3] else None


def account_claims(claims: dict[str, Any]) -> AccountClaims | None:
    """Returns None unless those are the claims of a ServiceAccount's token."""
    if not (subject := _SUBJECT.fullmatch(str(claims.get("sub")))):
        return None
    namespace, name = subject.groups()
    if names.DNS_NAME.fullmatch(secret := str(claims.get(f"{_LEGACY}secret.name", ""))):
        return AccountClaims(namespace, name, str(claims.get(f"{_LEGACY}service-account.uid", "")), secret)
    audience, own = claims.get("aud", []), claims.get("kubernetes.io")
    audiences = tuple(map(str, audience if isinstance(audience, list) else [audience]))
    objects = {key: one for key, one in own.items() if isinstance(one, dict)} if isinstance(own, dict) else {}
    bound = (
        {"apiVersion": "v1", "kind": kind, "name": str(one.get("name")), "uid": str(one.get("uid"))}
        for key, kind in _BOUND_KINDS.items()
        if (one := objects.get(key))
    )
    uid = str(objects.get("serviceaccount", {}).get("uid", ""))
    return AccountClaims(namespace, name, uid, "", audiences, next(bound, None))
