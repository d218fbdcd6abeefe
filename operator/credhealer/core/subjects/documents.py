"""Splits a file into its documents, so that a broken one hides none of the others."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from credhealer.core.api.reasons import Reason
from credhealer.core.goyaml.errors import text_of
from credhealer.core.goyaml.tree import Limits, documents
from credhealer.core.goyaml.unreadable import UnreadableKubeconfig, disguise, in_units, malformed
from credhealer.core.kubeconfig import FILE_LIMITS

# `kubectl get secrets -A -o yaml` for 10,000 clusters.
MANIFEST_LIMITS = Limits(size=128 * 1024 * 1024, nodes=1_000_000, depth=64)
MOST_DOCUMENTS = 200_000
# Of commas and opening brackets, which can be counted before any memory is spent.
_MOST_JSON_MARKS = 3_000_000

_SEPARATOR = re.compile(rb"^---(?=\s|\Z)", re.MULTILINE)
_CONTENT = re.compile(rb"^(?:\xef\xbb\xbf)?+(?:---|\.\.\.)?+[ \t]*+[^#%\s]", re.MULTILINE)
_STARTS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[{\[]")
_ONCE_IN_A_DOCUMENT = re.compile(rb"^(kind|clusters):", re.MULTILINE)
_BLANKS = re.compile(r"\s*")
_LINE = re.compile(r"\b([Ll]ine) ([0-9]+)")


class Piece(NamedTuple):
    """The text between two `---`."""

    raw: bytes
    lines_before: int

    def values(self) -> list[Any]:
        """Returns the parsed values: one, or several for a JSON stream. Raises UnreadableKubeconfig."""
        try:
            return _json_values(self.raw) or [one.root for one in documents(self.raw, MANIFEST_LIMITS, False)]
        except UnreadableKubeconfig as error:
            if error.reason is Reason.TOO_LARGE:
                raise too_large(error.message.partition(", so it")[0].removeprefix("The text has ")) from None
            raise (len(self.raw) <= FILE_LIMITS.size and disguise(self.raw)) or error from None

    def missing_separator(self) -> UnreadableKubeconfig | None:
        """Returns an error if two objects have no `---` between them, as after `>>`, or else None.

        The last of duplicate keys wins, so the earlier objects would be lost silently.
        """
        seen = set()
        for key in _ONCE_IN_A_DOCUMENT.finditer(self.raw):
            if key[1] in seen:
                cause = f"has a second `{key[1].decode()}`, so only the last object in this document is read"
                line = self.raw.count(b"\n", 0, key.start()) + 1
                return malformed(cause, "Put a line with --- between the objects", line)
            seen.add(key[1])
        return None

    def placed(self, message: str) -> str:
        """Returns the message with its line numbers counted from the start of the file."""
        return _LINE.sub(lambda line: f"{line[1]} {int(line[2]) + self.lines_before}", message)


def too_large(excess: str = f"more than {in_units(MANIFEST_LIMITS.size)}") -> UnreadableKubeconfig:
    remedy = "Split the file, or check the cluster itself: credhealer check -A"
    return UnreadableKubeconfig(Reason.TOO_LARGE, f"The text has {excess}, so it was not read. {remedy}.")


def pieces_of(raw: bytes) -> Iterator[Piece]:
    """Yields each YAML document. A single one is yielded as the whole file, as client-go would get it."""
    if len(raw) > MANIFEST_LIMITS.size:
        raise too_large()
    text = raw if json.detect_encoding(raw).startswith("utf-8") else text_of(raw).encode()
    starts = [found.start() for found in islice(_SEPARATOR.finditer(text), MOST_DOCUMENTS + 1)]
    if len(starts) > MOST_DOCUMENTS:
        raise too_large(f"more than {MOST_DOCUMENTS:,} documents")
    spans = [
        span
        for span in zip(chain([0], starts), chain(starts, [len(text)]), strict=True)
        if _CONTENT.search(text, *span)
    ]
    if len(spans) <= 1:
        yield Piece(raw, 0)
        return
    counted_to = lines = 0
    for start, end in spans:
        lines, counted_to = lines + text.count(b"\n", counted_to, start), start
        yield Piece(text[start:end], lines)


def _json_values(raw: bytes) -> list[Any]:
    """Parses consecutive JSON values as kubectl does, or returns [] if the text is not JSON.

    The YAML parser would refuse such a stream, and some of JSON's escapes.
    """
    if json.detect_encoding(raw).startswith("utf-8") and not _STARTS_AS_JSON.match(raw):
        return []
    if sum(map(raw.count, (b",", b"{", b"["))) > _MOST_JSON_MARKS:
        raise too_large(f"more than {_MOST_JSON_MARKS:,} commas and opening brackets")
    values, decoder = [], json.JSONDecoder()
    try:
        text, at = text_of(raw, "strict"), 0
        while text.startswith(("{", "["), at := _past_blanks(text, at)):
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except (ValueError, RecursionError):
        return []
    return values if at == len(text) else []


def _past_blanks(text: str, at: int) -> int:
    blanks = _BLANKS.match(text, at)
    return blanks.end() if blanks else at
