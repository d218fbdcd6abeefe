"""Decides which token files exist, and keeps the folder in step with that.

A Secret's token goes into its file unless the token is bad, a copy of the Secret would send it to another
server, or the Secret's namespace has outgrown its share of the room.
"""

import logging
import time
from dataclasses import dataclass

from credhealer.agent.clock import ServerClock
from credhealer.agent.folder import INODE_BYTES, Folder, cost_of
from credhealer.agent.reading import Reading, Treatment
from credhealer.agent.tombstones import EVERY_FILE, Tombstones
from credhealer.core.limits import LONGEST_TOKEN
from credhealer.remedies.token_file.usage import reads

log = logging.getLogger(__name__)

# How long an older token stays in its file after a bad one has come. Every running client has read it by
# then, and goes on using it once the file is gone.
KEEP_SECONDS = 120
# The records are in the watcher's memory, which is smaller than the room for files. So a record that is
# larger than usual is charged several times its extra bytes.
_USUAL_KEY_LENGTH, _COST_OF_A_CHARACTER, _COST_OF_A_COPY = 80, 12, 1536


@dataclass(eq=False, slots=True)
class Record:
    """What is remembered of one Secret. It holds no token."""

    table: dict[str, "Record"]  # of the watch that reported it
    key: str
    name: str
    borrowed: str
    destination: bytes
    digest: bytes
    # A record without a file is charged as one with the smallest, which bounds the number of records too.
    file_cost: int = cost_of(1)
    wants_file: bool = False  # whether the Secret's present token belongs in the folder
    end: float | None = None  # of the token in its file, by the API server's clock
    kept_until: float | None = None  # by the monotonic clock, while its file has an older token
    usable_from: float | None = None

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def cost(self) -> int:
        for_its_key = max(len(self.key) - _USUAL_KEY_LENGTH, 0) * _COST_OF_A_CHARACTER
        return self.file_cost + for_its_key + (_COST_OF_A_COPY if self.borrowed else 0)


class Share:
    """The records of one namespace, oldest first, and the bytes that they are charged."""

    def __init__(self) -> None:
        self.records: dict[Record, None] = {}
        self.used = 0


