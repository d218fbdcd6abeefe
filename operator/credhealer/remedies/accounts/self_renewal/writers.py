"""Tells who else writes a labelled Secret, so that we never fight over it."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation
from credhealer.core.api.text import printable
from credhealer.core.api.times import rfc3339, seconds
from credhealer.core.facts import Subject
from credhealer.core.models import Overwrites
from credhealer.core.producers import secrets_producer
from credhealer.core.sources import crossplane, kamaji

# One overwrite may be a person, or a restore. A second within this many seconds is a habit.
_MOST_OVERWRITES, _WINDOW = 2, 7 * 86400
_FLUX, _FLUX_POLICY = "kustomize-controller", "kustomize.toolkit.fluxcd.io/ssa"
_REWRITTEN = (crossplane.SOURCE.name, kamaji.SOURCE.name)


def known_rewriter(secret: Manifest, subject: Subject) -> str | None:
    """Returns the controller that is sure to undo our write, if there is one."""
    assert subject.secret
    if secrets_producer(subject).watches_its_secret or subject.source_name in _REWRITTEN:
        return subject.secret.owner or subject.source_name
    is_left_alone = (annotation(secret, _FLUX_POLICY) or "").lower() in ("ifnotpresent", "ignore")
    is_applied = any(one.get("manager") == _FLUX for one in secret["metadata"].get("managedFields") or ())
    return f"Flux's {_FLUX}" if is_applied and not is_left_alone else None


def counted(
    before: Overwrites | None, secret: Manifest, key: str, subject: Subject, now: float
) -> Overwrites:
    """Returns the count with one more overwrite, which is of that key."""
    is_recent = before and now - (seconds(before.last_time) or 0) < _WINDOW
    count = before.count + 1 if before and (is_recent or has_stopped(before)) else 1
    return Overwrites(count=count, writer=_writer(secret, key, subject), last_time=rfc3339(now))


def has_stopped(overwrites: Overwrites | None) -> bool:
    return overwrites is not None and overwrites.count >= _MOST_OVERWRITES


def _writer(secret: Manifest, key: str, subject: Subject) -> str:
    def rank(entry: Manifest) -> tuple[bool, str]:
        fields = entry.get("fieldsV1") or {}
        return any(f"f:{key}" in fields.get(part, ()) for part in ("f:data", "f:stringData")), entry.get(
            "time", ""
        )

    entries = (
        one
        for one in secret["metadata"].get("managedFields") or ()
        if one.get("manager") != names.FIELD_MANAGER
    )
    last: Manifest = max(entries, key=rank, default={})
    manager, owner = (
        printable(last.get("manager") or "an unnamed writer"),
        subject.secret and subject.secret.owner,
    )
    return f"{manager} (the Secret's owner is {owner})" if owner else manager
