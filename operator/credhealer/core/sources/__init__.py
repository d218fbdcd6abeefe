"""Which Secrets hold credentials, under which keys, and in what layout.

To add a source, add a file here that defines `SOURCE`. The operator, the agent and `check` all follow.
"""

from credhealer.core.api.metadata import Manifest
from credhealer.core.extension import defined_in
from credhealer.core.extension.source import Source
from credhealer.core.sources import cluster_api

SOURCES: list[Source] = sorted(defined_in(__name__, "SOURCE"), key=lambda source: source.precedence)
LINKABLE = [source for source in SOURCES if source.allows_links]
DISCOVERED = [source for source in SOURCES if not source.allows_links]

# One for each label, since selectors have no "or". No Secret matches two, so each has one watch.
SELECTORS = {
    ",".join([source.selector, *(other.exclusion for other in LINKABLE[:place])]): source
    for place, source in enumerate(LINKABLE)
}
ALL_OTHERS = ",".join(source.exclusion for source in LINKABLE)


def selector_of(manifest: Manifest) -> str | None:
    return next((selector for selector, source in SELECTORS.items() if source.labels(manifest)), None)


def source_of(manifest: Manifest, among: list[Source] = SOURCES) -> Source | None:
    """Returns the source that a Secret belongs to, or None.

    If several match, the first whose key is present wins. A Cluster's Secret always belongs to Cluster API,
    which reads it regardless.
    """
    if cluster_api.SOURCE.marks(manifest):
        return cluster_api.SOURCE
    claiming = [source for source in among if source.marks(manifest) and source.holds(manifest)]
    if claiming and not claiming[0].allows_links:  # another tool's mark outweighs a guess from the keys
        claiming[1:] = [source for source in claiming[1:] if not source.is_unmarked]
    return next((source for source in claiming if source.keys_in(manifest)), next(iter(claiming), None))