class Files:
    """Keeps the token files in step with the Secrets, within a memory budget. Not thread-safe.

    `capacity` is in bytes, and None means that there is no limit.
    """

    def __init__(self, folder: Folder, capacity: int | None, clock: ServerClock) -> None:
        self.folder = folder
        self.tombstones = Tombstones(folder.path)
        self.over_share: set[str] = set()  # namespaces of which some Secret has no record
        self.forgotten_copies: set[str] = set()  # namespaces in which such a Secret may be a copy
        self.refusals = 0
        self._capacity, self._clock = capacity, clock
        self._used = 0
        self._shares: dict[str, Share] = {}
        self._owners: dict[str, Record] = {}  # by the name of their file
        self._copies: dict[str, set[Record]] = {}  # by the name of the file that they borrow
        self._withheld: set[Record] = set()
        self._waiting: set[Record] = set()  # those with something to do at a later time

    def update(self, table: dict[str, Record], key: str, reading: Reading, verdict: Treatment) -> None:
        """Brings a Secret's record and file in line with it. Raises OSError if the file cannot be written."""
        before = table.get(key)
        if before and before.name != reading.name:
            self.remove(before)
            before = None
        if not (reading.name or reading.borrowed):
            if before:
                self.remove(before)
            return
        digest = reads.digest(reading.name) if reading.name else b""
        record = Record(table, key, reading.name, reading.borrowed, reading.destination, digest)
        if before:
            record.file_cost, record.end, record.kept_until = before.file_cost, before.end, before.kept_until
            self._unindex(before)
        if reading.name and not verdict.refusal:
            record.file_cost = cost_of(len(reading.token.encode()))
        self._index(record)
        self._withhold_if_diverted(record)
        if not (self._make_room_for(record) and record.name):
            return
        if self.tombstones.cover(record.namespace, record.digest):
            self._stop_serving(record)
        elif verdict.refusal:
            self._refuse(record, verdict)
        else:
            record.wants_file, record.end, record.kept_until = True, verdict.end, None
            self.folder.put(record.name, reading.token)

    def remove(self, record: Record) -> None:
        # While a Secret passes from one watch to another, both have a record, and the file is the newer's.
        if self._owners.get(record.name) is record:
            self.folder.drop(record.name)
        self._unindex(record)

    def withhold(self, namespace: str, digest: bytes) -> None:
        """Removes that namespace's file with this digest, and never writes it again."""
        if self.tombstones.cover(namespace, digest):
            return
        self.tombstones.add(namespace, digest)
        covers_all = self.tombstones.cover(namespace, EVERY_FILE)
        for record in self._shares.get(namespace, Share()).records:
            if record.name and (covers_all or record.digest == digest):
                self._stop_serving(record)
                log.warning(
                    "%s has no token file until this pod is replaced, because a copy would send tokens "
                    "to another server; correct or delete the copy first",
                    record.key,
                )

    def sync_tombstones(self) -> None:
        """Loads the folder's tombstones, and removes the token files that they cover. Raises OSError.

        This is repeated because the folder may not have been readable before.
        """
        known = len(self.tombstones)
        try:
            self.tombstones.sync()
        finally:
            for record in self._owners.values() if len(self.tombstones) > known else ():
                if self.tombstones.cover(record.namespace, record.digest):
                    self._stop_serving(record)

    def withheld(self) -> dict[str, list[bytes]]:
        """Returns, by namespace, the digests of the withheld files whose Secrets exist."""
        found: dict[str, list[bytes]] = {}
        for record in self._withheld:
            found.setdefault(record.namespace, []).append(record.digest)
        return found

    def pass_time(self) -> bool:
        """Removes older tokens that have been kept long enough. Returns whether a token has become valid."""
        now, any_became_valid = self._clock.now() or 0, False
        for record in list(self._waiting):
            if record.kept_until and (
                time.monotonic() >= record.kept_until or (record.end is not None and now >= record.end)
            ):
                record.kept_until = None
                self.folder.drop(record.name)
            if record.usable_from and now >= record.usable_from:
                record.usable_from, record.kept_until, record.wants_file = None, None, True
                self.folder.drop(record.name)
                any_became_valid = True
            if not (record.kept_until or record.usable_from):
                self._waiting.discard(record)
        return any_became_valid

    def has_room(self) -> bool:
        """Returns whether one more token file of the largest allowed size would fit."""
        return self._room() >= cost_of(LONGEST_TOKEN)

    def _refuse(self, record: Record, verdict: Treatment) -> None:
        self.refusals += 1
        record.usable_from = verdict.usable_from
        if verdict.may_work:
            record.kept_until = None
            self.folder.drop(record.name)
        elif record.name in self.folder.held and not record.kept_until:
            record.kept_until = time.monotonic() + KEEP_SECONDS
            log.warning("the token of %s %s, so running clients keep the last", record.key, verdict.refusal)
        if record.kept_until or record.usable_from:
            self._waiting.add(record)

    def _stop_serving(self, record: Record) -> None:
        record.wants_file = False
        self._waiting.discard(record)
        self._withheld.add(record)
        if record.name in self.folder.held:
            self.folder.drop(record.name)

    def _withhold_if_diverted(self, record: Record) -> None:
        """Withholds a token file if a copy of its Secret would send the token to another server.

        The record may be either the original or the copy.
        """
        pairs = [(record, copy) for copy in self._copies.get(record.name, ())]
        if source := self._owners.get(record.borrowed):
            pairs.append((source, record))
        for owner, copy in pairs:
            if owner.key != copy.key and owner.destination != copy.destination:
                self.withhold(owner.namespace, owner.digest)

    def _room(self) -> float:
        if self._capacity is None:
            return float("inf")
        return self._capacity - self._used - len(self.tombstones) * INODE_BYTES

    def _make_room_for(self, record: Record) -> bool:
        """Evicts the newest records of the namespace that uses most. Returns whether `record` survived."""
        own = record.namespace
        while self._room() < 0:
            largest = max(self._shares, key=lambda name: (self._shares[name].used, name == own))
            evicted = next(reversed(self._shares[largest].records))
            self.remove(evicted)
            self.over_share.add(largest)
            if evicted.borrowed:
                self.forgotten_copies.add(largest)
            if evicted is record:
                return False
        return True

    def _index(self, record: Record) -> None:
        record.table[record.key] = record
        share = self._shares.setdefault(record.namespace, Share())
        share.records[record] = None
        share.used += record.cost
        self._used += record.cost
        if record.name:
            self._owners[record.name] = record
        if record.borrowed:
            self._copies.setdefault(record.borrowed, set()).add(record)

    def _unindex(self, record: Record) -> None:
        del record.table[record.key]
        share = self._shares[record.namespace]
        del share.records[record]
        share.used -= record.cost
        self._used -= record.cost
        if not share.records:
            del self._shares[record.namespace]
        if self._owners.get(record.name) is record:
            del self._owners[record.name]
        if record.borrowed:
            self._copies[record.borrowed].discard(record)
            if not self._copies[record.borrowed]:
                del self._copies[record.borrowed]
        self._withheld.discard(record)
        self._waiting.discard(record)
