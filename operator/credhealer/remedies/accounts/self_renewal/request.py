"""What the steps of one credential's reconcile share."""

from typing import NamedTuple

from credhealer.core.account_tokens import AccountClaims
from credhealer.remedies.accounts.self_renewal.credentials import Credential
from credhealer.remedies.accounts.self_renewal.state import Part
from credhealer.workload.service_accounts import ServiceAccount


class Policy(NamedTuple):
    """What the operator's flags and the Secret's annotations ask for."""

    source: str  # "namespace/name" of the Secret
    install: str
    holder: str  # what our objects in workload clusters call this management cluster
    account_namespace: str
    token_life: float
    drain: float
    may_be_secret_based: bool
    revocations: tuple[str, ...]  # digests of all known requests to revoke
    pending: tuple[str, ...]  # of those that are not done
    held: frozenset[
        str
    ]  # the accounts and token Secrets whose tokens were in the Secret when it was last read


class Request(NamedTuple):
    policy: Policy
    part: Part
    present: Credential

    @property
    def claims(self) -> AccountClaims:
        assert self.present.claims
        return self.present.claims

    @property
    def service_account(self) -> ServiceAccount:
        return ServiceAccount(self.claims.namespace, self.claims.name, self.policy.install)

    @property
    def to_revoke(self) -> tuple[str, ...]:
        """The digests of the requests that have yet to be carried out for this credential."""
        return tuple(one for one in self.policy.pending if one not in self.part.revoked)

    def is_to_revoke(self, made_after: tuple[str, ...]) -> bool:
        """Returns whether something that is marked with those digests is older than such a request."""
        return any(one not in made_after for one in self.to_revoke)
