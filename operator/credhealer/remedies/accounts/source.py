"""Where we sign in: one kubeconfig Secret, and the logins to its workload cluster that we hold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.facts import CredentialFacts, Fingerprints, Subject
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.models import ReportedAccount, Verdict
from credhealer.core.producers import secrets_producer
from credhealer.remedies.accounts.state import ISSUED, Account, Address, Attempts, Now, Revocations
from credhealer.workload.login import Login, Unsupported, login_of
from credhealer.workload.service_accounts import ServiceAccount

# Seconds of life that a remembered token must have left, for the requests that follow.
_MARGIN = 30
# Seconds for which a refusal of the provider's token is a failure, and not just that token's age.
_STILL_NEW = 60
# How many ServiceAccount names one account cycles through. Each revocation moves on to the next free one.
TURNS = 16


class Name(NamedTuple):
    """Which of its account's names a ServiceAccount has."""

    is_other: bool  # the one for when another install holds the usual one
    turn: int


class SignIn(NamedTuple):
    """A login that may be an administrator's."""

    login: Login
    address: Address
    end: float
    service_account: ServiceAccount | None = (
        None  # of ours, whose token it has. None for the provider's login
    )

    @property
    def is_providers(self) -> bool:
        return self.service_account is None


@dataclass(slots=True, eq=False)
class ProviderLogin:
    """The provider's latest login. It is kept in memory, since an issued token replaces it in the Secret."""

    sign_in: SignIn
    seen_at: float
    is_in_secret: bool
    is_administrator: bool | None = None
    is_refused: bool = False


class Circumstances(NamedTuple):
    """When any of this changes, what has failed is tried again at once."""

    cluster_identity: tuple[Address, str] | None  # with the Cluster's UID
    anonymous_login: Login | None
    is_ready: bool
    is_provisioned: bool
    has_lost_connection: bool


