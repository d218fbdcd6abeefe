"""What a file in `sources` or `readers` defines, and how such files are found."""

import importlib
import pkgutil
from typing import Any


def defined_in(package: str, name: str) -> list[Any]:
    """Imports each module of the package, and returns the attribute `name` of those that define it."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    modules = [importlib.import_module(module.name) for module in found]
    return [getattr(module, name) for module in modules if hasattr(module, name)]
