"""Explains why text is not YAML, in our own words: the parser's errors may quote a credential."""

import codecs
import json
import re
from collections.abc import Callable
from typing import Any

import yaml

from credhealer.core.goyaml.unreadable import UnreadableKubeconfig, malformed, mangled

_INDENTATION = ("is not indented or punctuated as YAML needs", "Line it up with its neighbours")
_CAUSES = {
    "Unicode": ("has a Unicode escape that client-go refuses", "Write the character itself"),
    "escape": ("has a backslash that starts no valid escape", "Double it, or use single quotes"),
    "hexdecimal": ("has a backslash that starts no valid escape", "Double it, or use single quotes"),
    "end of stream": ("opens a quote that is never closed", "Close it, or restore what was cut off"),
    "document indicator": ("opens a quote that is never closed", "Close it"),
    "expected ','": ("lacks a comma or a closing bracket", "Add it, or restore what was cut off"),
    "node content": ("lacks a value", "Add it, or restore what was cut off"),
    "unexpected ':'": ("has a colon with no space after it", "Add the space, or quote the value"),
    "expected ':'": ("is not a key and a value", "Add the colon, or join a value that was wrapped"),
    "mapping values": ("has a colon where none may be", "Check its indentation, or quote the value"),
    "cannot start any token": ("has a value that starts with a reserved character", "Quote the value"),
}
_KUBECTLS_OWN = re.compile(
    r"^(Warning: |WARNING: |Error from server|[WEI][0-9]{4} [0-9:.]{15} )", re.MULTILINE
)
_MASK = re.compile(r" \*\*\*")
_JSON_COMMENT = re.compile(r"^[ \t]*+// ", re.MULTILINE)
_KEY_OF_A_VALUE = re.compile(r"[ \t]++[-.\w]++: ")
# For these the parser notices only further on, and the mistake is where the construct began.
_AT_THE_START = ("end of stream", "document indicator", "expected ':'")


def text_of(raw: bytes, errors: str = "replace") -> str:
    """Decodes the bytes and drops any byte-order mark, so that the parser's positions index the result."""
    return raw.decode(json.detect_encoding(raw), errors)


def as_strict_as_go(next_event: Callable[[], Any], raw: bytes) -> Callable[[], Any]:
    """Wraps `next_event` to refuse what libyaml accepts but Go's older port of it does not.

    That is an escaped slash, and an unquoted question mark in a flow collection.
    """
    text = text_of(raw)
    in_brackets = [False]

    def checked() -> Any:
        event = next_event()
        if isinstance(event, yaml.CollectionStartEvent):
            in_brackets.append(bool(event.flow_style))
        elif isinstance(event, yaml.CollectionEndEvent):
            in_brackets.pop()
        elif isinstance(event, yaml.ScalarEvent) and event.start_mark and event.end_mark:
            line, written = event.start_mark.line + 1, text[event.start_mark.index : event.end_mark.index]
            if event.style == '"' and "\\/" in written.replace("\\\\", ""):
                raise malformed("escapes a slash, which client-go refuses", "Remove the backslash", line)
            if not event.style and in_brackets[-1] and "?" in event.value:
                raise malformed("has a bare question mark between brackets", "Quote the value", line)
        return event

    return checked


def explain(error: yaml.YAMLError, raw: bytes) -> UnreadableKubeconfig:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return _bad_characters(raw, getattr(error, "position", 0))
    problem, mark = error.problem or "", error.problem_mark
    text = text_of(raw)
    if said := _KUBECTLS_OWN.search(text, 0, mark.index + 80):
        remedy = "Remove it, and save the output without standard error (2>&1)"
        return malformed("is a message from kubectl", remedy, text.count("\n", 0, said.start()) + 1)
    # In a Secret's manifest, a flattened kubeconfig may stand unquoted after its key.
    key = _KEY_OF_A_VALUE.match(text, text.rfind("\n", 0, mark.index) + 1)
    if key and (flattened := mangled(text[key.end() :].partition("\n")[0].encode(), mark.line + 1)):
        return flattened
    if _MASK.search(text, max(mark.index - 3, 0), mark.index + 3):
        remedy = "Take the value from its source, and not from a CI log"
        return malformed("has *** for a value, which was masked", remedy, mark.line + 1)
    if text.startswith("```", mark.index):
        return malformed("is a Markdown fence", "Remove it, and the one that pairs with it", mark.line + 1)
    if comment := _JSON_COMMENT.search(text, 0, mark.index + 2):
        number = text.count("\n", 0, comment.start()) + 1
        return malformed("is a // comment, which neither JSON nor YAML has", "Remove it", number)
    if "tab character" in problem or text.startswith("\t", mark.index):
        return malformed("has a tab, which YAML forbids there", "Indent with spaces", mark.line + 1)
    if (at := text.rfind("\xa0", 0, mark.index + 1)) >= 0 and (gap := text.count("\n", at, mark.index)) < 2:
        return malformed("has a no-break space", "Replace it with a plain space", mark.line + 1 - gap)
    if error.context_mark and any(words in problem for words in _AT_THE_START):
        mark = error.context_mark
    cause, remedy = next((said for words, said in _CAUSES.items() if words in problem), _INDENTATION)
    return malformed(cause, remedy, mark.line + 1)


def _bad_characters(raw: bytes, position: int) -> UnreadableKubeconfig:
    remedy = "Save the kubeconfig as UTF-8 text"
    head = raw[:64]
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return malformed("is UTF-32", remedy, 1)
    if json.detect_encoding(raw) == "utf-16":
        return malformed("is UTF-16 with a broken or forbidden character", remedy)
    if any(set(head[first::2]) == {0} and 0 not in head[1 - first :: 2] for first in (0, 1)):
        return malformed("is UTF-16 with no byte-order mark", remedy, 1)
    line = raw.count(b"\n", 0, position) + 1
    return malformed("has binary data, a control character or bytes that are not UTF-8", remedy, line)
