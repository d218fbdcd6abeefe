"""The Lease annotations in which an agent reports the token files that it does not keep.

The over-share annotation is a list of namespaces, separated by commas. The withheld annotation is a list of
`NAMESPACE:BASE64`, where the second part holds the `reads.digest` of each withheld file of that namespace.
"""

import base64
from collections.abc import Collection, Mapping
from contextlib import suppress

from credhealer.core import names

_DIGEST_BYTES, _DIGEST_CHARACTERS = 6, 8
# In characters. An object's annotations may take 256 KiB, and the reads need most of that.
_LONGEST_WITHHELD, _LONGEST_OVER_SHARE = 10_000, 4_000


def annotations(withheld: Mapping[str, Collection[bytes]], over_share: Collection[str]) -> dict[str, str]:
    """Returns the withheld and over-share annotations, leaving out an empty one.

    Namespaces share the space equally. One whose withheld files do not all fit is listed as over its share,
    so that the operator does not assume that the unlisted files exist.
    """
    entries, crowded, room = [], set(over_share), _LONGEST_WITHHELD
    for place, namespace in enumerate(sorted(withheld, key=lambda name: (len(withheld[name]), name))):
        allowed = room // (len(withheld) - place) - len(namespace) - 2
        digests = sorted(withheld[namespace])[: max(allowed // _DIGEST_CHARACTERS, 0)]
        if digests:
            entries.append(f"{namespace}:{base64.b64encode(b''.join(digests)).decode()}")
            room -= len(entries[-1]) + 1
        if len(digests) < len(withheld[namespace]):
            crowded.add(namespace)
    listed = "".join(f"{namespace}," for namespace in sorted(crowded))
    texts = {
        names.AGENT_WITHHELD_ANNOTATION: ",".join(entries),
        names.AGENT_OVER_SHARE_ANNOTATION: listed[:_LONGEST_OVER_SHARE].rpartition(",")[0],
    }
    return {name: text for name, text in texts.items() if text}


def over_share(annotations: Mapping[str, str]) -> frozenset[str]:
    text = annotations.get(names.AGENT_OVER_SHARE_ANNOTATION, "")
    return frozenset(filter(None, text[:_LONGEST_OVER_SHARE].split(",")))


def withheld(annotations: Mapping[str, str]) -> frozenset[tuple[str, bytes]]:
    """Returns the namespace and the digest of each withheld file."""
    found: set[tuple[str, bytes]] = set()
    for entry in annotations.get(names.AGENT_WITHHELD_ANNOTATION, "")[:_LONGEST_WITHHELD].split(","):
        namespace, _, text = entry.partition(":")
        with suppress(ValueError):
            packed = base64.b64decode(text, validate=True)
            starts = range(0, len(packed), _DIGEST_BYTES)
            found.update((namespace, packed[start : start + _DIGEST_BYTES]) for start in starts)
    return frozenset(found)
