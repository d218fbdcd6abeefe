"""`InUse`: whether consumers are seen to reread a credential's token file."""

from collections.abc import Mapping
from typing import NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.facts import CredentialFacts, Subject
from credhealer.core.health.history import recall
from credhealer.core.link import is_our_link
from credhealer.core.models import ReportedReader, Status, Verdict
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.expected import NOBODY, ExpectedConsumer, ExpectedConsumers
from credhealer.remedies.token_file.usage.reads import FileReads

_LINK = "Link"
# Seconds from a token's expiry until a first read is reported. They cover the API server's authentication
# cache, Cluster API's health probe and a Lease renewal.
_TIME_TO_RECONNECT = 45
_HEALED = "Its consumers reread the token file."
_HEALED_FOR_NOW = (
    "The tokenFile was removed, but running consumers reread the token file until they next reconnect."
)

Sightings = Mapping[str, FileReads]  # of one file, by the Lease of the agent that saw it


class Usage(NamedTuple):
    verdict: Verdict | None = None
    consumers: tuple[ReportedReader, ...] = ()
    reconnect_due: float | None = None  # when the last token ends that an unhealed connection may hold

    @property
    def reason(self) -> str | None:
        return self.verdict.reason if self.verdict else None

    def next_change(self, now: float) -> float | None:
        """Returns the next time at which the condition changes by time passing alone, or None."""
        moments = (self.reconnect_due, self.reconnect_due + _TIME_TO_RECONNECT) if self.reconnect_due else ()
        return next((moment for moment in moments if moment > now), None)


def usage(
    subject: Subject,
    wanted: ExpectedConsumers,
    reads: Sightings,
    previous: Status | None,
    now: float,
    is_intermittent: bool = False,
) -> Usage:
    """Returns the `InUse` condition and each consumer's state, or an empty Usage if neither applies.

    With `is_intermittent` the link counts as present, so that the condition does not flap with it.
    """
    credential = subject.credential
    if not (credential and credential.token_file_name) or (
        subject.secret and not subject.secret.source.allows_links
    ):
        return Usage()
    found = _usage_of_link(subject, credential, wanted, reads, previous, now, is_intermittent)
    providers = wanted.unwired if subject.cluster else ()
    unwired = (_reader(one.consumer, "Secret", Reason.NO_AGENT) for one in providers)
    return found._replace(consumers=(*found.consumers, *unwired)) if providers else found


def _usage_of_link(
    subject: Subject,
    credential: CredentialFacts,
    wanted: ExpectedConsumers,
    reads: Sightings,
    previous: Status | None,
    now: float,
    is_intermittent: bool,
) -> Usage:
    before, is_linked = (
        _previous_usage(credential, previous),
        is_intermittent or is_our_link(credential.token_file),
    )
    readers = _readers(wanted, reads, before)
    cluster = subject.cluster
    required = [
        expected for expected in wanted.named if cluster and expected.is_cluster_api and expected.is_running
    ]
    required += [
        ExpectedConsumer((), f"{one.consumer} has no agent: see Reloadable.")
        for one in wanted.unwired
        if cluster and one.is_core
    ]
    silent = [expected for expected in required if expected not in readers]
    if not (required or _is_read(wanted.leases, reads, before.reason)):
        silent = [wanted.others]

    had_a_consumer = before.reason != Reason.NOT_OBSERVED or any(
        one.state == Reason.NOT_OBSERVED for one in before.consumers
    )
    # An agent that has just gone is probably restarting. Only a first consumer is reported at once.
    may_wait = had_a_consumer or not any(expected.is_running for expected in silent)
    if not silent:
        found = Usage(Verdict(True, Reason.RELOADING, _HEALED if is_linked else _HEALED_FOR_NOW))
    elif wanted.is_settling and may_wait and before.verdict and (is_linked or before.verdict.status):
        return before
    elif not is_linked:
        was_read = before.reason in (Reason.RELOADING, Reason.NOT_OBSERVED)
        if not (was_read and all(expected.why_unobserved and expected.is_running for expected in silent)):
            return Usage()
        found = _not_observed(silent[0].why_unobserved)
    elif cluster and (cluster.deleting or not cluster.provisioned):
        found = _not_observed(NOBODY)
    elif watched := [expected for expected in silent if not expected.why_unobserved]:
        due = before.reconnect_due or _last_end(credential, previous)
        has_begun = all(reads.keys() & expected.leases for expected in watched)
        found = _unread(
            watched, due, now, has_begun and before.reason != Reason.NOT_RELOADING, is_intermittent
        )
    else:
        found = _not_observed(silent[0].why_unobserved)
    return found._replace(consumers=_listed(wanted, readers, silent, found))


