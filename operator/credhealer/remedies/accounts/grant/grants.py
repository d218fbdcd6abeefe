"""The grants' part in a pass: asks for an account for each grant of the Cluster, and reports `Granted`."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.controller.snapshot import Snapshot
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import GrantMarks
from credhealer.core.health.verdict import StatusPart
from credhealer.core.models import ReportedGrant, Verdict
from credhealer.core.revocation import RevokeRequest
from credhealer.core.subjects.grant_marks import proof_for
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.controller import AccountController
from credhealer.remedies.accounts.grant import messages, rules, secrets
from credhealer.remedies.accounts.grant.delivery import SecretDelivery
from credhealer.remedies.accounts.grant.grant import Grant
from credhealer.remedies.accounts.grant.status import GrantStatuses
from credhealer.remedies.accounts.grant.watch import GrantWatch
from credhealer.remedies.accounts.revocation import requests
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import ISSUED, Account, Now, Tracked
from credhealer.workload.rights import Shortfall

# Seconds for which the grants may be unknown before a status says so. An API server restarts sooner.
_PATIENCE = 60.0


class GrantsPlan(NamedTuple):
    verdicts: dict[str, Verdict] | None = None  # by grant. None while it is unknown what is wanted
    orphan: GrantMarks | None = None  # this Secret is a grant's, and its Cluster is gone


def _of_grants(source: AccountSource) -> Iterator[Account]:
    return (account for name, account in sorted(source.accounts.items()) if name != ISSUED)


class Grants:
    def __init__(self, context: Context, settings: AccountSettings, controller: AccountController) -> None:
        self._context, self._settings, self._controller = context, settings, controller
        self._watch = GrantWatch(context, self._note_grant, self._note_secret) if settings.grants else None
        self._statuses = self._watch and GrantStatuses(context, self._watch, controller.source)
        self._known_at, self._is_blind, self._has_skipped = time.monotonic(), False, False

    def track(self, snapshot: Snapshot, source: AccountSource) -> None:
        """Tells the controller what the grants ask for in this Cluster. With grants off, that is nothing."""
        subject, watch = snapshot.subject, self._watch
        if not self._is_known(snapshot):
            for account in _of_grants(source):
                account.is_on_hold = True
            return
        wanted = watch.covering(subject) if watch else {}
        for key, marks in watch.secrets_of(source.key).items() if watch else ():
            # An account that 0.3.0 made has no marks for a survey to go by, so this covers a lost status.
            if marks.proof == proof_for(
                key, subject.cluster.uid if subject.cluster else ""
            ) and marks.grant not in (*wanted, *source.accounts):
                usual, _ = source.service_accounts_for(marks.grant, names.ACCOUNT_NAMESPACE)
                source.accounts[marks.grant] = Account(marks.grant, tracked=[Tracked(usual, source.address)])
        for name in sorted((wanted.keys() | source.accounts.keys()) - {ISSUED}):
            self._ask(snapshot, source, source.accounts.setdefault(name, Account(name)), wanted.get(name))

    def requests_to_revoke(self, source: AccountSource) -> Iterator[RevokeRequest]:
        """Yields what the annotations ask for on the grants that have an account in this Cluster."""
        for name in source.accounts:
            if (
                self._watch
                and (grant := self._watch.by_name.get(name))
                and grant.revoke_annotation is not None
            ):
                yield RevokeRequest("CredentialGrant", grant.revoke_annotation, name)

    def plan(self, snapshot: Snapshot, source: AccountSource | None) -> GrantsPlan | None:
        subject, now = snapshot.subject, Now.read()
        if not subject.cluster:
            return GrantsPlan({}, self._orphans_marks(snapshot)) if source or self._marks(snapshot) else None
        if not source:
            return None
        if not self._is_known(snapshot):
            return GrantsPlan()
        return GrantsPlan(
            {one.grant: self._verdict(snapshot, source, one, now) for one in _of_grants(source)}
        )

    async def apply(self, snapshot: Snapshot, source: AccountSource | None, plan: GrantsPlan) -> StatusPart:
        watch, store = self._watch, self._context.store
        self._has_skipped |= watch is not None and not watch.is_complete
        if plan.orphan and watch:
            grant, source_key = plan.orphan.grant, plan.orphan.source
            await secrets.end(
                self._context.api, snapshot.key, grant, source_key, watch.last_seen.get(grant), True
            )
        if plan.verdicts is None:
            previous, said = snapshot.assessment.previous, snapshot.assessment.previous_condition("Granted")
            said = messages.BLIND if said and self._is_blind else said
            return StatusPart({"Granted": said}, {"grants": previous and previous.grants})
        if watch and not snapshot.subject.cluster:
            for key in watch.secrets_of(snapshot.key):
                store.enqueue(key)  # each is an orphan now
        reported = []
        for account in _of_grants(source) if source else ():
            self._note_verdict(account, verdict := plan.verdicts.get(account.grant))
            if source and verdict:
                reported.append(self._reported(source, account, verdict))
                upcoming = (moment for moment in rules.deadlines(account) if moment > snapshot.assessment.now)
                snapshot.requeue.at(min(upcoming, default=None))
        return StatusPart({"Granted": messages.granted(plan.verdicts)}, {"grants": reported or None})

    def note_removal(self, record: Record) -> None:
        for name in self._watch.by_name if self._watch and self._controller.source(record.key) else ():
            self._note_grant(name)

    def refresh(self) -> None:
        """Has every credential reconciled when the grants have been unknown for long, or are known again."""
        if not (self._watch and self._statuses):
            return
        is_complete, was_blind, now = self._watch.is_complete, self._is_blind, time.monotonic()
        self._known_at = now if is_complete else self._known_at
        self._is_blind = now - self._known_at > _PATIENCE
        if self._is_blind != was_blind or (is_complete and self._has_skipped):
            self._has_skipped = False
            self._context.store.enqueue_all()
        self._statuses.refresh()

    async def run(self) -> None:
        if self._statuses:
            await self._statuses.run()

    def _is_known(self, snapshot: Snapshot) -> bool:
        """Returns whether it is known which grants cover the Secret's Cluster."""
        cluster = snapshot.subject.cluster
        return bool(cluster and not cluster.is_assumed and (self._watch is None or self._watch.is_complete))

    def _ask(self, snapshot: Snapshot, source: AccountSource, account: Account, grant: Grant | None) -> None:
        if not isinstance(account.delivery, SecretDelivery):
            reported = _previous_report(snapshot, account)
            account.delivery = SecretDelivery(
                self._context, self._watch, source, account, reported.secret if reported else None
            )
        delivery = account.delivery
        delivery.grant, delivery.key = grant, grant.secret_key(snapshot.subject) if grant else None
        account.secret = delivery.key or account.secret
        is_news = account.ask_for(grant.claim if grant and delivery.key else None)
        if not (grant or account.tracked or delivery.former_keys):
            del source.accounts[account.grant]
            self._note_grant(account.grant)
        elif is_news or (delivery.is_outdated and not account.delivering.error):
            self._controller.enqueue(source.key, account.grant)

    def _verdict(self, snapshot: Snapshot, source: AccountSource, account: Account, now: Now) -> Verdict:
        delivery, serving = account.delivery, self._serving(source, account)
        assert isinstance(delivery, SecretDelivery)
        if delivery.grant and not (delivery.key or account.tracked):
            return messages.BAD_NAME
        if revocation := requests.unfinished(source, account.grant):
            return revocation
        reported = _previous_report(snapshot, account)
        is_unchanged = reported and account.claim and reported.version == account.claim.version
        was_ready = reported and reported.reason == Reason.GRANTED
        if was_ready and is_unchanged and not account.has_loaded_token:
            return messages.GRANTED  # a restart must not take a whole fleet through Unknown
        due = decisions.overdue(account, serving, self._settings.issued_token_drain, now)
        verdict = rules.verdict(source, account, serving, due, now)
        # What an earlier leader found wrong with its rights is known only from that leader's report.
        has_seen_rights = account.claim and account.shortfall_version == account.claim.version
        return (
            messages.RIGHTS_NOT_CHECKED if verdict.status and not (was_ready or has_seen_rights) else verdict
        )

    def _reported(self, source: AccountSource, account: Account, verdict: Verdict) -> ReportedGrant:
        delivery, serving = account.delivery, self._serving(source, account)
        assert isinstance(delivery, SecretDelivery)
        tracked = serving or next(iter(account.tracked), None)
        return ReportedGrant(
            name=account.grant,
            uid=(tracked and tracked.claim_uid) or (delivery.grant.uid if delivery.grant else None),
            secret=next(iter(delivery.former_keys), delivery.key),
            service_account=tracked.service_account.name if tracked else None,
            version=serving.trimmed_to or None if serving and account.shortfall == Shortfall() else None,
            reason=verdict.reason,
        )

    def _serving(self, source: AccountSource, account: Account) -> Tracked | None:
        return decisions.serving(source, account, self._settings.account_namespace)

    def _marks(self, snapshot: Snapshot) -> GrantMarks | None:
        marks = snapshot.subject.secret and snapshot.subject.secret.granted
        return marks if self._watch and marks and not marks.has_ended else None

    def _orphans_marks(self, snapshot: Snapshot) -> GrantMarks | None:
        """Returns the marks of a grant's Secret whose Cluster is gone."""
        if not ((marks := self._marks(snapshot)) and self._watch and self._watch.is_complete):
            return None
        source = self._context.store.records.get(marks.source)
        return None if source and source.subject.cluster else marks

    def _note_verdict(self, account: Account, verdict: Verdict | None) -> None:
        grant = account.delivery.grant if isinstance(account.delivery, SecretDelivery) and verdict else None
        judged = (verdict, grant.version if grant else "")
        if judged != (account.verdict, account.verdict_version):
            account.verdict, account.verdict_version = judged
            self._note_grant(account.grant)

    def _note_grant(self, name: str) -> None:
        if self._statuses:
            self._statuses.enqueue(name)

    def _note_secret(self, marks: GrantMarks) -> None:
        source = self._controller.source(marks.source)
        if source and marks.grant in source.accounts:
            self._controller.enqueue(source.key, marks.grant)
        else:
            self._context.store.enqueue(marks.source)


def _previous_report(snapshot: Snapshot, account: Account) -> ReportedGrant | None:
    previous = snapshot.assessment.previous
    return next((one for one in (previous and previous.grants) or () if one.name == account.grant), None)
