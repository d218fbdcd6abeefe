"""Reads one credential of a labelled Secret, and decides how it can be renewed."""

import base64
import re
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.account_tokens import AccountClaims, schedule_of
from credhealer.core.api.metadata import Manifest
from credhealer.core.expiry import read_token
from credhealer.core.facts import AuthType, CredentialFacts, Subject, Validity
from credhealer.core.health.freshness import lifetime, renewal_due
from credhealer.core.health.history import History
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.link import is_our_link
from credhealer.core.subjects.inspection import read_key
from credhealer.remedies.accounts.self_renewal import layouts, messages
from credhealer.remedies.accounts.state import Address
from credhealer.workload.login import Login, Unsupported, login_of

_JWT = re.compile(rb"(?<![\w-])eyJ[\w-]++\.eyJ[\w-]++\.[\w-]++")


class Kind(Enum):
    TIME_BOUND = auto()  # a token of somebody else's ServiceAccount
    SECRET_BASED = auto()  # likewise
    OWN_ACCOUNT = auto()  # a token, of either type, of the account that we made in exchange for a certificate
    CERTIFICATE = auto()
    CLUSTERS_CERTIFICATE = auto()  # Cluster API parses it, so it must stay a certificate


class Credential(NamedTuple):
    key: str
    owner: str  # a digest of the install, the Secret and the key, which names all that we make for it
    kind: Kind
    login: Login
    address: Address
    fingerprint: str  # as a status may show it
    claims: AccountClaims | None  # None for a certificate
    validity: Validity  # for a Secret-based token of ours, as we have planned it
    overdue_time: float | None  # by which its producer should have renewed it
    kubeconfig: Kubeconfig

    @property
    def digest(self) -> str:
        """Unlike its fingerprint, this stays the same if the Secret is deleted and restored."""
        return names.short_digest(self.login.token, self.login.certificate.hex())

    @property
    def token_secret(self) -> str:
        """The name of the Secret in the workload cluster that holds it, if we made that for this key."""
        schedule = self.claims and schedule_of(self.claims.secret)
        return self.claims.secret if self.claims and schedule and schedule.owner == self.owner else ""

    def __repr__(self) -> str:
        return f"the credential under {self.key}"


def account_prefix(owner: str) -> str:
    return f"{names.RENEWED_ACCOUNT_PREFIX}{owner}-"


def fingerprint_of(facts: CredentialFacts) -> str:
    return facts.fingerprints.token if facts.has_inline_token else facts.fingerprints.client_certificate


def names_held(manifest: Manifest) -> frozenset[str]:
    """Returns the names of the ServiceAccounts and token Secrets whose tokens are anywhere in the Secret.

    A token that we cannot renew, because it has moved to another key or context or has been given a proxy,
    may still be what a reader signs in with.
    """
    texts = (
        text for value in manifest.get("data", {}).values() for text in _JWT.findall(base64.b64decode(value))
    )
    claims = filter(None, (read_token(text.decode()).claims for text in texts))
    return frozenset(name for one in claims for name in (one.name, one.secret) if name)


def read(manifest: Manifest, key: str, subject: Subject, owner: str) -> Credential:
    """Raises messages.Obstacle unless that key has a kind of credential that we can renew."""
    assert subject.secret
    source = subject.secret.source
    inspection, kubeconfig = read_key(manifest, key, source, subject.uses)
    if not (kubeconfig and (facts := inspection.credential)):
        raise messages.cannot_renew("It cannot be read: see Ready.", "")
    if facts.issued_to or subject.grant:
        raise messages.cannot_renew("It is an issued token or a grant's, which is renewed at its source.", "")
    if not layouts.can_write(source):
        raise messages.cannot_renew(f"credhealer does not write Secrets in {source.name}'s layout.")
    if not facts.server:
        raise messages.cannot_renew(messages.NO_SERVER, "")
    try:
        login = login_of(kubeconfig)
    except Unsupported as error:
        raise messages.cannot_renew(str(error), "") from None
    login = replace(login, token=login.token.strip())
    token, part = read_token(login.token), subject._replace(inspection=inspection)
    if login.token and login.certificate:
        raise messages.cannot_renew("It has both a token and a certificate.", "Remove one of them.")
    if facts.token_file and not is_our_link(facts.token_file):
        raise messages.cannot_renew("It has a tokenFile, which clients prefer to its token.", "")
    return Credential(
        key,
        owner,
        _kind(part, facts, token.claims, owner),
        login,
        Address(facts.fingerprints.endpoint, facts.server),
        fingerprint_of(facts),
        token.claims,
        facts.planned or lifetime(part, History()),
        renewal_due(part, History()),
        kubeconfig,
    )


def _kind(subject: Subject, facts: CredentialFacts, claims: AccountClaims | None, owner: str) -> Kind:
    if facts.auth_type is AuthType.CLIENT_CERTIFICATE and facts.validity.end:
        return Kind.CLUSTERS_CERTIFICATE if subject.cluster_name else Kind.CERTIFICATE
    if not (claims and (claims.secret or all(facts.validity))):
        raise messages.cannot_renew("It is neither a ServiceAccount's token nor a client certificate.")
    if claims.name.startswith(account_prefix(owner)):
        return Kind.OWN_ACCOUNT
    return Kind.SECRET_BASED if claims.secret else Kind.TIME_BOUND
