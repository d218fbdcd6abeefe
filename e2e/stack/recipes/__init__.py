"""The manual's recipes, each run with its real tool, the example file as it is shipped, and a control.

A recipe is a module or a package here that has the functions of `Recipe`.
"""

import importlib
import pkgutil
from typing import Protocol, cast

from e2e.stack.claims import Claim
from e2e.stack.site import Site

NAMES = [found.name.replace("_", "-") for found in pkgutil.iter_modules(__path__)]


class Recipe(Protocol):
    def download(self) -> None:
        """Fetches and builds the recipe's programs, before the stack loses its network."""

    def run(self, site: Site) -> dict[str, list[Claim]]:
        """Plays the recipe's scenarios, and returns the claims of each under its title."""


def named(name: str) -> Recipe:
    return cast(Recipe, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
