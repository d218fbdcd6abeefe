"""Connects the account controller to the pass over a Secret.

The pass tells the controller what each Cluster asks for, and reports what the controller has found. It also
writes the issued token, since only the pass may write a provider's Secret.
"""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.controller.remedy import Plan, Remedy
from credhealer.controller.reversal import Blocker, Reversal
from credhealer.controller.review import Admission, Review
from credhealer.controller.snapshot import Requeue, Snapshot
from credhealer.core import names
from credhealer.core.facts import Severity, Subject
from credhealer.core.health import clean_up
from credhealer.core.health.verdict import StatusPart
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.models import Status
from credhealer.remedies.accounts import retirement
from credhealer.remedies.accounts import status_record as records
from credhealer.remedies.accounts.controller import REVOKE, AccountController
from credhealer.remedies.accounts.grant.blockers import grant_blockers
from credhealer.remedies.accounts.grant.grants import Grants, GrantsPlan
from credhealer.remedies.accounts.issued_token.issued_tokens import IssuedPlan, IssuedTokens
from credhealer.remedies.accounts.issued_token.swapper import Swapper
from credhealer.remedies.accounts.revert import AccountsRevert
from credhealer.remedies.accounts.revocation import requests
from credhealer.remedies.accounts.self_renewal import self_renewal
from credhealer.remedies.accounts.self_renewal.self_renewal import SelfRenewal
from credhealer.remedies.accounts.settings import AccountSettings
from credhealer.remedies.accounts.source import AccountSource
from credhealer.remedies.accounts.state import Account, Now, Tracked

log = logging.getLogger(__name__)

# Of deleting an account whose source Secret is gone, in a cluster that does not answer.
_MOST_TRIES = 7


@dataclass(slots=True)
class AccountsPlan(Plan):
    issued: IssuedPlan | None = None
    grants: GrantsPlan | None = None


class _BeingReported(list[Tracked]):
    """The ServiceAccounts that the status of the present pass lists for the first time."""


