"""Claims, each with a control that must fail the same test."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

Figure = TypeVar("Figure")


class Claim(NamedTuple):
    text: str
    passed: bool
    figures: str


def claim(text: str, holds: Callable[[Figure], bool], ours: Figure, control: Figure, against: str) -> Claim:
    """`against` says what the control is."""
    remark = ", and the control does not fail" if holds(control) else ""
    return Claim(text, holds(ours) and not holds(control), f"{ours}; {against}: {control}{remark}")


def premise(text: str, passed: bool, figure: object) -> Claim:
    """That the scenario took place as it was meant to."""
    return Claim(text, passed, str(figure))


def report(scenarios: Mapping[str, Sequence[Claim]]) -> bool:
    """Prints them, and returns whether all passed."""
    for title, claims in scenarios.items():
        print(f"\n{title}")
        for each in claims:
            print(f"  {'ok    ' if each.passed else 'FAILED'} {each.text}\n           {each.figures}")
    results = [each.passed for claims in scenarios.values() for each in claims]
    print(f"\n{results.count(True)} passed, {results.count(False)} failed", flush=True)
    return all(results)
