"""Decides what the webhook changes in one write of a Secret. It makes no request."""

import base64
import time

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.controller.remedies.token_file.remedy import link_context
from credhealer.controller.webhook.swapper import Swapper
from credhealer.core import names
from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.facts import Subject
from credhealer.core.health import verdict
from credhealer.core.health.link_rules import Action, Cause, WebhookState, needed_write
from credhealer.core.health.token_file_status import decide
from credhealer.core.kubeconfig import Kubeconfig, parse
from credhealer.core.link import link, unlink
from credhealer.core.sources import cluster_api
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.core.writes.loops import Phase


def _content(secret: Manifest) -> bytes:
    return base64.b64decode((secret.get("data") or {}).get(names.CLUSTER_SECRET_KEY) or "")


def _token_digest(subject: Subject) -> str | None:
    return subject.credential.fingerprints.token if subject.credential else None


class Admitter:
    def __init__(self, context: Context, swapper: Swapper) -> None:
        self._context, self._settings, self._swapper = context, context.settings, swapper
        self._start_of_a_link = f"{context.settings.token_dir}/credhealer-".encode()

    def has_link(self, kubeconfig: bytes) -> bool:
        return self._start_of_a_link in kubeconfig

    def can_judge(self, secret: Manifest) -> bool:
        """Returns whether this replica's watches are up to date, and the Secret is this install's."""
        record = self._context.store.records.get(key_of(secret))
        return bool(
            record
            and (record.report is None or record.report.install in (None, self._settings.stamp))
            and self._context.namespaces.of(record.subject.namespace).has_synced
            and self._context.watches.are_healthy_for(record.subject.namespace)
        )

    def edit(self, old: Manifest, new: Manifest, writer: str, dryrun: bool) -> bytes | None:
        """Returns the kubeconfig to store in place of the one that was sent, or None to leave it.

        A link is carried over, or made when the operator asks. So one that the operator took out stays out.
        """
        if writer == names.UNLINK_MANAGER:
            return unlink(parse(_content(new)))
        record = self._context.store.records[key_of(old)]
        had_link = self.has_link(_content(old))
        is_wanted = writer == names.LINK_MANAGER or had_link
        may_link = is_wanted or (record.loop and record.loop.awaits_next_token(time.monotonic()))
        if writer == names.FIELD_MANAGER or not (may_link or self._settings.issue_tokens):
            return None
        secret = {**new, "metadata": {**new["metadata"], "uid": old["metadata"]["uid"]}}
        inspection, kubeconfig = inspect_secret(secret, cluster_api.SOURCE, record.subject.uses)
        subject = record.subject._replace(
            secret=secret_facts(secret, cluster_api.SOURCE), inspection=inspection
        )
        if not (kubeconfig and cluster_api.SOURCE.marks(secret)) or record.loop_phase is Phase.PAUSED:
            return None
        swapped = (
            self._swapper.swap(record, old, subject, kubeconfig, dryrun)
            if self._settings.issue_tokens
            else None
        )
        # In a test for a loop we left the link out ourselves, and a new token shows that it is none.
        if not (is_wanted or (may_link and _token_digest(subject) != _token_digest(record.subject))):
            return swapped
        return self._link(record, subject, parse(swapped) if swapped else kubeconfig, had_link) or swapped

    def _link(self, record: Record, subject: Subject, kubeconfig: Kubeconfig, had_link: bool) -> bytes | None:
        past = record.leader.history if record.leader else None
        assessment = verdict.assess(subject, time.time(), record.previous_status(), past)
        # That this was called shows that the webhook works.
        context = link_context(
            self._settings, self._context.namespaces.of(subject.namespace), WebhookState.WORKING
        )
        decision = decide(subject, assessment, context)
        action = needed_write(subject, decision)
        if not decision.path:
            return None
        if action is Action.UNLINK and decision.cause in (Cause.SECRET_TOO_LARGE, Cause.TOKEN_TOO_LONG):
            return unlink(kubeconfig)  # its producer has kept the link, which could now cost it this write
        is_tested = record.loop_phase is Phase.DUE and had_link and not self.has_link(kubeconfig.raw)
        return link(kubeconfig, decision.path) if action is Action.LINK and not is_tested else None
