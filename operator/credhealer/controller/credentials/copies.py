"""Tracks the copies of each linked Secret, by the rules in `core/health/copies.py`."""

import contextlib
from collections import defaultdict
from collections.abc import Callable

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import RECHECK
from credhealer.controller.state.retries import LONGEST_DELAY
from credhealer.controller.state.step import NamespaceState
from credhealer.core.facts import Copy, Subject
from credhealer.core.health import copies
from credhealer.core.models import Status
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.resources import SECRETS


class Copies:
    def __init__(self, api: Api, cache: CredentialCache) -> None:
        self._api, self._cache = api, cache
        self._source_of_file: dict[str, str] = {}
        self._naming_file: dict[str, set[str]] = defaultdict(set)
        self._by_source: dict[str, dict[str, Copy]] = {}
        self._by_copy: dict[str, dict[str, Copy]] = defaultdict(dict)  # the same, the other way round
        # It sees every version, because a copy may lose the file's name before anything is reconciled.
        cache.listeners.append(self._on_change)

    async def complete(
        self, key: str, subject: Subject, previous: Status | None, state_of: Callable[[str], NamespaceState]
    ) -> Subject:
        """Returns the subject with its copies, and with the source that it redirects if it is a copy."""
        for copy in (copies.recalled(previous) | self._by_source.get(key, {})).values():
            self._cache.touch(key, LONGEST_DELAY, RECHECK)  # no watch need be showing the copy
            state = state_of(copy.key.partition("/")[0])
            known = self._by_source.get(key, {}).get(copy.key)
            present: Copy | None = copy
            with contextlib.suppress(KubeError):  # only an answer shows that it has gone
                other = await self._read(copy.key)
                present = copies.as_copy_of(
                    subject, other, copy, state.is_settled and not state.unlisted_reader
                )
            if self._by_source.get(key, {}).get(copy.key) == known:  # or else a watch has shown more
                self._remember(key, copy.key, present)
        redirects = (source for source, copy in self._by_copy.get(key, {}).items() if copy.is_redirected)
        remembered = copies.most_important(list(self._by_source.get(key, {}).values()))
        return subject._replace(copies=remembered, redirects=min(redirects, default=""))

    def forget(self, key: str) -> None:
        for copy_key in list(self._by_source.get(key, ())):
            self._remember(key, copy_key, None)
        if cached := self._cache.credentials.get(key):
            self._unindex(key, cached.subject)

    async def _read(self, key: str) -> Subject:
        cached = self._cache.credentials.get(key)
        if cached and cached.subject.secret and not cached.is_doubted:
            return cached.subject
        namespace, _, name = key.partition("/")
        subject = Subject(namespace, name, None, None, None, uses=self._cache.uses.of(key))
        with contextlib.suppress(Forbidden):  # its namespace is no longer served
            if manifest := await self._api.get(SECRETS, namespace, name):
                facts = secret_facts(manifest, None, subject.uses)
                inspection, _ = inspect_secret(manifest, facts.source, subject.uses)
                return subject._replace(secret=facts, inspection=inspection)
        return subject

    def _on_change(self, key: str, before: Subject, after: Subject) -> None:
        self._unindex(key, before)
        if own := copies.own_file(after):
            self._source_of_file[own] = key
            for copy_key in self._naming_file.get(own, ()) if own != copies.own_file(before) else ():
                self._recognise(key, copy_key)
        for file in copies.foreign_files(after):
            self._naming_file[file].add(key)
            if source_key := self._source_of_file.get(file):
                self._recognise(source_key, key)
        for source_key in self._by_copy.get(key, ()):
            self._cache.touch(source_key)

    def _unindex(self, key: str, subject: Subject) -> None:
        self._source_of_file.pop(copies.own_file(subject) or "", None)
        for file in copies.foreign_files(subject):
            self._naming_file[file].discard(key)
            if not self._naming_file[file]:
                del self._naming_file[file]

    def _recognise(self, source_key: str, copy_key: str) -> None:
        source, other = (self._cache.credentials[key].subject for key in (source_key, copy_key))
        if copy := copies.as_copy_of(source, other, None):
            self._remember(source_key, copy_key, copy)
            self._cache.touch(source_key)

    def _remember(self, source_key: str, copy_key: str, copy: Copy | None) -> None:
        before = self._by_source.get(source_key, {}).get(copy_key)
        for index, outer, inner in (
            (self._by_source, source_key, copy_key),
            (self._by_copy, copy_key, source_key),
        ):
            if copy:
                index.setdefault(outer, {})[inner] = copy
            elif before:
                del index[outer][inner]
                if not index[outer]:
                    del index[outer]
        if copy != before:
            self._cache.touch(copy_key)
