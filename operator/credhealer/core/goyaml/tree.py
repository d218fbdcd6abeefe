"""Reads untrusted YAML as Kubernetes' Go libraries do, within limits, and keeps positions for editing.

It works from the C parser's events. PyYAML's own composer recurses in C, where deep nesting is a crash,
and it puts no bound on what aliases expand to.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import yaml
from yaml._yaml import CParser

from credhealer.core.goyaml import scalars
from credhealer.core.goyaml.errors import as_strict_as_go, explain, text_of
from credhealer.core.goyaml.unreadable import in_units, malformed, too_large

# PyYAML's stubs make every mark optional, which an event from the parser never is.
Event = Any


class Limits(NamedTuple):
    """Limits on a YAML text. `size`, in bytes, and `nodes` also apply after aliases are expanded."""

    size: int
    nodes: int
    depth: int


class Mapping(dict[str, Any]):
    """A mapping that knows where it was written."""

    __slots__ = ("first_key", "members", "start")
    start: Event
    first_key: Event
    # For each key: its event, its value's first event, and whether they stand between braces.
    members: dict[str, tuple[Event, Event, bool]]

    def line(self, key: str | None = None) -> int:
        event = self.members[key][0] if key in self.members else self.start
        return int(event.start_mark.line) + 1


class Document(NamedTuple):
    root: Any
    nodes: int
    shares: bool  # it has aliases or merge keys, so one edit may show in several places


# The C parser takes quadratic time over %TAG directives, and copies a tag's prefix for each use.
_MOST_TAG_DIRECTIVES = 16
_LONGEST_TAG = 256
_MERGE = object()
_UNFINISHED = (None, 0, 0)


def documents(raw: bytes, limits: Limits, keep_positions: bool = True) -> Iterator[Document]:
    """Each document in turn, read only when it is asked for. Raises UnreadableKubeconfig.

    Positions take most of the memory. Without them, a Mapping cannot tell its `line`.
    """
    if len(raw) > limits.size:
        raise too_large(f"more than {in_units(limits.size)}")
    if b"%" in raw and text_of(raw).count("%TAG") > _MOST_TAG_DIRECTIVES:
        raise too_large(f"more than {_MOST_TAG_DIRECTIVES} %TAG directives")
    next_event: Callable[[], Event] = CParser(raw).get_event
    if b"?" in raw or b"\\" in raw:
        next_event = as_strict_as_go(next_event, raw)
    nodes, size = 0, len(raw)
    try:
        next_event()
        while type(start := next_event()) is yaml.DocumentStartEvent:
            if start.version not in (None, (1, 1)):
                raise malformed("asks for a YAML version other than 1.1", "Remove the %YAML line", 1)
            root, nodes, size, shares = _compose(next_event, limits, nodes, size, keep_positions)
            next_event()
            yield Document(root, nodes, shares)
    except yaml.YAMLError as error:
        # The scanner reads ahead of the events, and may meet its own, higher limit first.
        if "nesting depth" in (getattr(error, "problem", None) or ""):
            raise too_large(f"more than {limits.depth} levels of nesting") from None
        raise explain(error, raw) from None
    except UnicodeDecodeError:
        raise malformed("has a tag that is not UTF-8", "Remove the tag") from None


def _compose(
    next_event: Callable[[], Event], limits: Limits, nodes: int, size: int, keep_positions: bool
) -> tuple[Any, int, int, bool]:
    """Builds one document, and returns its root, the node and byte totals, and whether it shares nodes.

    It is one flat loop because this is the hot path.
    """
    anchors: dict[str, tuple[Any, int, int]] = {}
    outer: list[tuple[Any, Event, Any, Event, int, int]] = []
    parent: Any = None
    key_event: Event = None
    key: Any = None
    value: Any
    shares, nowhere = False, (None, True, dict[str, Any]())
    most_nodes, plain = limits.nodes, scalars.plain
    while True:
        event = next_event()
        kind = type(event)
        if kind is yaml.ScalarEvent:
            nodes += 1
            value = event.value
            if event.tag is not None:
                value = _tagged(event)
            elif not event.style:
                value = plain(value)
            if event.anchor:
                anchors[event.anchor] = (value, 1, len(event.value))
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(outer) >= limits.depth:
                raise too_large(f"more than {limits.depth} levels of nesting")
            if event.tag is not None:
                _check_tag(event)
            if event.anchor:
                anchors[event.anchor] = _UNFINISHED
            outer.append((parent, key_event, key, event, nodes, size))
            nodes += 1
            key_event = None
            if kind is yaml.MappingStartEvent:
                parent = Mapping()
                parent.start, parent.first_key, parent.members = (
                    (event, None, {}) if keep_positions else nowhere
                )
            else:
                parent = []
            continue
        elif kind is yaml.AliasEvent:
            value, more_nodes, more_size = _aliased(anchors, event)
            nodes, size, shares = nodes + more_nodes, size + more_size, True
            if size > limits.size:
                raise too_large(f"aliases that expand to more than {in_units(limits.size)}")
        else:
            value, end = parent, event
            parent, key_event, key, event, nodes_before, size_before = outer.pop()
            if event.anchor and anchors[event.anchor] is _UNFINISHED:
                written = end.end_mark.index - event.start_mark.index
                anchors[event.anchor] = (value, nodes - nodes_before, written + size - size_before)

        if nodes > most_nodes:
            raise too_large(f"more than {most_nodes:,} YAML values, counting what aliases expand to")
        if type(value) is float and not math.isfinite(value) and (key_event or type(parent) is not Mapping):
            raise malformed("has a number that JSON cannot hold", "Quote it", _line(event))
        if type(parent) is Mapping:
            if key_event is None:
                key_event = event
                key = value if type(value) is str and value != "<<" else _unusual_key(value, event)
                if parent.first_key is None:
                    parent.first_key = event
                continue
            if key is _MERGE:
                _merge(parent, value, event)
                shares = True
            else:
                parent[key] = value
                if keep_positions:
                    parent.members[key] = (key_event, event, parent.start.flow_style)
            key_event = None
        elif parent is None:
            return value, nodes, size, shares
        else:
            parent.append(value)


def _line(event: Event) -> int:
    return int(event.start_mark.line) + 1


def _check_tag(event: Event) -> None:
    if len(event.tag) > _LONGEST_TAG:
        raise too_large(f"a YAML tag of more than {_LONGEST_TAG} characters")


def _tagged(event: Event) -> scalars.Scalar:
    _check_tag(event)
    try:
        return scalars.tagged(event.tag, event.value)
    except ValueError:
        raise malformed("has a value that does not fit its tag", "Remove the tag", _line(event)) from None


def _aliased(anchors: dict[str, tuple[Any, int, int]], event: Event) -> tuple[Any, int, int]:
    found = anchors.get(event.anchor, _UNFINISHED)
    if found is _UNFINISHED:
        cause = "has an alias with no complete anchor before it"
        raise malformed(cause, "Define the anchor first, or quote a value that starts with *", _line(event))
    return found


def _unusual_key(value: Any, event: Event) -> Any:
    if value == "<<":
        is_scalar = type(event) is yaml.ScalarEvent
        return (
            _MERGE if is_scalar and (event.implicit[0] or event.tag == "tag:yaml.org,2002:merge") else value
        )
    if value is None or isinstance(value, dict | list):
        cause = "has a key that is empty, a list or a mapping"
        raise malformed(cause, "Give it a name, or render the template that this is", _line(event))
    return str(value).lower()


def _merge(target: Mapping, value: Any, event: Event) -> None:
    """Applies a `<<` merge. Unlike the YAML standard, Go lets it overwrite the keys that come before it."""
    for source in reversed(value) if type(event) is yaml.SequenceStartEvent else [value]:
        if type(source) is not Mapping:
            raise malformed("merges something that is not a mapping", "Correct the << key", _line(event))
        target.update(source)
        target.members.update(source.members)