@dataclass(slots=True, eq=False)
class AccountSource:
    key: str  # "namespace/name" of the Secret
    install: str
    holder: str  # what our ServiceAccounts call this management cluster
    accounts: dict[str, Account] = field(default_factory=dict)  # by grant, or ISSUED

    # What grants call its cluster, if they have selected a Secret that is not a Cluster's. Such a Secret may
    # be signed in with. A Cluster's may not once the Cluster is gone, since it may have been moved.
    cluster_name: str = ""
    vanished_at: float = -math.inf  # when the Secret was last found to be gone, or to have been made again
    objection: Verdict | None = None  # why such a Secret cannot be a source

    subject: Subject | None = None
    is_ready: bool = False  # the Secret's kubeconfig has no Error
    address: Address = field(default_factory=Address)
    anonymous_login: Login | None = None  # the Secret's server and CA. None if we cannot connect with them
    unsupported: str = ""  # why we cannot
    provider: ProviderLogin | None = None
    former_logins: list[SignIn] = field(default_factory=list)  # at addresses that the Secret had before

    survey_at: float | None = None  # when to look for accounts that nothing here records
    # Made for this Secret from another management cluster, as the last survey found them.
    held_elsewhere: list[ReportedAccount] = field(default_factory=list)
    surveying: Attempts = field(default_factory=Attempts)
    revocations: Revocations = field(default_factory=Revocations)
    _fingerprints: Fingerprints | None = None

    @property
    def circumstances(self) -> Circumstances:
        if not (cluster := self.subject and self.subject.cluster):
            of_secret = (self.address, "") if self.cluster_name else None
            return Circumstances(of_secret, self.anonymous_login, self.is_ready, False, False)
        identity = (self.address, cluster.uid)
        return Circumstances(
            identity, self.anonymous_login, self.is_ready, cluster.provisioned, cluster.cannot_connect
        )

    @property
    def may_sign_in(self) -> bool:
        return self.subject is not None and bool(self.subject.cluster or self.cluster_name)

    @property
    def needs_provider_token(self) -> bool:
        return self.revocations.deleting.needs_new_login or any(
            one.needs_provider_token for one in self.accounts.values()
        )

    def may_return(self, grace: float, now: Now) -> bool:
        """Returns whether the Secret has only just gone. Some producers delete it to write it again."""
        return now.monotonic < self.vanished_at + grace

    def follow(self, subject: Subject, kubeconfig: Callable[[], Kubeconfig], now: Now) -> bool:
        """Takes in the Secret's present version, and returns whether it has a new login of the provider's."""
        subject, provider = subject.main_part(), self.provider
        # Of several credentials, none stands for the Secret.
        credential = None if subject.inspection and subject.inspection.parts else subject.credential
        before = self.subject.secret if self.subject else None
        was_there = before is not None or self.subject is None
        if (was_there and not subject.secret) or (
            before and subject.secret and before.uid != subject.secret.uid
        ):
            self.vanished_at = now.monotonic
        is_new = credential is not None and credential.fingerprints != self._fingerprints
        if credential and is_new:
            parsed = kubeconfig()
            self._follow_server(credential, parsed, now)
            self._fingerprints = credential.fingerprints
            if credential.issued_to and self.provider:
                self.provider.is_in_secret = False
            elif not credential.issued_to and self.anonymous_login:
                self.remember_provider(subject, login_of(parsed), now, is_in_secret=True)
        self.subject = subject
        addresses = {one.address for account in self.accounts.values() for one in account.tracked}
        self.former_logins = [one for one in self.former_logins if one.address in addresses]
        return self.provider not in (None, provider)

    def remember_provider(
        self, subject: Subject, login: Login, now: Now, is_in_secret: bool
    ) -> ProviderLogin:
        stated = subject.credential and subject.credential.validity.end
        end = stated or now.wall + secrets_producer(subject).token_life
        self.provider = ProviderLogin(SignIn(login, self.address, end), now.monotonic, is_in_secret)
        return self.provider

    def points_at(self, login: Login) -> bool:
        """Returns whether the Secret has that login's server and CA."""
        return self.anonymous_login == login.with_token("")

    def provider_login(self, now: Now) -> SignIn | None:
        """Returns the only login that may give rights or get tokens for readers, if it is at hand.

        A token of ours never does that, so taking away the provider's access also ends ours.
        """
        if not (provider := self.provider) or self.objection:
            return None
        if provider.is_in_secret:
            # The pass may have yet to notice that it has expired.
            stated_end = self.subject and self.subject.credential and self.subject.credential.validity.end
            is_usable = self.is_ready and now.wall < (stated_end or math.inf)
        else:
            is_usable = provider.sign_in.end > now.wall + _MARGIN and not provider.is_refused
        return provider.sign_in if is_usable else None

    def administrators(self, address: Address, now: Now) -> list[SignIn]:
        """Returns every login with which rights may be taken away at that address, the likeliest first."""
        former = [one for one in self.former_logins if one.address == address]
        is_unusable = self.objection and not any(one.tracked for one in self.accounts.values())
        if address != self.address or not self.anonymous_login or is_unusable:
            return former
        provider = self.provider
        providers = (
            [provider.sign_in] if provider and (provider.is_in_secret or self.provider_login(now)) else []
        )
        ours = [
            SignIn(
                self.anonymous_login.with_token(held.token.text),
                address,
                held.token.expiry,
                held.token.service_account,
            )
            for _, account in sorted(self.accounts.items())
            if (held := account.held) and held.is_usable(now) and held.is_administrator is not False
        ]
        return providers + ours + former

    def note_refusal(self, refused: SignIn, now: Now) -> bool:
        """Notes a 401, and returns whether it was to be expected.

        A remembered EKS token often ends early, with its role session. The provider's next one will do.
        """
        provider = self.provider
        if not (provider and provider.sign_in is refused):
            return False
        provider.is_refused = True
        return not provider.is_in_secret and now.monotonic - provider.seen_at > _STILL_NEW

    def service_accounts_for(
        self, grant: str, namespace: str, turn: int = 0
    ) -> tuple[ServiceAccount, ServiceAccount]:
        """Returns an account's usual ServiceAccount, and the one to use if another install holds that.

        A revocation moves on to the next `turn`. For some seconds a revoked token still signs in under its
        old name. If that had rights again, a thief could use them to get a token of the new ServiceAccount.
        """
        place = [] if namespace == names.ACCOUNT_NAMESPACE else [f"in {namespace}"]
        place += [f"turn {turn}"] if turn else []
        usual, other = (
            names.issued_account(self.install, self.key, *more)
            if grant == ISSUED
            else names.grant_account(self.install, self.key, grant, *more)
            for more in (place, (*place, f"of {self.holder}"))
        )
        return ServiceAccount(namespace, usual, self.install), ServiceAccount(namespace, other, self.install)

    def name_of(self, grant: str, account: ServiceAccount) -> Name | None:
        """Returns None unless the ServiceAccount has one of that account's names."""
        for turn in range(TURNS):
            if account in (both := self.service_accounts_for(grant, account.namespace, turn)):
                return Name(account == both[1], turn)
        return None

    def is_own(self, grant: str, account: ServiceAccount) -> bool:
        """Returns whether that ServiceAccount is the one of that grant, or of the issued token."""
        tracked = self.accounts[grant].tracked if grant in self.accounts else ()
        is_tracked = any(one.service_account == account for one in tracked)
        return is_tracked or self.name_of(grant, account) is not None

    def knows(self, uid: str | None) -> bool:
        """Returns whether the ServiceAccount with that UID is on record, or we hold a token of it.

        It goes by the UID, since whoever has its token may have changed its labels and annotations.
        """
        return any(
            any(one.uid == uid for one in account.tracked) or (account.held and account.held.token.uid == uid)
            for account in self.accounts.values()
        )

    def _follow_server(self, credential: CredentialFacts, kubeconfig: Kubeconfig, now: Now) -> None:
        """If the Secret points elsewhere now, sets all its logins aside for use at the old address alone."""
        try:
            server, self.unsupported = login_of(kubeconfig).with_token(""), ""
        except Unsupported as error:
            server, self.unsupported = None, str(error)
        address = Address(credential.fingerprints.endpoint, credential.server)
        if (server, address) != (self.anonymous_login, self.address):
            self.former_logins = list(
                dict.fromkeys((*self.administrators(self.address, now), *self.former_logins))
            )
            self.anonymous_login, self.address, self.provider = server, address, None
            for account in self.accounts.values():
                account.held = None
                for tracked in account.tracked:
                    tracked.is_left_behind = False  # it may be in the cluster that the Secret points at now
