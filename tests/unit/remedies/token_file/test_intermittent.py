"""The status of a Secret that has its link only now and then, because its producer writes so often."""

import pytest

from credhealer.remedies.token_file.consumers.state import AgentState, Coverage
from tests.unit.core.health.story import HEALING, Story, checked
from tests.unit.remedies.token_file.test_usage import STEADY, agent, seen_by


def become_busy(**sightings):
    story = seen_by(Story().issue().link(), agent("a"), **sightings)
    story.judge()
    story.context = HEALING._replace(is_intermittent=True)
    return story


def verdicts(story, seconds):
    """Rotates every 10 s, with every third token linked, and returns each change of the two conditions."""
    seen = []
    for number in range(seconds // 10):
        story.issue(after=10)
        status = (story.link() if number % 3 == 2 else story).judge()
        said = [status.condition(type_).verdict for type_ in ("Reloadable", "InUse")]
        seen += [said] * (said not in seen[-1:])
    return [[(one.status, one.reason) for one in said] for said in seen]


def test_it_is_steady_and_quiet_while_consumers_stay_healed():
    story = become_busy(a=STEADY)
    assert verdicts(story, 2000) == [[(True, "Linked"), (True, "Reloading")]]
    assert "only now and then" in story.status.condition("Reloadable").message
    assert story.events == []


def test_a_consumer_that_connected_while_the_link_was_out_is_reported():
    story = become_busy()
    assert verdicts(story, 2000) == [
        [(None, "Contested"), (None, "AwaitingReconnect")],
        [(False, "Contested"), (False, "NotReloading")],
    ]
    assert story.events == [("Warning", "Contested"), ("Warning", "NotReloading")]


def test_a_consumer_that_turns_out_to_be_healed_costs_no_event():
    story = become_busy()
    verdicts(story, 60)
    assert verdicts(seen_by(story, agent("a"), a=STEADY), 60) == [[(True, "Linked"), (True, "Reloading")]]
    assert story.events == []


@pytest.mark.parametrize("has_link", [True, False])
def test_check_agrees_with_the_operator_whichever_revision_it_reads(has_link):
    story = become_busy(a=STEADY).issue(after=10)
    reported = (story.link() if has_link else story).judge()
    assert checked(story.subject(), story.now, reported).condition("Reloadable") == reported.condition(
        "Reloadable"
    )


def test_an_agents_restart_changes_nothing():
    story = become_busy(a=STEADY).issue(after=10)
    before = story.judge().condition("Reloadable")
    story.context = story.context._replace(coverage=Coverage(AgentState.NONE, is_restarting=True))
    assert story.judge(after=5).condition("Reloadable") == before