class Accounts(Remedy[AccountsPlan]):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        settings = self._settings = AccountSettings.model_validate(context.flags)
        self._controller = AccountController(context, settings)
        self._issued_tokens = IssuedTokens(context, settings, self._controller)
        self._grants = Grants(context, settings, self._controller)
        self._self_renewal = SelfRenewal(context, settings, self._controller)
        self._swapper = Swapper(context, settings, self._controller)
        context.store.keeps_cluster_labels |= settings.makes_accounts
        if settings.makes_accounts and not context.api.is_read_only:
            context.election.annotations[names.MAKES_ACCOUNTS_ANNOTATION] = "true"

    async def complete(
        self, record: Record, subject: Subject, previous: Status | None, requeue: Requeue
    ) -> Subject:
        """Keeps the report of a Secret that nothing selects any more, for as long as it records something."""
        if not self._controller.source(record.key):
            of_grants = previous and any(one.cluster_name for one in previous.accounts or ())
            record.has_leftovers = bool(of_grants or (previous and previous.renewals))
        return subject

    def track(self, snapshot: Snapshot) -> None:
        source = self._source_of(snapshot)
        if source is None or self.context.api.is_read_only:
            return
        self._follow_secret(snapshot, source)
        if _has_left(source):
            _forget_accounts(source)
        needs_provider_token = self._issued_tokens.track(snapshot, source)
        self._grants.track(snapshot, source)
        self._self_renewal.track(snapshot, source)
        annotated = (*requests.on_subject(snapshot.subject), *self._grants.requests_to_revoke(source))
        requests.track(source, annotated, Now.read())
        if source.revocations.are_pending or source.revocations.deleting.error:
            self._controller.enqueue(source.key, REVOKE)
        self._self_renewal.follow_requests(snapshot.record, source)
        self._follow_leftovers(snapshot, source)
        needs_provider_token |= source.needs_provider_token
        # This is the one way to ask for the provider's token. The renewal request reads it from the
        # history, and the webhook from the status, in `issuedToken.needsProviderToken`.
        snapshot.leader.history = snapshot.history._replace(needs_provider_token=needs_provider_token)

    def plan(self, snapshot: Snapshot) -> AccountsPlan | None:
        source = snapshot.leader.extras.of(AccountSource)
        if self.context.api.is_read_only:
            return AccountsPlan() if source else None
        issued = self._issued_tokens.plan(snapshot, source) if source else None
        grants = self._grants.plan(snapshot, source)
        if not (source or grants):
            return None
        return AccountsPlan(
            issued, grants, edit=issued.edit if issued else None, wait=issued.wait if issued else 0
        )

    async def apply(self, snapshot: Snapshot, plan: AccountsPlan) -> StatusPart:
        source = snapshot.leader.extras.of(AccountSource)
        if self.context.api.is_read_only:  # a revert finds the ServiceAccounts by these fields
            stored = snapshot.record.stored_status()
            kept = {"accounts", "issued_token", "grants", "revocations"}
            return _merged(
                [
                    StatusPart(fields=stored.model_dump(include=kept) if stored else {}),
                    self._self_renewal.report(snapshot),
                ]
            )
        parts = [await self._grants.apply(snapshot, source, plan.grants)] if plan.grants else []
        if source:
            parts[:0] = [self._issued_tokens.apply(snapshot, source, plan.issued)] if plan.issued else []
            records.note_states(source, self._settings.account_namespace, Now.read())
            # An empty list tells this status from one of 0.3.0, which has grants and no such list.
            listed = records.reported(source) + source.held_elsewhere
            parts.append(StatusPart(fields={"accounts": listed if listed or source.accounts else None}))
            parts += [self._self_renewal.report(snapshot), self._retired(snapshot, source)]
            parts.append(requests.report(source, self._self_renewal.why_not_revocable(snapshot)))
            tracked = (one for account in source.accounts.values() for one in account.tracked)
            if new := _BeingReported(one for one in tracked if not one.is_in_status):
                snapshot.leader.extras[_BeingReported] = new
        return _merged(parts)._replace(counts_expiries=snapshot.subject.holds_issued_token)

    def note_report(self, record: Record) -> None:
        self._self_renewal.note_report(record)
        if (source := self._controller.source(record.key)) and record.leader:
            for tracked in (new := record.leader.extras.pop(_BeingReported, ())):
                tracked.is_in_status = True
            if new:
                self._controller.enqueue_all(source)

    def note_removal(self, record: Record) -> None:
        self._grants.note_removal(record)
        self._self_renewal.note_removal(record)
        if source := self._controller.source(record.key):
            _forget_accounts(source)

    def bytes_kept(self, kubeconfig: Kubeconfig) -> int:
        return len(kubeconfig.raw) if self._settings.makes_accounts or self._settings.self_renewal else 0

    async def admit(self, review: Review) -> Admission | None:
        return await self._swapper.swap(review)

    async def run(self) -> None:
        await asyncio.gather(self._controller.run(), self._grants.run(), self._swapper.run())

    def refresh(self) -> Mapping[str, int]:
        self._grants.refresh()
        return {}

    def gauges(self) -> Mapping[str, Mapping[Any, float]]:
        return {"queue_depth": {(): len(self._controller)}}

    @classmethod
    async def revert_blockers(cls, reversal: Reversal) -> list[Blocker]:
        return await grant_blockers(reversal)

    @classmethod
    async def withdraw(cls, reversal: Reversal) -> None:
        await AccountsRevert(reversal).run()

    def _source_of(self, snapshot: Snapshot) -> AccountSource | None:
        """Returns the Secret's source, which starts from its status. Most Secrets need none."""
        extras, subject, previous = snapshot.leader.extras, snapshot.subject, snapshot.assessment.previous
        if source := extras.of(AccountSource):
            return source
        is_involved = subject.holds_issued_token or records.has_accounts(previous)
        is_involved |= self_renewal.is_involved(subject, previous) or bool(
            self._grants.selected(snapshot.key)
        )
        if not (is_involved or (subject.cluster and self._settings.makes_accounts)):
            return None
        holder = records.holder_of(self.context.election.lease_uid)
        source = extras[AccountSource] = records.recalled(
            snapshot.key, self.context.settings.stamp, holder, previous
        )
        requests.recall(source, previous, Now.read())
        return source

    def _retired(self, snapshot: Snapshot, source: AccountSource) -> StatusPart:
        standings = [
            *map(retirement.standing_of, source.accounts.values()),
            *self._self_renewal.standings(snapshot.record),
        ]
        previous, stored = snapshot.assessment.previous, self.context.store.records

        def readers_of(key: str) -> str:
            return retirement.readers_of(stored[key].subject if key in stored else None)

        return retirement.report(standings, (previous and previous.tokens_in_use) or [], readers_of)

    def _follow_leftovers(self, snapshot: Snapshot, source: AccountSource) -> None:
        """Decides whether the report must outlive the Secret's label, or the Secret."""
        record, drain, now = snapshot.record, self._settings.issued_token_drain, Now.read()
        is_missing = snapshot.subject.secret is None
        accounts = list(source.accounts.values()) if source.cluster_name else []
        if source.may_return(drain, now):
            snapshot.requeue.after(source.vanished_at + drain - now.monotonic)
            snapshot.is_status_postponed |= (
                is_missing and record.has_leftovers and not snapshot.subject.cluster
            )
        elif is_missing:
            accounts = [one for one in accounts if not _is_given_up(one, record)]
        of_self_renewal = self._self_renewal.has_leftovers(record) or (
            record.has_leftovers and source.may_return(drain, now)
        )
        if record.has_leftovers != (has_leftovers := bool(accounts or of_self_renewal)):
            record.has_leftovers = has_leftovers
            snapshot.is_status_postponed |= not record.is_in_scope(self.context.settings.discover)
            snapshot.requeue.after(0)

    def _follow_secret(self, snapshot: Snapshot, source: AccountSource) -> None:
        """Takes in the Secret and its Cluster, and wakes the accounts that a change may let go on."""
        subject, now, before = snapshot.subject, Now.read(), source.circumstances
        has_new_login = source.follow(subject, snapshot.kubeconfig, now)
        self._grants.follow_name(source)
        findings = snapshot.assessment.findings
        source.is_ready = bool(subject.credential) and not any(
            one.severity is Severity.ERROR for one in findings
        )
        after = source.circumstances
        # With issuing and grants off, only our own record may make us contact a server.
        has_record = source.held_elsewhere or any(one.tracked for one in source.accounts.values())
        may_survey = self._settings.makes_accounts or has_record
        if may_survey and after.cluster_identity != before.cluster_identity:
            source.survey_at = 0
        for attempts in (
            source.surveying,
            source.revocations.deleting,
            *(one for account in source.accounts.values() for one in account.attempts),
        ):
            if after != before or (has_new_login and attempts.needs_new_login):
                attempts.hurry()
        for account in source.accounts.values():
            if account.held and after.has_lost_connection and not before.has_lost_connection:
                account.held.check_at = 0
            if snapshot.record.report is None:  # deleting the report is how a user gives those up
                account.tracked = [
                    one for one in account.tracked if not (one.is_left_behind and account.removing.error)
                ]
        is_waiting = source.survey_at is not None or source.needs_provider_token
        if after != before or (has_new_login and is_waiting):
            self._controller.enqueue_all(source)


