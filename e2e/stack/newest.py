"""Prints the arguments of each weekly run of `make stack`, as a JSON list.

There is one run for the newest patch release of each line of Cluster API that is supported, and one for the
pinned release, with which the token file's scenarios still run. All have the newest kustomize-controller.
"""

import json
import re
from collections.abc import Iterable

from e2e.tools import CLUSTER_API, CONTROLLERS, published_versions

# Cluster API gives standard support to its two newest lines, and maintenance to the one before.
_SUPPORTED_LINES = 3


def newest_of_each_line(versions: Iterable[str]) -> list[str]:
    """Returns the newest patch release of each line, the newest line first. Pre-releases do not count."""
    releases = sorted(
        tuple(map(int, one[1:].split("."))) for one in versions if re.fullmatch(r"v\d+\.\d+\.\d+", one)
    )
    newest = {release[:2]: release for release in releases}
    return [".".join(map(str, release)) for release in reversed(newest.values())]


def main() -> None:
    flux = f"--flux={newest_of_each_line(published_versions(CONTROLLERS['kustomize-controller']))[0]}"
    supported = newest_of_each_line(published_versions(CLUSTER_API))[:_SUPPORTED_LINES]
    print(json.dumps([*(f"--cluster-api={version} {flux}" for version in supported), flux]))


if __name__ == "__main__":
    main()
