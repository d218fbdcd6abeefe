"""The issued token's part in a pass: asks for its account, keeps it in the Secret, and reports `Issued`.

After a rotation that the webhook has not swapped, the token goes back in three steps:

1. The pass finds it displaced, asks the account controller for a check, and waits for at most 2 s.
2. The controller checks both tokens. As the account `is_awaited`, it then enqueues the Secret.
3. That pass finds the token vouched for, and writes it, together with any other remedy's edit.
"""

import logging
import math
import random
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.secret_writer import Edit
from credhealer.controller.snapshot import Snapshot
from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.classify import token_fingerprint
from credhealer.core.facts import Validity
from credhealer.core.health import clean_up
from credhealer.core.health.freshness import providers_life
from credhealer.core.health.verdict import StatusPart
from credhealer.core.kubeconfig.editing import with_token
from credhealer.core.models import IssuedToken, Verdict
from credhealer.core.writes.rate_limit import GRACE, Write
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.controller import AccountController
from credhealer.remedies.accounts.issued_token import messages, placement, rules, survival
from credhealer.remedies.accounts.issued_token.outside_view import with_its_reach
from credhealer.remedies.accounts.issued_token.rules import Cause
from credhealer.remedies.accounts.messages import not_removed
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import ISSUED, Account, Claim, HeldToken, Now, TokenState
from credhealer.remedies.accounts.status_record import ISSUED_VERSION
from credhealer.workload.rights import ADMINISTRATOR
from credhealer.workload.service_accounts import ServiceAccount
from credhealer.workload.tokens import account_token

log = logging.getLogger(__name__)

# Seconds for which a pass waits for the check of a token, so that the token and the link share one write.
_LONGEST_WAIT = 2.0


class IssuedPlan(NamedTuple):
    verdict: Verdict | None
    edit: Edit | None = None
    wait: float = 0
    delay: float = 0  # for which the rate limit keeps the token out of the Secret


@dataclass(slots=True)
class _Place:
    """What the leader remembers of the token's place in the Secret. `_at` is on the monotonic clock."""

    withdrawal_time: float | None  # since when the provider's token is back for good
    cause: Cause | None = None  # why the Secret gets no token
    adopted: str = ""  # the fingerprint of the last token that was considered for adoption
    placeholder: str = ""  # what we have put in place of a dead token
    displaced_at: float | None = None  # since when our token has been missing from the Secret
    asked_at: float = -math.inf  # for the check that lets it go back
    delayed_at: float | None = None  # since when the rate limit has kept it out, on and off
    stored_at: float | None = None


