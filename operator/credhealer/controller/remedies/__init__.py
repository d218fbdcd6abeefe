"""The remedies: everything that credhealer does about a credential, besides reporting on it.

To add one, add a module here that defines `REMEDY`, a subclass of `base.Remedy`. `credhealer run`,
`credhealer revert` and the status all go through `all_remedies`.
"""

from typing import Any

from credhealer.controller.remedies.base import Remedy
from credhealer.core.extension import defined_in


def all_remedies() -> list[type[Remedy[Any]]]:
    """Returns the remedies in the order in which they are applied, and reverted."""
    return sorted(defined_in(__name__, "REMEDY"), key=lambda remedy: remedy.order)
