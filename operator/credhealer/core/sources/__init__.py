"""Which Secrets hold credentials, under which keys, and in what layout.

To add a source, add a file here that defines `SOURCE`. The operator, the agent and `check` all follow.
"""

from credhealer.core.api.metadata import Manifest
from credhealer.core.discovery import defined_in
from credhealer.core.sources.source import Source

SOURCES: list[Source] = sorted(defined_in(__name__, "SOURCE"), key=lambda source: source.precedence)


def selectors(linkable_only: bool = False) -> dict[str, Source]:
    """One for each label, since selectors have no "or". No Secret matches two, so each has one watch."""
    found: dict[str, Source] = {}
    for source in SOURCES:
        if all(source.selector != other.selector for other in found.values()):
            found[",".join([source.selector, *(other.exclusion for other in found.values())])] = source
    return {
        selector: source for selector, source in found.items() if source.allows_links or not linkable_only
    }


_SELECTORS = selectors()


def selector_of(manifest: Manifest) -> str | None:
    return next((selector for selector, source in _SELECTORS.items() if source.labels(manifest)), None)


def source_of(manifest: Manifest) -> Source | None:
    """None for a Secret that is out of scope."""
    return next((source for source in SOURCES if source.labels(manifest) and source.claims(manifest)), None)
