"""Adds one member to a mapping in YAML or JSON text, or removes it, and touches no other character.

Removing what was added gives back the same text. These functions know only the layout: where an edit may
mean more than it seems to, the caller reads the result again.
"""

import json
import re

from credhealer.core.goyaml.tree import Event

_BARE_PATH = re.compile(r"\.?/[A-Za-z0-9_./-]*")
_WAS = " # was "
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)?")
_COMMA_AFTER = re.compile(r"\s*,\s*")
_WRAPPER = "{<<: "


def is_bare(path: str) -> bool:
    """Whether every YAML parser reads it as it stands, without quotes."""
    return _BARE_PATH.fullmatch(path) is not None


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _block_member(key: str, path: str) -> str:
    return f"{key}: {path if is_bare(path) else _quoted(path)}"


def indentation(text: str, key: Event) -> str | None:
    """The line break and blanks before a key, or None if it is not the first thing on its line."""
    start = key.start_mark.index
    line_start = start - key.start_mark.column
    if line_start == 0 or text[line_start:start].strip(" \t"):
        return None
    return text[line_start - (2 if text.endswith("\r\n", 0, line_start) else 1) : start]


def add_before(text: str, sibling: Event, in_braces: bool, key: str, path: str) -> str:
    """Returns the text with `key: path` inserted before the key `sibling`.

    Inserting before a key works however that key's value is written.
    """
    at = sibling.start_mark.index
    gap = indentation(text, sibling)
    if in_braces:
        return f"{text[:at]}{_quoted(key)}: {_quoted(path)},{gap or ' '}{text[at:]}"
    return f"{text[:at]}{_block_member(key, path)}{gap or ''}{text[at:]}"


def add_over(text: str, empty: Event, key: str, path: str) -> str:
    """Returns the text with `key: path` in place of an empty member, which is kept as a comment."""
    at = empty.start_mark.index
    return f"{text[:at]}{_block_member(key, path)}{_WAS}{text[at:]}"


def add_to_alias(text: str, alias: Event, key: str, path: str) -> str:
    """Turns `*name` into a mapping that merges it, so that the anchor's other readers see no change."""
    start, end = alias.start_mark.index, alias.end_mark.index
    return f"{text[:start]}{_WRAPPER}{text[start:end]}, {key}: {_quoted(path)}}}{text[end:]}"


def remove(text: str, key: Event, value: Event, in_braces: bool) -> str:
    start, end = key.start_mark.index, value.end_mark.index
    if in_braces:
        return _remove_in_braces(text, start, end)
    if text.startswith(_WAS + text[start : key.end_mark.index], end) or text.startswith(
        (f'{_WAS}"{key.value}"', f"{_WAS}'{key.value}'"), end
    ):
        return text[:start] + text[end + len(_WAS) :]
    line_start = start - key.start_mark.column
    if value.end_mark.column and (rest := _REST_OF_LINE.match(text, end)):
        end = rest.end()
    return text[:line_start] + text[end:]


def _remove_in_braces(text: str, start: int, end: int) -> str:
    if comma := _COMMA_AFTER.match(text, end):
        return text[:start] + text[comma.end() :]
    before = text[:start].rstrip()
    head, wrapper, alias = before.rpartition(_WRAPPER)
    if wrapper and re.fullmatch(r"\*[\w-]+,", alias) and text.startswith("}", end):
        return head + alias[:-1] + text[end + 1 :]
    # A comma that ends a comment is not the one that separates the members.
    if before.endswith(",") and " #" not in before[before.rfind("\n") + 1 :]:
        return before[:-1] + text[end:]
    return text[:start] + text[end:]
