"""Decides on one write of a Secret, by the operator's rules, from memory and without changing any of it."""

import base64
import time
from collections.abc import Callable

from credhealer.controller.credentials.services import Services
from credhealer.controller.settings import Settings
from credhealer.controller.state.step import NamespaceState
from credhealer.controller.watches import Watches
from credhealer.core import names
from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject
from credhealer.core.health import verdict
from credhealer.core.health.link_rules import Action, Admission, needed_write
from credhealer.core.kubeconfig import parse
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
    def __init__(
        self,
        settings: Settings,
        services: Services,
        watches: Watches,
        state_of: Callable[[str], NamespaceState],
    ) -> None:
        self.prober, self._stamp = settings.prober, settings.stamp
        self._services, self._watches, self._state_of = services, watches, state_of
        self._start_of_a_link = f"{settings.token_dir}/credhealer-".encode()

    def count(self, result: str) -> None:
        self._services.admissions.results[result] += 1

    def has_link(self, kubeconfig: bytes) -> bool:
        return self._start_of_a_link in kubeconfig

    def can_judge(self, secret: Manifest) -> bool:
        """Whether this replica sees enough, and the Secret is this install's."""
        key = key_of(secret)
        cached, claim = self._services.cache.credentials.get(key), self._services.reporter.claim(key)
        return bool(
            cached
            and (claim is None or claim.install in (None, self._stamp))
            and self._state_of(cached.subject.namespace).is_settled
            and self._watches.sees(cached.subject.namespace)
        )

    def edit(self, old: Manifest, new: Manifest, writer: str) -> bytes | None:
        """The kubeconfig to store in place of the one that was sent, if any.

        A link is carried over, or made when the operator asks. So one that the operator took out stays out.
        """
        if writer == names.UNLINK_MANAGER:
            return unlink(parse(_content(new)))
        key, services = key_of(old), self._services
        phase, had_link = services.admissions.loop_phase(key), self.has_link(_content(old))
        is_wanted = writer == names.LINK_MANAGER or had_link
        if writer == names.FIELD_MANAGER or not (is_wanted or services.admissions.awaits_next_token(key)):
            return None
        secret = {**new, "metadata": {**new["metadata"], "uid": old["metadata"]["uid"]}}
        known = services.cache.credentials[key].subject
        inspection, kubeconfig = inspect_secret(secret, cluster_api.SOURCE, known.uses)
        subject = known._replace(secret=secret_facts(secret, cluster_api.SOURCE), inspection=inspection)
        # In a test for a loop we left the link out ourselves, and a new token shows that it is none.
        if not is_wanted and _token_digest(subject) == _token_digest(known):
            return None
        if services.admissions.of(key, subject) in (Admission.OUT_OF_SCOPE, Admission.PAUSED):
            return None
        previous, past = services.reporter.previous(key), services.histories.get(key)
        # That this was called shows that the webhook works.
        context = services.linker.context(self._state_of(subject.namespace), Admission.WORKING)
        plan = verdict.plan(subject, verdict.assess(subject, time.time(), previous, past), context)
        action = needed_write(subject, plan)
        if not (kubeconfig and plan.path):
            return None
        if action is Action.UNLINK and plan.verdict.reason == Reason.TOO_LARGE:
            return unlink(kubeconfig)  # its producer has kept the link, which could now cost it this write
        is_tested = phase is Phase.DUE and had_link and not self.has_link(kubeconfig.raw)
        return link(kubeconfig, plan.path) if action is Action.LINK and not is_tested else None
