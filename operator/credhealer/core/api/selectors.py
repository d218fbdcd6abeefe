"""Kubernetes label selectors, from the text that `kubectl -l` takes or from a LabelSelector object."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest

_KEY, _VALUE = r"[A-Za-z0-9][-A-Za-z0-9_./]*", r"[-A-Za-z0-9_.]*"
_TERM = re.compile(
    rf"\s*(?:(?P<absent>!)\s*(?P<bare>{_KEY})|(?P<key>{_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})|\s+(?P<word>in|notin)\s*\((?P<values>[-\w.,\s]+)\))?)\s*"
)
_COMMA_BETWEEN_TERMS = re.compile(r",(?![^(]*\))")


class Requirement(NamedTuple):
    key: str
    values: tuple[str, ...] | None  # None for any value
    is_negated: bool = False


Selector = tuple[Requirement, ...]  # an empty one matches everything


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(
        (key in labels and (values is None or labels[key] in values)) != is_negated
        for key, values, is_negated in selector
    )


def parse_selector(text: str) -> Selector:
    """Reads such text as `env=prod,tier notin (a,b),!legacy`. Raises ValueError."""
    return tuple(map(_requirement, _COMMA_BETWEEN_TERMS.split(text))) if text.strip() else ()


def _requirement(text: str) -> Requirement:
    if not (term := _TERM.fullmatch(text)):
        raise ValueError(text)
    listed = term["value"] if term["sign"] else term["values"]
    values = None if listed is None else tuple(value.strip() for value in listed.split(","))
    is_negated = bool(term["absent"]) or term["sign"] == "!=" or term["word"] == "notin"
    return Requirement(term["key"] or term["bare"], values, is_negated)


def selector_from(label_selector: Manifest) -> Selector:
    """Reads `matchLabels` and `matchExpressions`."""
    equalities = (Requirement(key, (value,)) for key, value in label_selector.get("matchLabels", {}).items())
    expressions = (
        Requirement(
            one["key"],
            tuple(one.get("values", ())) if one["operator"] in ("In", "NotIn") else None,
            one["operator"] in ("NotIn", "DoesNotExist"),
        )
        for one in label_selector.get("matchExpressions", ())
    )
    return (*equalities, *expressions)
