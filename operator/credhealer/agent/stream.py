"""Reads Secrets from a response in bounded memory, however large each one is.

The API server's JSON for one Secret can reach about 9 MiB, and parses to far more. So only an object that
fits in a small window is parsed whole. Of a larger one, the reader keeps the fields that decide its token
file, and skips the rest as it arrives.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from credhealer.core import names
from credhealer.core.kubeconfig import SECRET_LIMITS
from credhealer.core.sources import LINKABLE

Manifest = dict[str, Any]

_WINDOW = 2**16
_LONGEST_FIELD = 4096
_LONGEST_DATA = SECRET_LIMITS.size * 4 // 3 + 8  # the largest kubeconfig that is read, in base64
_MOST_ENTRIES = 128  # of an object's labels or annotations, and as many again of those that we act on
_IDENTITY = ("name", "namespace", "uid", "resourceVersion", "continue")
_OUR_KEYS = (f"{names.GROUP}/", *(source.label for source in LINKABLE))

_BLANKS = re.compile(r"\s*")
_LITERAL = re.compile(r"[^\s,\]}]*")
_IN_STRING = re.compile(r'(?:[^"\\]+|\\.)*+')
_UP_TO_A_BRACKET = re.compile(r'(?:[^"\[\]{}]+|"[^"\\]*+"|\{\})*+')
_decode = json.JSONDecoder().raw_decode


class Stream:
    """Wraps a function that returns the next bytes of a response. Broken JSON raises ValueError."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text, self._at = "", 0

    def events(self) -> Iterator[Manifest]:
        """Yields each event of a watch."""
        while self._peek():
            yield self._small_object() or {
                key: self._secret() if key == "object" else self._string() for key in self._members()
            }

    def items(self, metadata: Manifest) -> Iterator[Manifest]:
        """Yields each Secret of a list, and puts the list's own metadata into `metadata`."""
        for key in self._members():
            if key == "metadata":
                metadata.update(self._metadata())
            elif key == "items" and self._peek() == "[":
                for _ in self._elements("[", "]"):
                    yield self._small_object() or self._secret()
            else:
                self._skip()
        if self._peek():
            raise ValueError

    def _small_object(self) -> Manifest | None:
        """Parses the next object if it ends within the window. Otherwise it consumes nothing."""
        self._peek()
        # A line break ends an event, and nothing more may come for a long time.
        while len(self._text) - self._at < _WINDOW and not self._text.endswith("\n") and self._fill():
            pass
        try:
            found, end = _decode(self._text, self._at)
        except (ValueError, RecursionError):
            return None
        if found:
            self._at = end
        return dict(found)

    def _secret(self) -> Manifest:
        secret: Manifest = {"metadata": {}}
        for key in self._members():
            if key == "metadata":
                secret[key] = self._metadata()
            elif key == "type":
                secret[key] = self._string()
            elif key == "data":
                secret[key] = self._data({name for source in LINKABLE for name in source.keys(secret)})
            else:
                self._skip()
        return secret

    def _metadata(self) -> Manifest:
        metadata: Manifest = {}
        for key in self._members():
            if key in _IDENTITY:
                metadata[key] = self._string()
            elif key in ("labels", "annotations"):
                metadata[key] = self._entries()
            else:
                self._skip()
        return metadata

    def _entries(self) -> dict[str, str]:
        entries: dict[str, str] = {}
        for key in self._members():
            if len(entries) < _MOST_ENTRIES * (2 if key.startswith(_OUR_KEYS) else 1):
                entries[key] = self._string()
            else:
                self._skip()
        return entries

    def _data(self, wanted: set[str]) -> dict[str, str]:
        data = {}
        for key in self._members():
            if key in wanted:
                data[key] = self._string(_LONGEST_DATA)
            else:
                self._skip()
        return data

    def _members(self) -> Iterator[str]:
        """Yields each key of an object. The caller must consume its value."""
        for _ in self._elements("{", "}"):
            key = self._string()
            self._take(":")
            yield key

    def _elements(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self._peek() != closing:
            yield
            if self._peek() != closing:
                self._take(",")
        self._at += 1

    def _string(self, longest: int = _LONGEST_FIELD) -> str:
        """Consumes a string, and returns it. One that is longer than `longest` is returned as empty."""
        if self._peek() != '"':
            self._skip()
            return ""
        self._at += 1
        pieces, length = [], 0
        while True:
            piece = self._consume(_IN_STRING)
            length += len(piece)
            if length <= longest:
                pieces.append(piece)
            if self._text.startswith('"', self._at):
                self._at += 1
                text = "".join(pieces) if length <= longest else ""
                return str(json.loads(f'"{text}"')) if "\\" in text else text
            if not self._fill():
                raise ValueError

    def _skip(self) -> None:
        """Consumes one value of any size and depth."""
        depth = 0
        while True:
            character = self._peek()
            if not character:
                raise ValueError
            if character == '"':
                self._string(0)
            elif character in "[{]}":
                depth += 1 if character in "[{" else -1
                self._at += 1
            elif not depth:
                while self._consume(_LITERAL) and self._peek():
                    pass
            if depth <= 0:
                return
            self._consume(_UP_TO_A_BRACKET)

    def _take(self, expected: str) -> None:
        if self._peek() != expected:
            raise ValueError
        self._at += 1

    def _peek(self) -> str:
        """Returns the next character that is not blank, or nothing at the end of the response."""
        while True:
            character = self._text[self._at : self._at + 1]
            if character.isspace():
                self._consume(_BLANKS)
            elif character or not self._fill():
                return character

    def _consume(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        piece = found[0] if found else ""
        self._at += len(piece)
        return piece

    def _fill(self) -> bool:
        piece = self._read(_WINDOW)
        self._text, self._at = self._text[self._at :] + self._decoder.decode(piece), 0
        return bool(piece)
