"""Finds Secrets that register the same server with a tool that uses only one of them."""

from collections import defaultdict
from collections.abc import Sequence

from credhealer.core.facts import Subject

Registration = tuple[str, bytes]  # the namespace, and a digest of the server


def registration(subject: Subject) -> Registration | None:
    credential, secret = subject.credential, subject.secret
    if credential and credential.server and secret and secret.source.is_one_for_each_server:
        return subject.namespace, credential.server_digest
    return None


def matched(subjects: Sequence[Subject]) -> list[Subject]:
    """Returns the subjects, each with the name of another that has the same registration."""
    names: dict[Registration | None, list[str]] = defaultdict(list)
    for subject in subjects:
        if found := registration(subject):
            names[found].append(subject.name)
    return [
        one._replace(same_server_as=next((name for name in names[registration(one)] if name != one.name), ""))
        for one in subjects
    ]
