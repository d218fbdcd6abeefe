"""The annotation by which a grant's Secret says what credhealer has put into it."""

import json
import sys

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation, key_of, label
from credhealer.core.facts import GrantMarks

_LONGEST_ANNOTATION = 24 * 1024
_MOST_KEYS, _MOST_LABELS = 4, 66


def marks_in(secret: Manifest) -> GrantMarks | None:
    """Returns None unless a grant has made this very Secret. A copy has the annotation, but another name."""
    if (grant := label(secret, names.GRANT_LABEL)) is None:
        return None
    labels, data = secret["metadata"]["labels"], secret.get("data") or {}
    try:
        noted = json.loads(annotation(secret, names.GRANT_ANNOTATION, _LONGEST_ANNOTATION) or "")
        keys = tuple(sys.intern(key) for key in noted["keys"][:_MOST_KEYS])
        ours = tuple(sys.intern(key) for key in noted["labels"][:_MOST_LABELS])
        marks = GrantMarks(
            sys.intern(grant),
            sys.intern(noted["source"][: 2 * names.LONGEST_NAME]),
            str(noted["digest"])[:12],
            int(noted["renewAt"]),
            keys,
            tuple((key, labels.get(key) and sys.intern(labels[key])) for key in ours),
            proof=str(noted["proof"])[:12],
            is_whole=all(key in data for key in keys),
            is_disposable=noted.get("delete") is True,
            has_ended=noted.get("ended") is True or "deletionTimestamp" in secret["metadata"],
            awaits_revocation=noted.get("revoking") is True,
            cluster_name=str(noted.get("cluster", ""))[: names.LONGEST_NAME],
        )
        return marks if noted["secret"] == key_of(secret) else None
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None


def annotation_for(secret_key: str, marks: GrantMarks) -> dict[str, str]:
    noted = {
        "secret": secret_key,
        "source": marks.source,
        "digest": marks.digest,
        "proof": marks.proof,
        "renewAt": marks.renewal_time,
        "keys": marks.keys,
        "labels": [key for key, _ in marks.labels],
        "delete": marks.is_disposable,
        "ended": marks.has_ended,
    }
    if marks.awaits_revocation:  # absent otherwise, so that an upgrade rewrites no Secret
        noted["revoking"] = True
    if marks.cluster_name:
        noted["cluster"] = marks.cluster_name
    return {names.GRANT_ANNOTATION: json.dumps(noted, separators=(",", ":"))}


def proof_for(secret_key: str, origin_uid: str) -> str:
    """`origin_uid` is the UID of the Cluster, or of the Secret that the grant has selected."""
    return names.short_digest(secret_key, origin_uid)
