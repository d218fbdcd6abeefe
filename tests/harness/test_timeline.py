import pytest

from e2e.stack.timeline import Moment, Timeline


@pytest.mark.parametrize(
    ("seen", "story"),
    [
        ([("A", 0), ("A", 1), ("", 1), ("A", 1), ("B", 1)], ["A", "disconnect", "B"]),
        ([("", 0), ("A", 0), ("B", 0), ("", 0), ("A", 0)], ["A", "B", "A"]),
        ([("A", 0), ("", 1), ("B", 1), ("B", 2)], ["A", "disconnect", "B", "disconnect"]),
    ],
)
def test_a_story_passes_over_the_absence_of_a_reason_and_nothing_else(seen, story):
    timeline = Timeline(Moment(0, reason, 0, disconnects) for reason, disconnects in seen)
    assert timeline.story == story
