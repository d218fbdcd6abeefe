"""The Prometheus series of each credential.

A fleet has a hundred thousand of them. prometheus-client would build them all in one piece and hold
up every rotation meanwhile, so these are written as text, a few at a time.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from credhealer.controller.record import LeaderState
from credhealer.controller.snapshot import Snapshot
from credhealer.controller.store import Store
from credhealer.core.api.metrics import OF_CREDENTIALS, type_of
from credhealer.core.api.times import seconds
from credhealer.core.facts import ChangeType, Validity
from credhealer.core.health.events import change_needing_reconnect
from credhealer.core.health.freshness import lifetime, renewal_due
from credhealer.core.health.grants import grant_state
from credhealer.core.health.healing import healing_of
from credhealer.core.models import Status
from credhealer.core.names import series_label

# About a tenth of a millisecond's work.
_CREDENTIALS_AT_ONCE = 50
_OF_SEVERAL_SERIES = {"condition": "conditions", "grant": "grants", "replaced_token_in_use": "tokens_in_use"}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class _Readings(NamedTuple):
    """One credential's values at its last pass. A text is the end of a line: further labels, and the
    value."""

    labels: str
    info: str
    discovered: str | None
    expiry_timestamp_seconds: float | None
    issued_timestamp_seconds: float | None
    renewal_due_timestamp_seconds: float | None
    token_renewal_timestamp_seconds: float | None
    ca_expiry_timestamp_seconds: float | None
    ca_issued_timestamp_seconds: float | None
    conditions: tuple[str, ...]
    rotations: int
    expiries_survived_total: int | None
    connected: bool | None
    healing: str | None
    grants: tuple[str, ...]
    tokens_in_use: tuple[str, ...]


def _ending(value: int = 1, **labels: str) -> str:
    return "".join(f',{name}="{text.translate(_ESCAPES)}"' for name, text in labels.items()) + f"}} {value}"


def record(snapshot: Snapshot, status: Status) -> None:
    subject, history = snapshot.subject, snapshot.history
    life, owner_kind = lifetime(subject, history), (subject.producer or "").partition("/")[0]
    if subject.credential and subject.holds_issued_token:
        life = subject.credential.validity
    renewal_times = [one.renewal_time for one in status.renewals or ()]
    renewal_times += [status.issued_token.renewal_time] if status.issued_token else []
    renewal = min(filter(None, map(seconds, renewal_times)), default=None)
    ca = subject.credential.ca_validity if subject.credential else Validity()
    # Kubernetes allows nothing in these names and labels that would need an escape.
    cluster, labels = subject.cluster_name or "", subject.cluster.labels if subject.cluster else ()
    # Beside another namespace, the name would mean a Cluster that this Secret is not for.
    if status.granted_by and status.granted_by.cluster_namespace == subject.namespace:
        cluster = cluster or status.granted_by.cluster_name
    is_discovered = not (
        subject.cluster or (subject.secret and (subject.secret.selector or subject.secret.renews))
    )
    snapshot.leader.extras[_Readings] = _Readings(
        f'{{cluster_namespace="{subject.namespace}",cluster_name="{cluster}",secret="{subject.name}"'
        + "".join(f',{series_label(key)}="{value}"' for key, value in labels),
        sys.intern(_ending(auth_type=status.auth_type or "", owner_kind=owner_kind)),
        sys.intern(_ending(source=status.source or "")) if is_discovered else None,
        *(life.end, life.start, renewal_due(subject, history), renewal, ca.end, ca.start),
        tuple(sys.intern(_ending(type=c.type, status=c.status, reason=c.reason)) for c in status.conditions),
        history.rotations,
        status.expiries_survived,
        connected.verdict.status if (connected := status.condition("Connected")) else None,
        _healing(status),
        tuple(
            sys.intern(_ending(grant=one.name, state=grant_state(one), reason=one.reason))
            for one in status.grants or ()
        ),
        tuple({_ending(read_secret=one.secret, readers=one.readers) for one in status.tokens_in_use or ()}),
    )


def _healing(status: Status) -> str | None:
    if not (healing := healing_of(status)):
        return None
    return sys.intern(_ending(state=healing.state, remedy=healing.remedy or "", reason=healing.reason))


def count_change(snapshot: Snapshot, status: Status) -> None:
    if change := change_needing_reconnect(snapshot.assessment.previous, status):
        snapshot.leader.changes = (snapshot.leader.changes or Counter()) + Counter([change])


def forget(snapshot: Snapshot) -> None:
    snapshot.leader.extras.pop(_Readings, None)


def series(store: Store) -> Iterator[str]:
    """Yields Prometheus's text format, in pieces."""
    leaders = [record.leader for record in store.records.values() if record.leader]
    for family, (_, description) in OF_CREDENTIALS.items():
        name = f"credhealer_credential_{family}"
        yield f"# HELP {name} {description}\n# TYPE {name} {type_of(name)}\n"
        for start in range(0, len(leaders), _CREDENTIALS_AT_ONCE):
            yield "".join(
                f"{name}{read.labels}{ending}\n"
                for leader in leaders[start : start + _CREDENTIALS_AT_ONCE]
                if (read := leader.extras.of(_Readings))
                for ending in _endings(family, leader, read)
            )


def _endings(family: str, leader: LeaderState, read: _Readings) -> tuple[str, ...]:
    if family.endswith(("_seconds", "survived_total", "connected")):
        return () if (number := getattr(read, family)) is None else (f"}} {int(number)}",)
    if family == "changes_total":
        counts = {ChangeType.TOKEN_ONLY: read.rotations, **(leader.changes or {})}
        return tuple(f',type="{change}"}} {count}' for change, count in counts.items())
    if family in _OF_SEVERAL_SERIES:
        endings: tuple[str, ...] = getattr(read, _OF_SEVERAL_SERIES[family])
        return endings
    return tuple(filter(None, [getattr(read, family)]))