class IssuedTokens:
    def __init__(self, context: Context, settings: AccountSettings, controller: AccountController) -> None:
        self._settings, self._controller, self._policy = settings, controller, rules.policy_of(settings)
        self._link_interval = context.settings.link_interval

    def track(self, snapshot: Snapshot, source: AccountSource) -> bool:
        """Tells the controller what this Secret asks for. Returns whether the provider's token is needed."""
        subject, place, now = snapshot.subject, self._place(snapshot), Now.read()
        findings = snapshot.assessment.findings
        if is_placeholder := _holds(
            snapshot, place.placeholder
        ):  # which is neither the provider's login nor its fault
            findings, source.provider = [], None
        cause = rules.obstacle(subject, findings, snapshot.history, self._policy, snapshot.webhook_state)
        place.cause = cause or (Cause.UNSUPPORTED if source.unsupported else None)
        account = source.accounts.get(ISSUED)
        if place.cause and not (account and (account.tracked or _holds_dead(snapshot, account))):
            source.accounts.pop(ISSUED, None)
            return is_placeholder or self._unrecorded_account(snapshot, source, place) is not None
        account = account or source.accounts.setdefault(ISSUED, Account(ISSUED))
        account.secret = source.key
        is_news = self._adopt(snapshot, source, account, place)
        if place.cause in rules.KEEPS_THE_ACCOUNT:
            account.is_on_hold = True
            return False

        shortest = 2 * (providers_life(subject, snapshot.history) or 0)
        claim = Claim(
            ADMINISTRATOR,
            self._policy.life,
            ISSUED_VERSION,
            shortest_life=shortest,
            replaces_provider=True,
            token_type=self._settings.issued_token_type,
        )
        is_news |= account.ask_for(None if place.cause else claim)
        is_news |= self._follow_withdrawal(snapshot, account, place)
        is_news |= self._follow_token(snapshot, source, account, place, now)
        if is_news:
            self._controller.enqueue(source.key, ISSUED)
        if not account.is_wanted:  # only the provider can overwrite a token that we are withdrawing
            return subject.holds_issued_token
        provider = source.provider  # if the cluster refuses the one that it wrote, we need another
        return provider is not None and provider.is_in_secret and provider.is_refused

    def plan(self, snapshot: Snapshot, source: AccountSource) -> IssuedPlan | None:
        place, account, now = snapshot.leader.extras[_Place], source.accounts.get(ISSUED), Now.read()
        if unrecorded := not account and self._unrecorded_account(snapshot, source, place):
            return IssuedPlan(messages.unrecorded(clean_up.of_account(unrecorded)))
        if not account or account.is_on_hold:
            return IssuedPlan(place.cause and messages.not_issued(place.cause, source.unsupported))
        held, edit, wait, delay = account.held, None, 0.0, 0.0
        is_in_place = held is not None and _holds(snapshot, held.token.text)
        if (
            held
            and is_in_place
            and (replacement := placement.replacement_for_dead(source, account, place.placeholder, now))
        ):
            edit = Edit(Write.REMOVE, "took a dead token out of %s", partial(with_token, token=replacement))
        if not account.claim:
            return IssuedPlan(
                messages.withdrawing(snapshot.subject, account) if account.tracked else None, edit
            )
        if held and place.displaced_at is not None and self._may_go_back(snapshot, source, account, now):
            delay = _write_delay(snapshot, held, now)
            if not delay and placement.is_vouched_for(held, source.provider, place.displaced_at, now):
                put = partial(with_token, token=held.token.text)
                edit = Edit(_kind_of_write(snapshot, held), "put the issued token into %s", put)
            elif not delay:
                wait = max(place.asked_at + _LONGEST_WAIT - now.monotonic, 0)
        serving = decisions.serving(source, account, self._settings.account_namespace)
        due = decisions.overdue(account, serving, self._settings.issued_token_drain, now)
        verdict = with_its_reach(messages.kept(source, account, serving, is_in_place, now), snapshot.subject)
        if verdict.status or account.is_denied:
            verdict = not_removed(account, due) or verdict
        return IssuedPlan(verdict, edit, wait, delay)

    def apply(self, snapshot: Snapshot, source: AccountSource, plan: IssuedPlan) -> StatusPart:
        """The pass has written the token by now. So if the plan still has an edit, that write has failed."""
        place, account, verdict = snapshot.leader.extras[_Place], source.accounts.get(ISSUED), plan.verdict
        if plan.edit and snapshot.write_failure:
            verdict = Verdict(False, Reason.WRITE_FAILED, snapshot.write_failure)
        elif self._track_contention(snapshot, place, plan):
            verdict = messages.contested(snapshot.webhook_state)
        # The provider's next token ends that condition, and the command in it would be lost.
        is_unrecorded = not account and verdict and verdict.reason == Reason.WITHDRAWING
        if verdict and is_unrecorded and verdict != snapshot.assessment.previous_condition("Issued"):
            log.warning("%s: %s", snapshot.key, verdict.message)
        if account and account.held:
            survival.count_survived_expiry(snapshot)
            late = account.held.renewal_time + decisions.PROVIDERS_PATIENCE + 1
            snapshot.requeue.at(late if late > snapshot.assessment.now else None)
        return StatusPart(
            {"Issued": verdict}, {"issuedToken": account and _reported(snapshot, account, place)}
        )

    def _place(self, snapshot: Snapshot) -> _Place:
        extras, previous = snapshot.leader.extras, snapshot.assessment.previous
        withdrawn = previous and previous.issued_token and previous.issued_token.withdrawal_time
        place: _Place = extras.of(_Place) or extras.setdefault(_Place, _Place(seconds(withdrawn or None)))
        return place

    def _adopt(self, snapshot: Snapshot, source: AccountSource, account: Account, place: _Place) -> bool:
        """Takes over the token in the Secret, as after a restart or a move. Returns whether it did."""
        credential, previous = snapshot.subject.credential, snapshot.assessment.previous
        if account.held or not (credential and credential.issued_to):
            return False
        if (considered := credential.fingerprints.token + source.address.digest) == place.adopted:
            return False
        token, place.adopted = account_token(snapshot.kubeconfig().token or "", source.install), considered
        if not (token and source.is_own(ISSUED, token.service_account)):
            return False
        reported = previous and previous.issued_token
        known = reported if reported and reported.fingerprint == credential.fingerprints.token else None
        renewal_time = (known and seconds(known.renewal_time)) or decisions.renewal_time(
            token.end - token.life, token.life, random.random()
        )
        state = TokenState.WORKS if known else TokenState.UNKNOWN
        account.held = HeldToken(token, renewal_time, is_administrator=True, state=state)
        return True

    def _follow_withdrawal(self, snapshot: Snapshot, account: Account, place: _Place) -> bool:
        """Keeps an unwanted account until readers have had time to pick up the provider's token.

        Returns whether that time has changed.
        """
        subject, before = snapshot.subject, account.keep_until
        if account.is_wanted or subject.holds_issued_token or not subject.credential or subject.is_paused:
            place.withdrawal_time, account.keep_until = None, math.inf
        else:
            place.withdrawal_time = place.withdrawal_time or int(snapshot.assessment.now) + 1
            account.keep_until = place.withdrawal_time + self._settings.issued_token_drain
        return account.keep_until != before

    def _follow_token(
        self, snapshot: Snapshot, source: AccountSource, account: Account, place: _Place, now: Now
    ) -> bool:
        """Notes whether our token is in the Secret. Returns True if it needs a check to go back."""
        held, account.is_awaited = account.held, False
        if not held or _holds(snapshot, held.token.text):
            place.displaced_at = None
            if held:
                held.delivered_at = held.delivered_at or now.monotonic
                place.placeholder = placement.placeholder(now.wall) if held.is_refused else ""
            return False
        # A token that has never been in the Secret was checked when it was issued.
        place.displaced_at = place.displaced_at or (now.monotonic if held.delivered_at else held.checked_at)
        account.is_awaited = not held.is_refused
        is_ready = self._may_go_back(snapshot, source, account, now) and not _write_delay(snapshot, held, now)
        if not is_ready or placement.is_vouched_for(held, source.provider, place.displaced_at, now):
            return False
        if held.checked_at >= place.asked_at:  # or else the last check that was asked for is still to come
            place.asked_at = now.monotonic
        held.check_at = 0
        return True

    def _may_go_back(self, snapshot: Snapshot, source: AccountSource, account: Account, now: Now) -> bool:
        held, provider = account.held, source.provider
        return bool(
            account.is_wanted
            and (held and held.works and held.is_usable(now))
            and not (provider and provider.is_in_secret and provider.is_refused)
            and rules.outlasts_provider(held.token.expiry, snapshot.subject, snapshot.history, now.wall)
        )

    def _unrecorded_account(self, snapshot: Snapshot, source: AccountSource, place: _Place) -> str | None:
        """Returns the account that the Secret's token claims to be of, if it should go and we have no record.

        That claim is no reason to contact a server, because whoever may write the Secret can make it up.
        """
        credential = snapshot.subject.credential
        if not (credential and credential.issued_to) or place.cause in rules.KEEPS_THE_ACCOUNT:
            return None
        claimed = ServiceAccount(self._settings.account_namespace, credential.issued_to, source.install)
        return claimed.name if source.name_of(ISSUED, claimed) else None

    def _track_contention(self, snapshot: Snapshot, place: _Place, plan: IssuedPlan) -> bool:
        """Returns whether the provider overwrites the token faster than we may put it back.

        It asks for the passes that this calls for, and postpones the status while the delay is still brief.
        """
        now = Now.read().monotonic
        if plan.delay:
            place.delayed_at, place.stored_at = place.delayed_at or now, None
            snapshot.requeue.after(plan.delay)
            if now - place.delayed_at < GRACE:  # too briefly, so far, to be worth reporting
                snapshot.is_status_postponed = True
                snapshot.requeue.after(GRACE)
            return True
        before = snapshot.assessment.previous_condition("Issued")
        place.stored_at = place.stored_at or now
        left = place.stored_at + self._link_interval - now
        if before and before.reason == Reason.CONTESTED and plan.verdict and plan.verdict.status and left > 0:
            snapshot.requeue.after(left)
            return True
        place.delayed_at = None
        return False


