"""The remedies: everything that credhealer does about a credential, besides reporting on it.

Each is a package here. Its module `remedy` defines `REMEDY`, which the operator and `credhealer revert` use.
It may also have a module `inspector` that defines `INSPECTOR`, which `credhealer check` uses. They are
separate modules so that `check` starts without importing the operator.
"""

import importlib
import importlib.util
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from credhealer.controller.remedy import Remedy
    from credhealer.remedies.inspector import Inspector


def all_remedies() -> "list[type[Remedy[Any]]]":
    return list(_defined("remedy", "REMEDY").values())


def new_inspectors() -> "dict[str, Inspector]":
    """Returns an inspector for each remedy that has one, by the name of the remedy's package."""
    return {name: inspector() for name, inspector in _defined("inspector", "INSPECTOR").items()}


def _defined(module: str, attribute: str) -> dict[str, Any]:
    paths = {
        one.name: f"{__name__}.{one.name}.{module}" for one in pkgutil.iter_modules(__path__) if one.ispkg
    }
    return {
        name: getattr(importlib.import_module(path), attribute)
        for name, path in paths.items()
        if importlib.util.find_spec(path)
    }
