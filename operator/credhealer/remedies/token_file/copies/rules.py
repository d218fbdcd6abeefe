"""Recognises copies of a linked Secret, which tools such as Reflector and Kyverno make in other namespaces.

A copy carries the source's `tokenFile`. Only someone who can read the source knows that file's name, so
no other namespace can pose as a copy. Unlinking the source takes the name out of the copy too, so a copy
that matters is remembered in the source's status, until it is deleted or stops mattering.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from credhealer.core.classify import secret_fingerprint
from credhealer.core.facts import Copy, CredentialFacts, Subject
from credhealer.core.link import is_our_link
from credhealer.core.models import ReportedCopy, Status

# One copy is enough to hold a link back, and the next is recognised when these have gone.
MOST_REMEMBERED = 20


def own_file(subject: Subject) -> str | None:
    """Returns the name of the token file that an agent keeps for this Secret, if one would."""
    is_served = subject.secret and subject.secret.source.allows_links
    return subject.credential.token_file_name if is_served and subject.credential else None


def foreign_files(subject: Subject) -> dict[str, set[bytes]]:
    """Returns the other Secrets' token files that this one names, each with where it would send the token."""
    found: dict[str, set[bytes]] = {}
    for credential in _credentials(subject):
        name = posixpath.basename(credential.token_file or "")
        if is_our_link(name) and name != credential.token_file_name:
            found.setdefault(name, set()).add(credential.destination)
    return found


def as_copy_of(
    source: Subject, other: Subject, before: Copy | None, knows_readers: bool = True
) -> Copy | None:
    """Returns what to remember of `other`, or None unless it is a copy that the source's link would harm.

    `before` is what was remembered so far. Without `knows_readers`, a remembered reader is assumed to remain.
    """
    if not other.secret:
        return None
    fingerprint = secret_fingerprint(other.secret.uid)
    before = before if before and before.fingerprint == fingerprint else None
    expected = {source.credential.destination} if source.credential else None
    if named := foreign_files(other).get(own_file(source) or ""):
        is_redirected = named != expected
    elif before:
        is_redirected = before.is_redirected and {one.destination for one in _credentials(other)} != expected
    else:
        return None
    reader = next((use.reader.name for use in other.strict_readers), "")
    if before and not knows_readers:
        reader = reader or before.rejected_by
    copy = Copy(f"{other.namespace}/{other.name}", fingerprint, reader, is_redirected)
    return copy if reader or is_redirected else None


def matched(subjects: Sequence[Subject]) -> list[Subject]:
    """Returns the subjects, each with its copies among the others, or with the source that it redirects."""
    sources = {own_file(source): (place, source) for place, source in enumerate(map(_as_stored, subjects))}
    copies_of: dict[int, list[Copy]] = defaultdict(list)
    result = list(subjects)
    for place, other in enumerate(subjects):
        for source_place, source in (sources[file] for file in foreign_files(other) if file in sources):
            if source_place != place and (copy := as_copy_of(source, other, None)):
                copies_of[source_place].append(copy)
                if copy.is_redirected:
                    result[place] = other._replace(redirects=f"{source.namespace}/{source.name}")
    for place, found in copies_of.items():
        result[place] = result[place]._replace(copies=most_important(found))
    return result


def _as_stored(subject: Subject) -> Subject:
    """Treats the link in a manifest without a UID as that Secret's own.

    The token file's name is derived from the UID, so it cannot be computed for such a manifest.
    """
    credential, inspection = subject.credential, subject.inspection
    if not (subject.secret and inspection and credential and is_our_link(credential.token_file)):
        return subject
    if subject.secret.uid:
        return subject
    own = credential._replace(token_file_name=posixpath.basename(credential.token_file or ""))
    return subject._replace(inspection=inspection._replace(credential=own))


def most_important(copies: list[Copy]) -> tuple[Copy, ...]:
    """Returns as many as a status remembers, with the redirected ones first."""
    return tuple(sorted(copies, key=lambda copy: (not copy.is_redirected, copy.key))[:MOST_REMEMBERED])


def recalled(status: Status | None) -> dict[str, Copy]:
    """Returns the copies that a status remembers, by "namespace/name"."""
    found = (
        Copy(f"{one.namespace}/{one.name}", one.fingerprint, one.rejected_by or "", bool(one.redirected))
        for one in (status and status.copies) or ()
    )
    return {copy.key: copy for copy in found}


def reported(copy: Copy) -> ReportedCopy:
    namespace, _, name = copy.key.partition("/")
    return ReportedCopy(
        namespace=namespace,
        name=name,
        fingerprint=copy.fingerprint,
        rejected_by=copy.rejected_by or None,
        redirected=copy.is_redirected or None,
    )


def _credentials(subject: Subject) -> Iterator[CredentialFacts]:
    return (part.credential for _, part in subject.parts() if part.credential)
