"""Works out from the agents' reports whether consumers reread a token file, and how many expiries they
survive."""

from typing import NamedTuple

from credhealer.controller.snapshot import Snapshot
from credhealer.remedies.token_file.consumers.expected import ExpectedConsumers
from credhealer.remedies.token_file.link.history import LinkHistory
from credhealer.remedies.token_file.usage import survival
from credhealer.remedies.token_file.usage.read_reports import ReadReports
from credhealer.remedies.token_file.usage.rules import Usage, usage


class _Comparison(NamedTuple):
    """The client without a token file that consumers are compared with, to count the reconnects avoided."""

    setting: int  # a hash of the file and its readers. When that changes, the client too would reconnect
    client: survival.UnhealedClient


def observe_usage(
    reports: ReadReports, consumers: ExpectedConsumers, snapshot: Snapshot, is_intermittent: bool
) -> Usage:
    """Returns what `InUse` should say, and adds survived expiries to the history."""
    credential, leader = snapshot.subject.credential, snapshot.leader
    _, _, previous, now = snapshot.assessment
    before, reads = leader.extras.pop(_Comparison, None), {}
    if credential and credential.token_file_name:
        reads = reports.of(credential.token_file_name, consumers.leases)
        last_read, history = reports.last_read(reads), leader.extras.ensure(LinkHistory)
        setting = hash(
            (credential.token_file_name, *(one for one in consumers.named if reads.keys() & one.leases))
        )
        client = before.client if before and before.setting == setting else None
        client, has_survived = survival.follow(client, credential.validity.end, now, last_read)
        if client:
            leader.extras[_Comparison] = _Comparison(setting, client)
        if has_survived:
            leader.extras[LinkHistory] = history._replace(expiries_survived=history.expiries_survived + 1)
    return usage(snapshot.subject, consumers, reads, previous, now, is_intermittent)
