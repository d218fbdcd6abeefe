"""Tracks what each watch has shown, and whether the files can be trusted. Shared by the watcher's threads."""

import logging
import os
import threading
import time
from dataclasses import dataclass, field

from credhealer.agent.clock import ServerClock
from credhealer.agent.files import Files, Record
from credhealer.agent.folder import Folder, explain
from credhealer.agent.reading import Reading, Treatment, judge, marked_digest, read_secret
from credhealer.agent.stream import Manifest
from credhealer.core import names
from credhealer.remedies.token_file.consumers import unserved

log = logging.getLogger(__name__)

AUDIT_SECONDS = 60  # finds a change to the folder that fell in the same clock tick as one of ours
# The supervisor replaces a frozen watcher after `stale_after`. The kubelet steps in only if it has not.
HEARTBEAT_FACTOR = 1.5
# If more Secrets of one namespace than this change during a list, that namespace is listed again later.
MOST_OVERTAKEN = 4096


@dataclass(eq=False)
class View:
    """The Secrets seen by one unbroken watch. If the watch is lost, the view and its files are dropped."""

    namespace: str | None
    selector: str
    heard: float = field(default_factory=time.monotonic)
    listed: bool = False
    records: dict[str, Record] = field(default_factory=dict)  # by "namespace/name"
    missing: set[str] = field(default_factory=set)  # Secrets whose file could not be written, or vanished
    overtaken: dict[str, set[str]] | None = None  # by namespace: what the watch reported since a list began


