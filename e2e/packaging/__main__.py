"""Builds the wheel, the chart, the image, its SBOM and their checksums into dist/, and may push them."""

import argparse
import re
import subprocess
import sys

from e2e import ROOT
from e2e.packaging import Dist, artifacts, image
from e2e.tools import MissingTool

# Without a dot or a port, an engine would take the first part for an account of its default registry.
_REGISTRY = re.compile(r"(localhost|[-\w]+(\.[-\w]+)+|[-\w]+(?=:))(:\d+)?(/[a-z0-9]+([-._]+[a-z0-9]+)*)*")


def registry(text: str) -> str:
    name = text.removeprefix("oci://").rstrip("/")
    if not _REGISTRY.fullmatch(name):
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST[:PORT][/PATH], with the path in lower case")
    return name


def main() -> None:
    parser = argparse.ArgumentParser("make release", description=__doc__)
    parser.add_argument("--registry", type=registry, help="push the image and the chart there")
    parser.add_argument("--base", help=f"the image to build on, or {image.STAND_IN}")
    options, dist = parser.parse_args(), Dist(ROOT / "dist")
    artifacts.build(dist, options.base)
    install = artifacts.push(dist, options.registry) if options.registry else None
    for file in (dist.wheel, dist.chart, dist.image, dist.sbom, dist.checksums):
        print(file.relative_to(ROOT))
    if options.base == image.STAND_IN:
        print("The image has a stand-in base, for trials only. For production, leave BASE_IMAGE unset.")
    if install:
        print(f"Pushed:\n{dist.pushed.read_text()}To install it so that it only reports, and heals nothing:")
        print(install, "-n credhealer --create-namespace --set mode=observe")


if __name__ == "__main__":
    try:
        main()
    except (MissingTool, ChildProcessError, subprocess.CalledProcessError) as failure:
        sys.exit(str(failure))
