"""The store's Secrets that are copies of a linked one."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from credhealer.controller.record import Record
from credhealer.core.facts import Copy, Subject
from credhealer.remedies.token_file.copies import rules as copies


class CopyIndex:
    """Recognises copies by their token file's name. It sees every version, since a copy soon loses that
    name."""

    def __init__(self, records: Mapping[str, Record], enqueue: Callable[[str], None]) -> None:
        self._records, self._enqueue = records, enqueue
        self._source_of_file: dict[str, str] = {}
        self._naming_file: dict[str, set[str]] = defaultdict(set)
        self._by_source: dict[str, dict[str, Copy]] = {}
        self._by_copy: dict[str, dict[str, Copy]] = {}  # the same, the other way round

    def copies_of(self, source_key: str) -> dict[str, Copy]:
        return self._by_source.get(source_key, {})

    def source_redirected_by(self, copy_key: str) -> str:
        """Returns the Secret whose token this one would send to another server, or "" if there is none."""
        sources = self._by_copy.get(copy_key, {})
        return min((source for source, copy in sources.items() if copy.is_redirected), default="")

    def update(self, key: str, before: Subject, after: Subject) -> None:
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
            self._enqueue(source_key)

    def remember(self, source_key: str, copy_key: str, copy: Copy | None) -> None:
        """Records that one Secret is a copy of another, or with None that it no longer is."""
        before = self.copies_of(source_key).get(copy_key)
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
            self._enqueue(copy_key)

    def forget(self, key: str, subject: Subject) -> None:
        for copy_key in list(self.copies_of(key)):
            self.remember(key, copy_key, None)
        self._unindex(key, subject)

    def _unindex(self, key: str, subject: Subject) -> None:
        self._source_of_file.pop(copies.own_file(subject) or "", None)
        for file in copies.foreign_files(subject):
            self._naming_file[file].discard(key)
            if not self._naming_file[file]:
                del self._naming_file[file]

    def _recognise(self, source_key: str, copy_key: str) -> None:
        if copy := copies.as_copy_of(
            self._records[source_key].subject, self._records[copy_key].subject, None
        ):
            self.remember(source_key, copy_key, copy)
            self._enqueue(source_key)
