"""The count is that of a control's disconnects, which is not that of the rotations."""

import pytest

from credhealer.remedies.token_file.usage.survival import follow

HOUR = 3600


def counted(life, period, duration, reads_until=float("inf")):
    twin, count = None, 0
    for now in range(0, duration + 1, period):
        last_read = min(max(now - 30, 0), reads_until)
        twin, has_survived = follow(twin, now + life, now, last_read if now - last_read <= 80 else None)
        count += has_survived
    return count


def disconnects_of_a_control(life, period, duration):
    """It probes every 10 s, the server forgives 10 s, and it reconnects with the newest token."""
    end, count = life, 0
    for now in range(0, duration + 1, 10):
        if now > end + 10:
            end, count = now // period * period + life, count + 1
    return count


@pytest.mark.parametrize(("life", "period"), [(900, 600), (900, 300), (900, 60), (900, 1), (HOUR, 600)])
def test_it_is_the_controls_disconnects(life, period):
    control = disconnects_of_a_control(life, period, 6 * HOUR)

    assert control >= 5
    assert control - 1 <= counted(life, period, 6 * HOUR) <= control


def test_nothing_is_counted_once_the_reads_have_stopped():
    assert counted(900, 60, 6 * HOUR, reads_until=890) == 0
    assert counted(900, 60, 6 * HOUR, reads_until=1000) == 1


@pytest.mark.parametrize("period", [870, 1080], ids=["too late to be reread", "after its end"])
def test_a_token_that_is_not_replaced_in_time_is_not_survived(period):
    assert counted(900, period, 6 * HOUR) == 0


def test_a_token_with_no_end_is_never_counted():
    assert follow(None, None, 100, 90) == (None, False)
