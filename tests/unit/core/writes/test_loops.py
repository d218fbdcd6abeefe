"""The webhook's guard against loops, at speeds too slow for a real API server."""

import pytest

from credhealer.core.writes.loops import MOST_EDITS, PAUSE, LoopGuard


def edits_until_paused(gap, token_of, version_of=str, most=10_000):
    guard = LoopGuard()
    for number in range(1, most + 1):
        guard.note_edit(version_of(number), token_of(number), now := number * gap)
        if guard.wait(now):
            assert (guard.wait(now + PAUSE - 1) > 0, guard.wait(now + PAUSE + 1)) == (True, 0)
            return number
    return None


@pytest.mark.parametrize("gap", [0.01, 0.35, 2, 10, 60, 119])
def test_a_producer_that_rewrites_the_same_token_is_stopped_at_any_speed(gap):
    assert edits_until_paused(gap, lambda _: "same") == MOST_EDITS


@pytest.mark.parametrize("gap", [0.01, 0.35, 0.65])
def test_one_that_answers_with_a_new_token_is_stopped_by_its_speed(gap):
    assert edits_until_paused(gap, str) == MOST_EDITS


@pytest.mark.parametrize("gap", [0.7, 1, 2, 180])
def test_one_that_writes_a_new_token_about_once_a_second_or_less_is_never_stopped(gap):
    assert edits_until_paused(gap, str) is None


def test_writes_that_store_nothing_are_no_loop():
    assert edits_until_paused(0.01, lambda _: "same", version_of=lambda _: "7") is None
