"""Which Secret has which file, and whether the files can be trusted. Shared by the watcher's threads."""

import logging
import os
import threading
import time
from dataclasses import dataclass, field

from credhealer.agent.api import Manifest
from credhealer.agent.folder import Folder, explain
from credhealer.core.subjects.secret import token_file

log = logging.getLogger(__name__)

AUDIT_SECONDS = 60  # finds a change to the folder that fell in the same clock tick as one of ours


@dataclass(eq=False)
class View:
    """What one unbroken watch has shown. When the watch is lost, the view and its files go for good."""

    namespace: str | None
    selector: str
    heard: float = field(default_factory=time.monotonic)
    listed: bool = False
    names: dict[str, str] = field(default_factory=dict)  # of files, by "namespace/name"
    missing: set[str] = field(default_factory=set)  # Secrets whose file could not be written, or vanished
    overtaken: set[str] | None = None  # Secrets that the watch has reported since a list began


class Store:
    def __init__(self, folder: Folder, watches: int, stale_after: float, supervisor: int) -> None:
        self.folder = folder
        self.views: list[View] = []
        self.losses = 0
        self.needs_filling = threading.Event()
        self.current = threading.Event()  # every Secret has its file, and no file is stale
        self._watches = watches
        self._stale_after = stale_after
        self._supervisor = supervisor
        self._lock = threading.RLock()
        self._closed = False
        self._audited = 0.0
        self._trouble: str | None = None
        self._folder_is_sound = False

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
            if self._may_write():
                for name in view.names.values():
                    self.folder.drop(name)
            withdrawn, view.names = len(view.names), {}
        log.warning(
            "lost the watch on Secrets with %s: %s; %d files withdrawn", view.selector, why, withdrawn
        )

    def hear(self, view: View) -> bool:
        """Notes a sign of life from a watch. False if it came too late."""
        self._lose_if_silent(view)
        view.heard = time.monotonic()
        return view in self.views

    def _lose_if_silent(self, view: View) -> None:
        if time.monotonic() - view.heard > self._stale_after:
            self.lose(view, f"nothing was heard for {self._stale_after:g} s")

    def begin_list(self, view: View) -> None:
        with self._lock:
            view.overtaken = set()

    def apply(self, view: View, key: str, secret: Manifest | None, *, listed: bool = False) -> None:
        """Makes a Secret's file match it. `None` is a Secret that is gone."""
        wanted = token_file(secret) if secret else None
        with self._lock:
            if view not in self.views or not self._may_write():
                return
            if view.overtaken is not None:
                if not listed:
                    view.overtaken.add(key)
                elif key in view.overtaken:
                    return
            view.missing.discard(key)
            before = view.names.pop(key, None)
            if before and (not wanted or wanted[0] != before):
                self.folder.drop(before)
            if wanted:
                view.names[key] = wanted[0]
                try:
                    self.folder.put(*wanted)
                except OSError as error:
                    view.missing.add(key)
                    self._report(error)
        if wanted or before:
            log.debug("%s %s", key, "has its file" if wanted and key not in view.missing else "has no file")

    def missing(self, view: View) -> list[str]:
        with self._lock:
            return list(view.missing)

    def review(self) -> None:
        """Called at every tick: drops what has gone silent, notices damage, and sets `current`."""
        with self._lock:
            for view in list(self.views):
                self._lose_if_silent(view)
            due = time.monotonic() - self._audited > AUDIT_SECONDS
            if self._may_write() and (due or self.folder.disturbed() or not self.folder.writable()):
                self._audit()
            complete = [view for view in self.views if view.listed and not view.missing]
            if len(complete) < self._watches or not self._folder_is_sound or self._closed:
                self.current.clear()
            elif not self.current.is_set():
                self._trouble = None
                self.current.set()
                log.info("%d token files in %s are current", len(self.folder.held), self.folder.path)

    def close(self) -> None:
        """No file is touched after this returns."""
        with self._lock:
            self._closed = True
            self.current.clear()

    def _may_write(self) -> bool:
        # An orphan's folder may already be another agent's.
        return not self._closed and os.getppid() == self._supervisor

    def _audit(self) -> None:
        self._audited = time.monotonic()
        try:
            self.folder.audit()
            self._folder_is_sound = True
        except OSError as error:
            self._folder_is_sound = False
            self._report(error)
        for view in self.views:
            view.missing = {key for key, name in view.names.items() if name not in self.folder.held}
            if view.missing and self._folder_is_sound:
                self.needs_filling.set()

    def _report(self, error: OSError) -> None:
        self.current.clear()
        trouble = explain(error)
        if trouble != self._trouble:
            self._trouble = trouble
            log.error("cannot keep token files in %s: %s", self.folder.path, trouble)
