"""How the rules for linking rank, and the budget of writes."""

import pytest

from credhealer.core.extension.reader import Use
from credhealer.core.readers import flux
from credhealer.core.writes.budget import LINK_BUDGET, WIRING_BUDGET
from credhealer.remedies.token_file.consumers.state import AgentState, Coverage
from credhealer.remedies.token_file.link.messages import reloadable
from credhealer.remedies.token_file.link.rules import Action
from tests.unit.core.health.story import HEALING, Story, core

LINK, KEEP, UNLINK = Action


def covered(agents=AgentState.LIVE, **rest):
    return {"coverage": Coverage(agents, **rest)}


def linked_story(policy=None):
    story = Story().issue()
    story.secret["metadata"]["annotations"] = {"credhealer.io/link": policy} if policy else {}
    return story.link()


@pytest.mark.parametrize(
    ("circumstance", "for_a_plain_one", "for_a_linked_one", "is_waived"),
    [
        (
            {"uses": (Use("Kustomization", "a", "b", flux.READER),)},
            (UNLINK, "StrictConsumer"),
            (UNLINK, "StrictConsumer"),
            True,
        ),
        ({"unlisted": flux.READER}, (KEEP, "StrictConsumer"), (LINK, "Linked"), True),
        (
            covered(managers=core("capi:v1.14.4")),
            (UNLINK, "UnsupportedConsumer"),
            (UNLINK, "UnsupportedConsumer"),
            False,
        ),
        (covered(AgentState.STUCK), (UNLINK, "AgentStuck"), (UNLINK, "AgentStuck"), False),
        (covered(AgentState.NONE), (KEEP, "NoAgent"), (KEEP, "NoAgent"), False),
        (covered(AgentState.UNPROVEN), (KEEP, "NoAgent"), (KEEP, "NoAgent"), False),
        ({"producer_reverts_link": True}, (KEEP, "Contested"), (LINK, "Linked"), False),
        (
            covered(AgentState.STUCK) | {"producer_reverts_link": True},
            (UNLINK, "AgentStuck"),
            (UNLINK, "AgentStuck"),
            False,
        ),
    ],
)
def test_each_circumstance_has_its_action_and_always_waives_only_flux(
    circumstance, for_a_plain_one, for_a_linked_one, is_waived
):
    def outcome(story):
        context = dict(circumstance)
        story.uses, story.context = context.pop("uses", ()), HEALING._replace(**context)
        return story.plan().action, reloadable(story.plan()).reason

    assert outcome(Story().issue()) == for_a_plain_one
    assert outcome(linked_story()) == for_a_linked_one
    assert (outcome(linked_story("always").issue())[0] is LINK) == is_waived


def test_a_consumer_with_no_agent_makes_reloadable_false_but_the_others_get_their_link():
    story = linked_story()
    story.context = HEALING._replace(**covered(gap="One has none."))
    assert (story.plan().action, reloadable(story.plan())) == (LINK, (False, "NoAgent", "One has none."))


def test_after_a_restart_linked_stands_until_the_lease_shows_otherwise_but_not_without_the_link():
    story = linked_story()
    before = story.judge()
    story.context = HEALING._replace(**covered(AgentState.UNPROVEN))
    assert story.judge(after=5) == before
    assert story.issue(after=5).judge().condition("Reloadable").status == "Unknown"


def test_contested_does_not_flap_with_each_link_that_is_put_back():
    story = Story().issue()
    story.context = HEALING._replace(producer_reverts_link=True)
    assert [story.reason("Reloadable"), story.link().reason("Reloadable")] == ["Contested"] * 2
    story.context = HEALING
    assert story.reason("Reloadable") == "Linked"


def test_a_link_that_was_forced_is_no_proof_that_the_token_rotates():
    story = Story().write("opaque")
    story.secret["metadata"]["annotations"] = {"credhealer.io/link": " Always "}
    assert story.link().reason("Reloadable") == "Linked"
    story.secret["metadata"]["annotations"] = {}
    assert story.reason("Reloadable") == "AwaitingRotation"


def writes_allowed(budget, moments):
    bucket_full_at, allowed = 0, []
    for now in moments:
        if not budget.wait(bucket_full_at, now):
            bucket_full_at = budget.spend(bucket_full_at, now)
            allowed.append(now)
    return allowed


def test_a_budget_allows_its_burst_and_then_one_each_interval_and_saves_up_no_more_than_a_burst():
    assert writes_allowed(LINK_BUDGET, range(100)) == [0, 1, 2, 3, 4, 30, 60, 90]
    assert writes_allowed(LINK_BUDGET, [0] * 9 + [9000] * 9) == [0] * 5 + [9000] * 5
    assert writes_allowed(WIRING_BUDGET, range(4000)) == [0, 1, 2, 1800, 3600]
    assert LINK_BUDGET.wait(bucket_full_at=150, now=10) == 20
