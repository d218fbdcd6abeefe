"""What stops a revert before it changes anything: whoever works now, and would fail without the operator."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from credhealer.revert.mirror_readers import Mirror


class Blocker(NamedTuple):
    problem: str
    remedies: tuple[str, ...]

    def __str__(self) -> str:
        return "\n  ".join((self.problem, *self.remedies))


def of_mirrors(mirrors: Iterable[Mirror]) -> Iterator[Blocker]:
    """Yields a blocker for each mirror that is read, or whose readers could not all be listed."""
    for mirror in mirrors:
        remedies = [
            f"{reader} reads it. Change {place} to name the Secret {mirror.source}"
            + (", in whatever creates this pod." if reader.startswith("Pod ") else ".")
            for reader, place in sorted(mirror.readers.items())
        ]
        if mirror.unlisted:
            remedies.append(
                f"It may have readers among {' and '.join(sorted(mirror.unlisted))}, which could not be "
                "listed. Grant the right to list them, or make sure yourself that none names the mirror."
            )
        if remedies:
            problem = (
                f"Only the operator updates the mirror {mirror.namespace}/{mirror.name}, so its readers "
                "would be locked out when its token expires."
            )
            yield Blocker(problem, tuple(remedies))