class Store:
    def __init__(
        self, files: Files, clock: ServerClock, watches: int, stale_after: float, supervisor: int
    ) -> None:
        self.files = files
        self.folder: Folder = files.folder
        self.views: list[View] = []
        self.losses = 0
        self.needs_filling = threading.Event()
        self.current = threading.Event()  # every Secret that should have a file has it, and none is stale
        self._clock = clock
        self._watches = watches
        self._stale_after = stale_after
        self._supervisor = supervisor
        self._lock = threading.RLock()
        self._closed = False
        self._audited = 0.0
        self._trouble: str | None = None
        self._folder_is_sound = False
        self._relisting: set[str] = set()  # namespaces that stay over their share until their list ends
        self._shrunk: set[str] = set()  # those over their share in which a Secret has since been deleted
        self._announced: set[str] = set()
        self._has_checked_copies = False

    def open_view(self, namespace: str | None, selector: str) -> View:
        view = View(namespace, selector)
        with self._lock:
            self.views.append(view)
        self.needs_filling.set()
        return view

    def lose(self, view: View, why: str) -> None:
        with self._lock:
            if view not in self.views:
                return
            self.views.remove(view)
            self.current.clear()
            self.losses += 1
            self.folder.is_staging, self._has_checked_copies = True, False
            held = len(self.folder.held)
            if self._may_write():
                for record in list(view.records.values()):
                    self.files.remove(record)
            withdrawn = held - len(self.folder.held)
        log.warning(
            "lost the watch on Secrets with %s: %s; %d files withdrawn", view.selector, why, withdrawn
        )

    def hear(self, view: View) -> bool:
        """Records that a watch is alive. Returns False if the watch already counts as lost."""
        self._lose_if_silent(view)
        view.heard = time.monotonic()
        return view in self.views

    def _lose_if_silent(self, view: View) -> None:
        if time.monotonic() - view.heard > self._stale_after:
            self.lose(view, f"nothing was heard for {self._stale_after:g} s")

    def begin_list(self, view: View) -> None:
        with self._lock:
            view.overtaken = {}

    def end_list(self, view: View) -> None:
        with self._lock:
            view.overtaken = None

    def apply(self, view: View, key: str, secret: Manifest | None, *, listed: bool = False) -> None:
        """Updates a Secret's token file to match the Secret. `secret` is None if it was deleted."""
        namespace = key.partition("/")[0]
        if view.selector == names.WITHHOLD_LABEL:
            with self._lock:
                if secret and (digest := marked_digest(secret)) and self._may_write():
                    self.files.withhold(namespace, digest)
            return
        reading = read_secret(secret) if secret else Reading()
        verdict = judge(reading.token, self._clock.now()) if reading.name else Treatment()
        with self._lock:
            if view not in self.views or not self._may_write() or self._is_overtaken(view, key, listed):
                return
            if secret is None and namespace in self._over_share():
                self._shrunk.add(namespace)
            view.missing.discard(key)
            try:
                self.files.update(view.records, key, reading, verdict)
            except OSError as error:
                view.missing.add(key)
                self._report(error)
            self._refill_from_other_views(view, key)
        if verdict.refusal:
            log.debug("the token of %s %s", key, verdict.refusal)
        elif reading.name:
            log.debug("%s %s", key, "has its file" if reading.name in self.folder.held else "has no file")

    def _refill_from_other_views(self, view: View, key: str) -> None:
        """Schedules a refetch of a Secret that moved between watches, if the old watch removed its file."""
        for other in self.views:
            record = other.records.get(key) if other is not view else None
            if record and record.wants_file and record.name not in self.folder.held:
                other.missing.add(key)
                self.needs_filling.set()

    def _is_overtaken(self, view: View, key: str, listed: bool) -> bool:
        """Returns whether a listed Secret may be older than what the watch has reported since the list began.

        For a watch event, it records the key and returns False.
        """
        if view.overtaken is None:
            return False
        namespace = key.partition("/")[0]
        changed = view.overtaken.get(namespace, set())
        if len(changed) >= MOST_OVERTAKEN:
            self.files.over_share.add(namespace)
            return listed
        if not listed:
            view.overtaken.setdefault(namespace, changed).add(key)
        return listed and key in changed

    def missing(self, view: View) -> list[str]:
        with self._lock:
            return list(view.missing)

    def is_listed(self) -> bool:
        return sum(view.listed for view in list(self.views)) == self._watches

    def check_copies_in(self) -> list[str]:
        """Returns the namespaces that may hold copies of which there is no record, if files are staged."""
        with self._lock:
            is_due = self.folder.is_staging and not self._has_checked_copies
            return sorted(self.files.forgotten_copies) if is_due else []

    def note_copies_checked(self, losses: int) -> None:
        """Records that the copies were checked, unless a watch was lost during the check.

        `losses` is the number of lost watches from before the check.
        """
        with self._lock:
            self._has_checked_copies = losses == self.losses and self.is_listed()

    def may_fit_now(self) -> list[str]:
        """Returns the namespaces over their memory share whose Secrets might all fit if listed again."""
        with self._lock:
            return sorted(self.files.over_share if self.files.has_room() else self._shrunk)

    def begin_relist(self, namespace: str) -> None:
        with self._lock:
            self._relisting.add(namespace)
            self._shrunk.discard(namespace)
            self.files.over_share.discard(namespace)

    def end_relist(self, namespace: str, is_complete: bool) -> None:
        with self._lock:
            self._relisting.discard(namespace)
            if not is_complete:
                self.files.over_share.add(namespace)
                self._shrunk.add(namespace)
            elif namespace not in self.files.over_share:
                self.files.forgotten_copies.discard(namespace)

    def unserved(self) -> dict[str, str]:
        """Returns the Lease's annotations about files that are not kept."""
        with self._lock:
            return unserved.annotations(self.files.withheld(), self._over_share())

    def counts(self) -> tuple[int, int]:
        """Returns how many files are withheld, and how many namespaces are over their share."""
        with self._lock:
            return sum(map(len, self.files.withheld().values())), len(self._over_share())

    def review(self) -> None:
        """Drops silent watches, repairs the folder and updates `current`. Called at every tick."""
        with self._lock:
            for view in list(self.views):
                self._lose_if_silent(view)
            if self._may_write():
                self._maintain_folder()
            complete = [view for view in self.views if view.listed and not view.missing]
            is_whole = len(complete) == self._watches and not self.folder.is_staging
            if not (is_whole and self._folder_is_sound) or self._closed:
                self.current.clear()
            elif not self.current.is_set():
                self._trouble = None
                self.current.set()
                log.info("%d token files in %s are current", len(self.folder.held), self.folder.path)
            self._announce_shares()

    def close(self) -> None:
        """Closes the store. It touches no file after this returns."""
        with self._lock:
            self._closed = True
            self.current.clear()

    def _may_write(self) -> bool:
        # If the supervisor has died, another agent may already be using the folder.
        return not self._closed and os.getppid() == self._supervisor

    def _over_share(self) -> set[str]:
        return self.files.over_share | self._relisting

    def _announce_shares(self) -> None:
        over_share = self._over_share()
        for namespace in sorted(over_share - self._announced):
            log.warning(
                "some Secrets in %s have no token file: the files have used up their share of the "
                "container's memory, and that namespace uses most; remove Secrets, or raise the memory limit",
                namespace,
            )
        self._announced = over_share

    def _maintain_folder(self) -> None:
        is_due = self.files.pass_time() or time.monotonic() - self._audited > AUDIT_SECONDS
        if is_due or not self._folder_is_sound or self.folder.disturbed() or not self.folder.writable():
            self._audit()
        self.folder.beat(self._stale_after * HEARTBEAT_FACTOR)
        # Until every list has ended, a copy that would send a token elsewhere may be still to come.
        if self.folder.is_staging and self._has_checked_copies and self._folder_is_sound:
            self.folder.publish()
            self._audit()

    def _audit(self) -> None:
        self._audited = time.monotonic()
        try:
            self.folder.audit()
            self.files.sync_tombstones()
            self._folder_is_sound = True
        except OSError as error:
            self._folder_is_sound = False
            self._report(error)
        held = self.folder.held
        for view in self.views:
            view.missing = {
                key for key, one in view.records.items() if one.wants_file and one.name not in held
            }
            if view.missing and self._folder_is_sound:
                self.needs_filling.set()

    def _report(self, error: OSError) -> None:
        self.current.clear()
        trouble = explain(error)
        if trouble != self._trouble:
            self._trouble = trouble
            log.error("cannot keep token files in %s: %s", self.folder.path, trouble)
