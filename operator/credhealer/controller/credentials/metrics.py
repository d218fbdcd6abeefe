"""The series of each credential.

A fleet has a hundred thousand of them. prometheus-client would build them all in one piece and hold
up every rotation meanwhile, so these are written as text, a few at a time.
"""

import sys
from collections.abc import Callable, Iterable, Iterator

from credhealer.controller.entry import Entry, Readings
from credhealer.core.facts import ChangeType, Subject, Validity
from credhealer.core.health.freshness import lifetime, renewal_due
from credhealer.core.health.history import History
from credhealer.core.models import Status, cluster_name

# About a tenth of a millisecond's work.
_ENTRIES_AT_ONCE = 50
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

# Each series is what follows the credential's own labels.
Series = Callable[[Entry, Readings], Iterable[str]]


def readings(subject: Subject, history: History, status: Status) -> Readings:
    credential = subject.inspection.credential if subject.inspection else None
    owner = (subject.secret and subject.secret.owner) or (subject.cluster and subject.cluster.control_plane)
    # Kubernetes allows nothing in these names that would need an escape.
    cluster = cluster_name(subject) or ""
    return Readings(
        labels=f'{{cluster_namespace="{subject.namespace}",cluster_name="{cluster}",secret="{subject.name}"',
        auth_type=status.auth_type,
        owner_kind=sys.intern((owner or "").partition("/")[0].translate(_ESCAPES)),
        lifetime=lifetime(subject, history),
        ca_validity=credential.ca_validity if credential else Validity(),
        renewal_due=renewal_due(subject, history),
        conditions=tuple(
            sys.intern(
                f',type="{one.type}",status="{one.status}",reason="{one.reason.translate(_ESCAPES)}"}} 1'
            )
            for one in status.conditions
        ),
        token_rotations=history.rotations,
    )


def _timestamp(pick: Callable[[Readings], float | None]) -> Series:
    return lambda _, read: () if (moment := pick(read)) is None else (f"}} {int(moment)}",)


def _info(_: Entry, read: Readings) -> Iterable[str]:
    return (f',auth_type="{read.auth_type or ""}",owner_kind="{read.owner_kind}"}} 1',)


def _changes(entry: Entry, read: Readings) -> Iterable[str]:
    counts = {ChangeType.TOKEN_ONLY: read.token_rotations, **(entry.other_changes or {})}
    return (f',type="{change}"}} {count}' for change, count in counts.items())


_FAMILIES: tuple[tuple[str, str, Series], ...] = (
    ("info", "The credential's type, and the kind of its Secret's owner.", _info),
    ("expiry_timestamp_seconds", "When the credential ends.", _timestamp(lambda read: read.lifetime.end)),
    ("issued_timestamp_seconds", "When it was issued.", _timestamp(lambda read: read.lifetime.start)),
    ("renewal_due_timestamp_seconds", "When Fresh turns False.", _timestamp(lambda read: read.renewal_due)),
    ("ca_expiry_timestamp_seconds", "When its CA ends.", _timestamp(lambda read: read.ca_validity.end)),
    ("ca_issued_timestamp_seconds", "When its CA began.", _timestamp(lambda read: read.ca_validity.start)),
    ("condition", "The present status and reason of each condition.", lambda _, read: read.conditions),
    ("changes_total", "Changes in the kubeconfig's meaning.", _changes),
)


def credential_series(entries: list[Entry]) -> Iterator[str]:
    """Prometheus's text format, in pieces."""
    for suffix, description, series in _FAMILIES:
        name, kind = f"credhealer_credential_{suffix}", "counter" if suffix.endswith("_total") else "gauge"
        yield f"# HELP {name} {description}\n# TYPE {name} {kind}\n"
        for start in range(0, len(entries), _ENTRIES_AT_ONCE):
            yield "".join(
                [
                    f"{name}{read.labels}{rest}\n"
                    for entry in entries[start : start + _ENTRIES_AT_ONCE]
                    if (read := entry.readings)
                    for rest in series(entry, read)
                ]
            )
