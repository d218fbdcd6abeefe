"""Works out from the agents' reports whether consumers reread a token file, and how many expiries they
survive."""

from typing import NamedTuple

from credhealer.controller.snapshot import Snapshot
from credhealer.remedies.token_file.consumers.expected import ExpectedConsumers
from credhealer.remedies.token_file.usage import survival
from credhealer.remedies.token_file.usage.read_reports import ReadReports
from credhealer.remedies.token_file.usage.rules import Usage, usage


class _Comparison(NamedTuple):
    """The client without a token file that consumers are compared with, to count the reconnects avoided."""

    setting: int  # a hash of the file and its readers. When that changes, the client too would reconnect
    twin: survival.Twin


def observe_usage(
    reports: ReadReports, consumers: ExpectedConsumers, snapshot: Snapshot, is_intermittent: bool
) -> Usage:
    """Returns what `InUse` should say, and adds survived expiries to the history."""
    credential, leader = snapshot.subject.credential, snapshot.leader
    _, _, previous, now = snapshot.assessment
    before, reads = leader.extras.pop(_Comparison, None), {}
    if credential and credential.token_file_name:
        reads = reports.of(credential.token_file_name, consumers.leases)
        setting = hash(
            (credential.token_file_name, *(one for one in consumers.named if reads.keys() & one.leases))
        )
        twin = before.twin if before and before.setting == setting else None
        twin, has_survived = survival.follow(twin, credential.validity.end, now, reports.last_read(reads))
        if twin:
            leader.extras[_Comparison] = _Comparison(setting, twin)
        if has_survived:
            leader.history = snapshot.history.with_survived_expiry()
    return usage(snapshot.subject, consumers, reads, previous, now, is_intermittent)
