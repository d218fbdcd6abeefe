"""Follows the mirrors that exist. What is known of each is kept in `owned` on the record of its source."""

from dataclasses import dataclass
from typing import NamedTuple

from credhealer.controller.context import Context
from credhealer.controller.record import Record
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.readers import READERS
from credhealer.core.subjects.mirror import is_our_mirror
from credhealer.kube.resources import SECRETS, Manifest, is_older
from credhealer.kube.watch import WatchEvent, object_unless_deleted
from credhealer.remedies.mirror import content as mirror

WAKE_LABELS = (names.MIRROR_WAKING_LABEL, *(reader.wake_label[0] for reader in READERS if reader.wake_label))


class StoredMirror(NamedTuple):
    resource_version: str
    digest: bytes
    keys: tuple[str, ...]
    immutable: bool
    is_waking: bool  # it has the labels that make its readers try again, and we put them there
    has_users_label: bool  # it has such a label that a user put there, which is not ours to take off
    token_end: float | None
    inherited_from: str | None  # its source's UID, if an earlier release made it unasked


@dataclass(slots=True)
class MirrorProgress:
    """What the leader last wrote to the mirror, and from what."""

    inputs: tuple[str, bool, tuple[str, ...]] = ("", False, ())  # the source's version, waking, further keys
    digest: bytes = b""
    bucket_full_at: float = (
        0  # of the rate limit on undoing others' edits; a change in the source never waits
    )
    inherited_from: str | None = None  # of a mirror that has left the watch


def is_up_to_date(record: Record) -> bool:
    stored, progress = (
        record.owned.of(StoredMirror),
        record.leader and record.leader.extras.of(MirrorProgress),
    )
    return bool(stored and progress and stored.digest == progress.digest)


def remember(context: Context, key: str, manifest: Manifest, is_latest: bool = False) -> None:
    """Takes in the mirror of the Secret with that key. An older version is ignored unless it `is_latest`."""
    if not (record := context.store.ensure(key)):
        return
    before = record.owned.of(StoredMirror)
    if before and not is_latest and is_older(manifest, before.resource_version):
        return
    record.owned[StoredMirror] = StoredMirror(
        manifest["metadata"]["resourceVersion"],
        mirror.content_digest(manifest),
        tuple(manifest.get("data") or ()),
        bool(manifest.get("immutable")),
        mirror.is_waking(manifest),
        mirror.has_users_label(manifest, WAKE_LABELS),
        mirror.token_end(manifest),
        None if mirror.is_made_on_request(manifest) else mirror.source_uid(manifest),
    )
    if record.leader and (progress := record.leader.extras.of(MirrorProgress)):
        progress.inherited_from = None
    context.watches.get(SECRETS, record.subject.namespace, names.MIRROR_SELECTOR).track_for_deletion(
        key_of(manifest)
    )


def forget(record: Record) -> None:
    stored: StoredMirror | None = record.owned.pop(StoredMirror, None)
    if stored and stored.inherited_from is not None and record.leader:
        record.leader.extras.ensure(MirrorProgress).inherited_from = stored.inherited_from


async def on_mirror(event: WatchEvent, context: Context) -> None:
    key, suffix, rest = key_of(event["object"]).rpartition(names.MIRROR_SUFFIX)
    if (secret := object_unless_deleted(event)) and is_our_mirror(secret):
        remember(context, key, secret, is_latest=event["type"] is None)
    elif suffix and not rest and key in context.store.records:
        forget(context.store.records[key])
    else:
        return
    if (record := context.store.records.get(key)) and not is_up_to_date(record):
        context.store.enqueue(key)