def _fingerprint(snapshot: Snapshot, token: str) -> str:
    secret = snapshot.subject.secret
    return token_fingerprint(secret.uid if secret else "", token.encode())


def _holds(snapshot: Snapshot, token: str) -> bool:
    credential = snapshot.subject.credential
    return bool(token and credential and credential.fingerprints.token == _fingerprint(snapshot, token))


def _holds_dead(snapshot: Snapshot, account: Account) -> bool:
    return account.held is not None and account.held.is_dead and _holds(snapshot, account.held.token.text)


def _kind_of_write(snapshot: Snapshot, held: HeldToken) -> Write:
    """Replacing a dead token of ours ends a lockout, so it is as urgent as taking that token out."""
    is_urgent = snapshot.subject.holds_issued_token and not (held.is_renewal or held.delivered_at)
    return Write.REMOVE if is_urgent else Write.ADD


def _write_delay(snapshot: Snapshot, held: HeldToken, now: Now) -> float:
    record = snapshot.record
    return max(record.rate_limit.wait(_kind_of_write(snapshot, held), now.monotonic), record.loop_wait)


def _reported(snapshot: Snapshot, account: Account, place: _Place) -> IssuedToken | None:
    def text(moment: float | None) -> str | None:
        return rfc3339(moment) if moment else None

    held, provided = account.held if account.is_wanted else None, snapshot.history.provided or Validity()
    service_account = (
        held.token.service_account if held else next((one.service_account for one in account.tracked), None)
    )
    if not service_account:
        return None
    return IssuedToken(
        service_account=service_account.name,
        fingerprint=_fingerprint(snapshot, held.token.text) if held and held.works else None,
        expiration_time=text(held.token.end if held and not held.token.secret else None),
        renewal_time=text(held.renewal_time if held else None),
        provider_issue_time=text(provided.start),
        provider_expiration_time=text(provided.end),
        needs_provider_token=snapshot.history.needs_provider_token or None,
        withdrawal_time=text(place.withdrawal_time),
    )
