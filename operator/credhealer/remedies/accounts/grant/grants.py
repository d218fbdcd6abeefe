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
from credhealer.kube.watch import Phase
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.controller import AccountController
from credhealer.remedies.accounts.grant import messages, rules, secrets
from credhealer.remedies.accounts.grant.delivery import SecretDelivery
from credhealer.remedies.accounts.grant.origin import Origin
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
        self._known_at, self._is_blind = time.monotonic(), False
        self._skipped: set[str] = set()  # the Secrets whose pass came while the grants were unknown

    def track(self, snapshot: Snapshot, source: AccountSource) -> None:
        """Tells the controller what the grants ask for in this Cluster. With grants off, that is nothing."""
        subject, watch = snapshot.subject, self._watch
        wanted = watch.covering(subject) if watch else {}
        if not self._is_known(snapshot, source):
            for account in _of_grants(source):
                account.is_on_hold = True
            return
        uid = subject.cluster.uid if subject.cluster else subject.secret.uid if subject.secret else ""
        for key, marks in watch.secrets_of(source.key).items() if watch else ():
            # An account that 0.3.0 made has no marks for a survey to go by, so this covers a lost status.
            if marks.proof == proof_for(key, uid) and marks.grant not in (*wanted, *source.accounts):
                usual, _ = source.service_accounts_for(marks.grant, names.ACCOUNT_NAMESPACE)
                source.accounts[marks.grant] = Account(marks.grant, tracked=[Tracked(usual, source.address)])
        for name in sorted((wanted.keys() | source.accounts.keys()) - {ISSUED}):
            self._ask(snapshot, source, source.accounts.setdefault(name, Account(name)), wanted.get(name))

    def requests_to_revoke(self, source: AccountSource) -> Iterator[RevokeRequest]:
        """Yields what the annotations ask for on the grants that have an account in this Cluster."""
        for name in dict.fromkeys(
            (*source.accounts, *(one.grant or ISSUED for one in source.held_elsewhere))
        ):
            if (
                self._watch
                and (grant := self._watch.by_name.get(name))
                and grant.revoke_annotation is not None
            ):
                yield RevokeRequest("CredentialGrant", grant.revoke_annotation, name)

    def plan(self, snapshot: Snapshot, source: AccountSource | None) -> GrantsPlan | None:
        now = Now.read()
        if not (source and source.may_sign_in):
            is_involved = source or (self._marks(snapshot) and not snapshot.subject.cluster)
            return GrantsPlan({}, self._orphans_marks(snapshot)) if is_involved else None
        if not self._is_known(snapshot, source):
            return GrantsPlan()
        return GrantsPlan(
            {one.grant: self._verdict(snapshot, source, one, now) for one in _of_grants(source)}
        )

    async def apply(self, snapshot: Snapshot, source: AccountSource | None, plan: GrantsPlan) -> StatusPart:
        watch, store = self._watch, self._context.store
        if watch and not (
            watch.is_complete if watch.clusters.phase is Phase.ABSENT else watch.knows_clusters
        ):
            self._skipped.add(snapshot.key)
        if plan.orphan and watch:
            grant, source_key = plan.orphan.grant, plan.orphan.source
            await secrets.end(
                self._context.api, snapshot.key, grant, source_key, watch.last_seen.get(grant), True
            )
        if plan.verdicts is None:
            previous, said = snapshot.assessment.previous, snapshot.assessment.previous_condition("Granted")
            said = messages.BLIND if said and self._is_blind else said
            return StatusPart({"Granted": said}, {"grants": previous and previous.grants})
        if watch and not (source and source.may_sign_in):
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
        for key in self._watch.secrets_of(record.key) if self._watch else ():
            self._context.store.enqueue(key)  # each is an orphan now

    def selected(self, key: str) -> Origin | None:
        """Returns that Secret as an origin, if any grant selects it."""
        selections = self._watch.selections.values() if self._watch else ()
        return next((one.origins[key] for one in selections if key in one.origins), None)

    def refresh(self) -> None:
        """Has every credential reconciled when the grants have been unknown for long, or are known again."""
        if not (self._watch and self._statuses):
            return
        is_complete = self._watch.is_complete and self._watch.clusters.is_healthy
        was_blind, now = self._is_blind, time.monotonic()
        self._known_at = now if is_complete else self._known_at
        self._is_blind = now - self._known_at > _PATIENCE
        if self._is_blind != was_blind:
            self._context.store.enqueue_all()
        while is_complete and self._skipped:
            self._context.store.enqueue(self._skipped.pop())
        self._statuses.refresh()

    async def run(self) -> None:
        if self._statuses:
            await self._statuses.run()

    def follow_name(self, source: AccountSource) -> None:
        """Notes what grants call a Secret that is not a Cluster's, and whether it can be a source."""
        subject = source.subject
        assert subject
        selected = self.selected(source.key)
        has_accounts = any(one.tracked for one in source.accounts.values())
        if subject.cluster or not (selected or source.accounts):
            source.cluster_name = ""
        elif selected and (source.cluster_name or not has_accounts):  # a moved Cluster's are not ours to end
            source.cluster_name = selected.name or source.cluster_name or subject.name
        allowed = self._context.settings.probe_allow
        source.objection = rules.objection_to(subject, allowed) if source.cluster_name else None

    def _is_known(self, snapshot: Snapshot, source: AccountSource) -> bool:
        """Returns whether it is known which grants cover the Secret."""
        cluster, watch = snapshot.subject.cluster, self._watch
        is_selected_kind = not cluster or any(
            isinstance(one.delivery, SecretDelivery) and one.delivery.origin.is_secret
            for one in _of_grants(source)
        )
        # A Secret that has been made again may reach us before its grant's watch has shown it.
        may_return = source.may_return(self._settings.issued_token_drain, Now.read())
        if is_selected_kind and may_return and not self.selected(source.key):
            return False
        if cluster:
            return not cluster.is_assumed and (watch is None or watch.knows_clusters)
        return source.may_sign_in and (watch is None or watch.is_complete)

    def _ask(
        self, snapshot: Snapshot, source: AccountSource, account: Account, origin: Origin | None
    ) -> None:
        if not isinstance(account.delivery, SecretDelivery):
            reported = _previous_report(snapshot, account)
            account.delivery = SecretDelivery(
                self._context, self._watch, source, account, reported.secret if reported else None
            )
        delivery, grant = (
            account.delivery,
            self._watch.by_name[account.grant] if self._watch and origin else None,
        )
        if origin:  # a typo in the annotation must not revoke a token
            former_name = (delivery.origin.name or source.cluster_name) if account.tracked else ""
            delivery.origin, delivery.has_bad_name = (
                origin._replace(name=origin.name or former_name),
                not origin.name,
            )
        delivery.grant = grant
        delivery.key = grant.secret_key(delivery.origin) if grant and delivery.origin.name else None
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
        if delivery.grant and delivery.has_bad_name:
            return messages.BAD_ANNOTATION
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
        if (
            marks.cluster_name
        ):  # the pass over a selected Secret ends its grants, for as long as it has a record
            return None if source else marks
        return marks if self._watch.knows_clusters and not (source and source.subject.cluster) else None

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