def _has_left(source: AccountSource) -> bool:
    """Returns whether a Cluster is gone with its Secret, as after `clusterctl move`.

    Its report lives on while a reader names the Secret, but the accounts are no longer ours to delete.
    """
    is_gone = source.subject is not None and not (source.may_sign_in or source.subject.secret)
    return is_gone and not source.revocations.are_pending


def _forget_accounts(source: AccountSource) -> None:
    for one in records.reported(source):
        log.warning(
            "%s is gone with its accounts' record. If the cluster at %s lives on and was not moved, run "
            "there: %s",
            source.key,
            one.server,
            clean_up.of_account(one.name),
        )
    source.accounts.clear()
    # With the old login, a Cluster that is moved back would be searched before its Secret has arrived.
    source.held_elsewhere, source.provider = [], None


def _is_given_up(account: Account, record: Record) -> bool:
    """Returns whether to forget an account that cannot be deleted, and whose source Secret is gone.

    A cluster that keeps giving no answer has most likely gone with its Secret. But a token that never
    expires stays on record until a user deletes the report.
    """
    error, is_lasting = account.removing.error, any(one.has_token_secrets for one in account.tracked)
    if error is None:
        return False
    return record.report is None or not (
        error.status or is_lasting or account.removing.failures < _MOST_TRIES
    )


def _merged(parts: list[StatusPart]) -> StatusPart:
    return StatusPart(
        {type_: verdict for part in parts for type_, verdict in part.conditions.items()},
        {name: value for part in parts for name, value in part.fields.items()},
    )


REMEDY = Accounts
