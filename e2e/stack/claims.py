"""Claims, each with a control that must fail the same test."""

import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from typing import NamedTuple, TypeVar

from e2e.local.wait import wait_for
from e2e.stack import say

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


def comes_true(condition: Callable[[], object], timeout: float = 60) -> bool:
    try:
        return bool(wait_for(condition, timeout=timeout))
    except TimeoutError:
        return False


def side_by_side(scenarios: Mapping[str, Iterable[Claim]]) -> dict[str, list[Claim]]:
    """Runs each generator in a thread. An exception fails its own scenario, and the others go on."""

    def play(title: str) -> tuple[str, list[Claim]]:
        claims: list[Claim] = []
        try:
            claims.extend(scenarios[title])
        except Exception:
            claims.append(Claim("It runs to its end", False, traceback.format_exc()))
        say(f"Over: {title}")
        return title, claims

    # An interrupt does not wait for this pool's threads, as it would for an executor's.
    with ThreadPool(len(scenarios)) as pool:
        return dict(pool.map(play, scenarios, chunksize=1))


def report(scenarios: Mapping[str, Sequence[Claim]]) -> bool:
    """Prints them, and returns whether all passed."""
    for title, claims in scenarios.items():
        print(f"\n{title}")
        for each in claims:
            print(f"  {'ok    ' if each.passed else 'FAILED'} {each.text}\n           {each.figures}")
    results = [each.passed for claims in scenarios.values() for each in claims]
    print(f"\n{results.count(True)} passed, {results.count(False)} failed", flush=True)
    return all(results)
