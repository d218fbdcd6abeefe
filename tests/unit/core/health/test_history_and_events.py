"""What a status remembers, and which of its changes become Events."""

from credhealer.core.api.times import rfc3339
from credhealer.core.health.events import transitions
from credhealer.remedies.token_file.consumers.state import AgentState, Coverage
from tests import samples
from tests.unit.core.health.story import HEALING, START, Story


def met():
    story = Story().issue()
    story.link().judge()
    return story


def test_time_and_a_link_change_no_history_and_time_alone_no_status():
    story = Story().issue()
    first = story.judge()
    assert story.judge(after=700) == first
    linked = story.link().judge()
    assert (linked.fingerprints, linked.last_change) == (first.fingerprints, None)


def test_a_rotation_is_dated_from_its_write_even_if_it_is_seen_late():
    story = met()
    story.issue(after=100).judge(after=50)
    status = story.issue(after=550).judge(after=7)
    assert (status.token_rotations, status.rotation_intervals) == (2, [600])
    assert status.last_rotation_time == status.last_change.time == rfc3339(START + 700)


def test_a_write_that_the_server_dates_in_the_future_is_dated_now():
    assert met().write("next", after=10, clock_error=3600).judge().last_change.time == rfc3339(START + 10)


def test_a_broken_spell_loses_no_history():
    story = met()
    story.issue(after=10).judge()
    assert story.write(b"users: [", after=10).judge().token_rotations == 1
    assert story.issue(after=10).judge().token_rotations == 2


def test_a_recreated_secret_counts_no_rotation_and_is_not_at_once_late():
    story = Story()
    for number in range(4):
        story.write(f"token-{number}", after=100).judge()
    story.secret["metadata"]["uid"] = "second"
    assert story.write("token-3", after=5000).judge().token_rotations == 3
    assert story.reason("Fresh") == "OnTime"


def test_a_transition_time_moves_with_the_status_and_not_with_the_reason():
    story = met()
    story.judge(after=900)
    ready = story.write(b"users: [", after=60).judge().condition("Ready")
    assert (ready.reason, ready.last_transition_time) == ("Malformed", rfc3339(START + 900))


def test_meeting_a_credential_is_an_event_only_if_it_is_broken():
    unlinked, broken = Story().issue(), Story().write(b"users: [")
    unlinked.context = HEALING._replace(coverage=Coverage(AgentState.NONE))
    assert (unlinked.reason("Reloadable"), broken.reason("Ready")) == ("NoAgent", "Malformed")
    assert (unlinked.events, broken.events) == ([], [("Warning", "Malformed")])


def test_rotations_are_no_event_and_an_outage_is_one_for_each_step_and_for_the_recovery():
    story = met()
    for _ in range(5):
        story.issue(after=600).link().judge()
    assert story.events == []
    for _ in range(20):
        story.judge(after=60)
    assert story.events == [("Warning", "RotationOverdue"), ("Warning", "TokenExpired")]
    story.issue().link().judge()
    assert story.events[2:] == [("Normal", "Valid"), ("Normal", "OnTime"), ("Normal", "Linked")]


def test_a_new_server_is_an_event_though_a_rotation_follows_before_it_is_reported():
    story = Story().write("first")
    before = story.judge()
    story.write("second", server="https://b.test").judge()
    after = story.write("third", server="https://b.test").judge()
    assert after.last_change.type == "TokenOnly"
    assert "EndpointChanged" in [event.reason for event in transitions(before, after)]


def test_each_change_that_needs_a_reconnect_is_one_event_even_within_one_second():
    story = Story().write("t")
    story.judge()
    for changes in (
        {"server": "https://b.test"},
        {"server": "https://c.test"},
        {"server": "https://c.test", "ca": samples.authority().certificate},
    ):
        story.write("t", **changes).judge()
        story.judge()
    reasons = [reason for _, reason in story.events]
    assert reasons == ["EndpointChanged", "EndpointChanged", "CertificateAuthorityChanged"]
    assert story.status.token_rotations == 0
