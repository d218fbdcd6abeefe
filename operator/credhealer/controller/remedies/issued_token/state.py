"""What the leader remembers of one cluster's issued token, and the part of that which the status keeps."""

import time
from dataclasses import dataclass, field

from credhealer.controller.remedies.remote import Attempts, Binding, binding_of, renewal_time
from credhealer.controller.snapshot import Snapshot
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.classify import token_fingerprint
from credhealer.core.facts import Validity
from credhealer.core.models import IssuedToken
from credhealer.workload.accounts import Token
from credhealer.workload.login import Login, login_of

# Seconds between checks that a token still works: just under the two minutes in which we must notice.
CHECK_INTERVAL = 119.0
# Seconds. A provider that rotates all the time does not bring a check each time.
SHORTEST_CHECK_INTERVAL = 10.0


@dataclass(slots=True)
class HeldToken:
    login: Login
    fingerprint: str
    end: float
    renew_at: float
    works: bool | None  # None while the workload cluster has not said, or does not answer
    checked_at: float  # on the monotonic clock
    checked_rotation: int | None = None  # how many rotations there had been at the last check
    attempts: Attempts = field(default_factory=Attempts)  # of the checks

    def seconds_until_check(self, rotations: int) -> float:
        is_routine = self.works and self.checked_rotation in (None, rotations)
        interval = CHECK_INTERVAL if is_routine else SHORTEST_CHECK_INTERVAL
        return max(self.checked_at + interval - time.monotonic(), 0)


@dataclass(slots=True)
class Issuance:
    binding: Binding
    account: str  # the ServiceAccount that may exist; empty if there is none
    withdrawn_at: float | None
    is_account_only_planned: bool = False  # no request that could create it has ended yet
    token: HeldToken | None = None
    attempts: Attempts = field(default_factory=Attempts)
    delayed_since: float | None = None  # since when the rate limit has kept the token out, on and off
    stored_since: float | None = None  # both on the monotonic clock

    def confirm_account(self, name: str) -> None:
        self.account, self.is_account_only_planned = name, False

    def hold(self, token: Token, secret_uid: str, rotations: int) -> None:
        fingerprint = token_fingerprint(secret_uid, token.login.token.encode())
        # By our own clock, which need not agree with the workload cluster's.
        renew_at = renewal_time(time.time(), token.life)
        self.token = HeldToken(
            token.login, fingerprint, token.end, renew_at, True, time.monotonic(), rotations
        )

    def adopt(self, snapshot: Snapshot) -> None:
        """Takes over the token in the Secret, as after a restart. Raises Unsupported."""
        credential, previous = snapshot.subject.credential, snapshot.assessment.previous
        assert credential
        start, end = (moment or 0 for moment in credential.validity)
        fingerprint, reported = credential.fingerprints.token, previous and previous.issued_token
        known = reported if reported and reported.fingerprint == fingerprint else None
        renew_at = (known and seconds(known.renewal_time)) or renewal_time(start, end - start)
        login = login_of(snapshot.kubeconfig())
        self.token = HeldToken(login, fingerprint, end, renew_at, True if known else None, -CHECK_INTERVAL)
        self.confirm_account(credential.issued_to)

    def reported(self, provided: Validity | None, needs_token: bool) -> IssuedToken | None:
        def text(moment: float | None) -> str | None:
            return rfc3339(moment) if moment else None

        token, provided = self.token, provided or Validity()
        if not self.account:
            return None
        return IssuedToken(
            service_account=self.account,
            fingerprint=token.fingerprint if token and token.works else None,
            expiration_time=text(token.end if token else None),
            renewal_time=text(token.renew_at if token else None),
            provider_issue_time=text(provided.start),
            provider_expiration_time=text(provided.end),
            needs_provider_token=needs_token or None,
            withdrawal_time=text(self.withdrawn_at),
        )


def issuance_of(snapshot: Snapshot) -> Issuance:
    """Returns the credential's state, which starts from its last status. A token never outlives its
    server."""
    extras, binding = snapshot.leader.extras, binding_of(snapshot.subject)
    state = extras.of(Issuance)
    if state is None:
        reported = snapshot.assessment.previous and snapshot.assessment.previous.issued_token
        account, withdrawn = (reported.service_account, reported.withdrawal_time) if reported else ("", None)
        state = extras[Issuance] = Issuance(binding, account, seconds(withdrawn))
    elif state.binding != binding and snapshot.subject.credential:
        # A new object, so that a job that is still under way leaves its token in the old one.
        state = extras[Issuance] = Issuance(binding, state.account, state.withdrawn_at)
    return state
