"""The test for a loop through the webhook, at speeds too slow for a real API server."""

import pytest

from credhealer.core.writes.loops import PAUSE, LoopDetector, Phase

GAPS = [0.01, 0.35, 2, 10, 60, 119]


def play(gap, seconds, is_chasing, stops_after=None):
    """Returns whether each of the producer's writes was stored linked, and when the Secret was paused."""
    detector, is_linked, stored, paused, now = LoopDetector(), True, [], [], 0.0
    while now < seconds:
        wants_to_write = is_linked if is_chasing else stops_after is None or len(stored) < stops_after
        phase = detector.phase(now + gap)
        if wants_to_write:
            now += gap
            had_link, is_linked = is_linked, phase in (Phase.NORMAL, Phase.WAITING)
            detector.note_revision(had_link, is_linked, True, now)
            stored.append(is_linked)
        elif wait := detector.wait(now):
            paused += [now] * (detector.phase(now) is Phase.PAUSED)
            now += wait + 1e-6
        elif not is_linked:  # the operator links it
            is_linked = True
            detector.note_revision(False, True, False, now)
        else:
            break
    return stored, paused


@pytest.mark.parametrize("gap", GAPS)
def test_a_loop_is_stopped_at_any_speed_and_stopped_sooner_when_it_resumes(gap):
    stored, paused = play(gap, 30 * gap + 60, is_chasing=True)
    assert paused
    assert len(stored) <= 50

    later, _ = play(gap, 86400, is_chasing=True)
    assert len(later) <= 50 + 4 * 86400 / PAUSE


@pytest.mark.parametrize("gap", GAPS)
def test_a_producer_that_writes_by_itself_is_never_paused_and_seldom_tested(gap):
    stored, paused = play(gap, 5000 * gap, is_chasing=False)
    assert paused == []
    assert 0 < stored.count(False) <= 8


def test_routine_rotations_are_never_tested():
    assert all(play(180, 86400, is_chasing=False)[0])


@pytest.mark.parametrize("writes", range(38, 45))
def test_a_producer_that_happens_to_stop_during_a_test_is_not_paused(writes):
    assert play(0.5, 3600, is_chasing=False, stops_after=writes)[1] == []
