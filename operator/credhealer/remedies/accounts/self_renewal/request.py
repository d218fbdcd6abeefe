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
    held: frozenset[str]  # the accounts and token Secrets that have a token in the Secret

    def owed_by(self, part: Part) -> tuple[str, ...]:
        """Returns the digests of the requests that have yet to be carried out for that credential."""
        return tuple(one for one in self.pending if one not in part.revoked)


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
    def owed(self) -> tuple[str, ...]:
        return self.policy.owed_by(self.part)

    def is_too_old(self, made_after: tuple[str, ...]) -> bool:
        """Returns whether something that is marked with those digests came before a request that is owed."""
        return any(one not in made_after for one in self.owed)
