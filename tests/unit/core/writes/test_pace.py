"""Links against producers of every temper, on a clock that moves in steps of 10 ms."""

import random

import pytest

from credhealer.core.writes.budget import LINK_BUDGET
from credhealer.core.writes.pace import Pace

STEP = 0.01


class Match:
    """`gaps` yields the time between the producer's own tokens; `reaction` is how soon it undoes a link."""

    def __init__(
        self, gaps=(), reaction=None, reacts_with_a_new_token=True, seconds=600, signs_every=STEP / 2
    ):
        pace, gaps, start = Pace(), iter(gaps), 1000.0
        pace.note_first_token(start)
        own_at, reaction_at, is_linked = start + next(gaps, 1e9), None, False
        self.links, self.linked, self.contested, self.tokens = [], 0, [], 0
        steps = round(seconds / STEP)
        for step in range(steps):
            now = start + step * STEP
            if now >= own_at:
                if now // signs_every != pace.token_at // signs_every:
                    pace.note_new_token(now)
                elif is_linked:
                    pace.note_erased_link(now)
                own_at, is_linked = now + next(gaps, 1e9), False
                self.tokens += 1
            elif reaction_at and now >= reaction_at:
                reaction_at, is_linked = None, False
                if reacts_with_a_new_token:
                    pace.note_new_token(now)
                else:
                    pace.note_erased_link(now)
            elif not is_linked and pace.is_contested(LINK_BUDGET, now):
                self.contested.append(now - start)
            elif not is_linked and not pace.hold(LINK_BUDGET, now):
                if pace.begin_link(now):
                    pace.charge(LINK_BUDGET, now)
                self.links.append(now - start)
                is_linked, reaction_at = True, reaction and now + reaction
            self.linked += is_linked / steps


def every(gap, jitter=0.0):
    chance = random.Random(7)
    while True:
        yield gap * chance.uniform(1 - jitter, 1 + jitter)


@pytest.mark.parametrize(("gap", "jitter"), [(0.2, 0), (1, 0), (1, 0.5), (3, 0.2), (10, 0.1), (25, 0.1)])
def test_a_producer_that_rotates_of_its_own_accord_stays_linked(gap, jitter):
    match = Match(every(gap, jitter), seconds=1200)
    assert match.contested == []
    assert match.linked > 0.9
    assert len(match.links) >= match.tokens * 0.97


@pytest.mark.parametrize("gap", [0.2, 0.4, 0.8])
def test_so_does_one_that_signs_the_same_token_more_than_once_in_a_second(gap):
    match = Match(every(gap, 0.4), signs_every=1)
    assert match.contested == []
    assert match.linked > 0.9


def test_a_failing_provider_that_backs_off_is_never_contested():
    match = Match([0.05 * 2**number for number in range(13)])
    assert match.contested == []
    assert match.linked > 0.95


@pytest.mark.parametrize("with_a_new_token", [True, False])
@pytest.mark.parametrize("reaction", [0.02, 0.5, 3])
def test_a_producer_that_reacts_is_contested_within_a_few_rounds(reaction, with_a_new_token):
    match = Match(reaction=reaction, reacts_with_a_new_token=with_a_new_token)
    assert len([moment for moment in match.links if moment < match.contested[0]]) <= 6
    assert len(match.links) <= 5 + 600 / 30


@pytest.mark.parametrize("gap", [2, 10, 120])
def test_tokens_of_its_own_do_not_buy_a_producer_that_also_reacts_a_fight(gap):
    match = Match(every(gap), reaction=0.02)
    assert match.contested[0] < 5
    assert len(match.links) <= 5 + 600 / 30


def test_a_late_link_waits_for_a_busy_producers_next_token_or_for_its_silence():
    pace = Pace()
    pace.note_first_token(100)
    pace.note_new_token(102)
    assert [pace.wait(LINK_BUDGET, now) for now in (102.9, 103.5, 106, 107)] == [0, 3.5, 1, 0]
    pace.note_new_token(702)
    assert pace.wait(LINK_BUDGET, 1301.9) == 0


def test_a_link_that_never_finds_its_moment_is_reported():
    pace, said = Pace(), []
    for second in range(100, 140):
        pace.note_new_token(second)
        said.append(pace.is_contested(LINK_BUDGET, second + 0.9))
        pace.hold(LINK_BUDGET, second + 0.9)
    assert (any(said[:30]), said[-1]) == (False, True)
