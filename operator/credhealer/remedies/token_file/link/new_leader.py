"""Notices a Cluster API that refuses links from the moment that it starts.

A manager that has never connected leaves each Cluster's RemoteConnectionProbe as it finds it, for between two
and ten minutes. Its sidecar tells us sooner: a manager that accepts a link opens the token file at its first
attempt to connect, whether or not the cluster answers.
"""

import time
from dataclasses import dataclass

from credhealer.controller.snapshot import Snapshot
from credhealer.remedies.token_file.sidecars.coverages import NamespaceCoverage
from credhealer.remedies.token_file.usage.read_reports import ReadReports

# Seconds that a new leader gets to open a token file. Its fourth attempt to connect comes after 90.
_PATIENCE = 70.0


@dataclass(slots=True)
class _Linked:
    """Kept for as long as the Secret has its link without a break."""

    leader: str  # the last leader that may have connected before the link, or that has been judged
    image: str  # which that leader ran
    has_read: bool = False
    successor: str = ""
    silent_since: float = 0  # on the monotonic clock


def is_refused_by_new_leader(
    reports: ReadReports, served: NamespaceCoverage, snapshot: Snapshot, is_linked: bool
) -> bool:
    """Returns whether Cluster API got a new leader while the Secret was linked, which reads no token file."""
    cluster, extras = snapshot.subject.cluster, snapshot.leader.extras
    cores = [one for one in served.consumers.named if one.is_core]
    if not (is_linked and cores and cluster and cluster.provisioned and not cluster.is_assumed):
        extras.pop(_Linked, None)
        return False
    leader, now = " ".join(one.leader for one in cores), time.monotonic()
    image = served.coverage.managers.core_image
    has_read = any(reports.has_any(lease) for one in cores for lease in one.leases)
    linked = extras.of(_Linked) or extras.setdefault(_Linked, _Linked(leader, image))
    # An image that has read token files before accepts them, however slow this start of it is.
    if leader == linked.leader or (linked.has_read and image == linked.image):
        linked.leader, linked.has_read = leader, linked.has_read or has_read
        return False
    if not all(one.leader and one.is_running and not one.why_unobserved for one in cores):
        linked.successor = ""
        return False
    if leader != linked.successor:
        linked.successor, linked.silent_since = leader, now
    if (wait := linked.silent_since + _PATIENCE - now) > 0:
        snapshot.requeue.after(wait)
        return False
    extras[_Linked] = _Linked(leader, image, has_read)
    return not has_read