def _previous_usage(credential: CredentialFacts, previous: Status | None) -> Usage:
    """Returns the Usage in the previous status.

    It is empty if that status was about another token file, as after the Secret was recreated.
    """
    condition, fingerprints = previous and previous.condition("InUse"), recall(previous).fingerprints
    if not (previous and condition and fingerprints):
        return Usage()
    if fingerprints._replace(token="") != credential.fingerprints._replace(token=""):
        return Usage()
    consumers = tuple(reader for reader in previous.readers or () if reader.via == _LINK)
    is_reloading = condition.reason == Reason.PARTLY_RELOADING  # which is worked out anew from Reloading
    verdict = Verdict(True, Reason.RELOADING, _HEALED) if is_reloading else condition.verdict
    return Usage(verdict, consumers, seconds(previous.reconnect_due_time))


def _readers(wanted: ExpectedConsumers, reads: Sightings, before: Usage) -> list[ExpectedConsumer]:
    states = {
        str(Consumer(one.namespace or "", one.name, kind=one.kind)): one.state for one in before.consumers
    }
    return [
        expected
        for expected in wanted.named
        if _is_read(expected.leases, reads, states.get(str(expected.consumer)))
    ]


def _is_read(leases: tuple[str, ...], reads: Sightings, state_before: str | None) -> bool:
    """Returns whether any of these agents sees the token file being reread.

    One replica is enough, since the others are on standby. For a consumer that was already reloading, a
    single read is enough, so that it keeps its state across a restart.
    """
    seen = [reads[lease] for lease in leases if lease in reads]
    return any(one.is_steady or state_before == Reason.RELOADING for one in seen)


def _last_end(credential: CredentialFacts, previous: Status | None) -> float | None:
    end = credential.validity.end
    return end and max(end, seconds(previous and previous.expiration_time) or 0)


def _not_observed(cause: str) -> Usage:
    return Usage(Verdict(None, Reason.NOT_OBSERVED, cause))


def _unread(
    unread_by: list[ExpectedConsumer], due: float | None, now: float, has_begun: bool, is_intermittent: bool
) -> Usage:
    who = " and ".join(str(expected.consumer) for expected in unread_by if expected.consumer)
    unread = f"The token file is not being reread{who and f' by {who}'}"
    is_awaited = due is None or has_begun or now < due + _TIME_TO_RECONNECT
    if is_intermittent:
        message = (
            f"{unread}{' yet' * is_awaited}. A consumer that connects while the link is out reconnects when "
            "its token ends, and is healed only if the link is there then: see Reloadable."
        )
    elif due is None or now < due:
        when = f"by {rfc3339(due)}" if due else "when its token ends"
        message = f"{unread} yet. A consumer that was already connected reconnects one last time, {when}."
    elif is_awaited:
        message = f"{unread} yet. The last reconnect was due by {rfc3339(due)}, and should show shortly."
    else:
        message = (
            f"{unread}, though any connection from before the link ended by {rfc3339(due)}. Each expiry "
            "costs a reconnect. See that the consumer is running, mounts the token folder and honours "
            "tokenFile."
        )
    if is_awaited:
        return Usage(Verdict(None, Reason.AWAITING_RECONNECT, message), (), due)
    return Usage(Verdict(False, Reason.NOT_RELOADING, message), (), due)


def _listed(
    wanted: ExpectedConsumers, readers: list[ExpectedConsumer], silent: list[ExpectedConsumer], found: Usage
) -> tuple[ReportedReader, ...]:
    def state(expected: ExpectedConsumer) -> str:
        if expected in readers:
            return Reason.RELOADING
        if not expected.is_running:
            return "NotRunning"
        if expected.why_unobserved:
            return Reason.NOT_OBSERVED
        is_awaited = expected in silent or (wanted.others in silent and not expected.is_cluster_api)
        return found.reason if is_awaited and found.reason else "NotReading"

    return tuple(
        _reader(expected.consumer, _LINK, state(expected)) for expected in wanted.named if expected.consumer
    )


def _reader(one: Consumer, via: str, state: str) -> ReportedReader:
    return ReportedReader(kind=one.kind, namespace=one.namespace, name=one.name, via=via, state=state)
