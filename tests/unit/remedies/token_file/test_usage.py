"""InUse and the readers through time, from what agents report."""

import pytest

from credhealer.core.api.times import rfc3339
from credhealer.core.extension.reader import Use
from credhealer.core.health.events import transitions
from credhealer.core.readers import flux
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.expected import expected_consumers
from credhealer.remedies.token_file.consumers.state import (
    Agent,
    AgentState,
    ConsumerState,
    ReadTracking,
    Wiring,
)
from credhealer.remedies.token_file.consumers.versions import CLUSTER_API, Manager
from credhealer.remedies.token_file.usage.reads import FileReads
from e2e.local import manifests
from tests import samples
from tests.unit.core.health.story import START, Story

ONCE, STEADY = FileReads(5, 0), FileReads(5, 100)


def agent(pod, read_tracking=ReadTracking.ON, state=AgentState.LIVE):
    return Agent(pod, state, frozenset("*"), pod, read_tracking)


def consumer(name, *pods, is_cluster_api=True, running=True):
    uids, named = frozenset(pods), Consumer("capi", name)
    manager = Manager(named, CLUSTER_API, name == "core", "capi:v1.14.2") if is_cluster_api else None
    return ConsumerState(named, Wiring.WIRED, "", uids, uids if running else frozenset(), 0, manager)


def seen_by(story, *agents, consumers=(), has_changed=False, **sightings):
    story.audience, story.sightings = expected_consumers("fleet", agents, consumers, has_changed), sightings
    return story


def states(story):
    return {reader.name: reader.state for reader in story.judge().readers}


@pytest.fixture
def linked():
    return seen_by(Story().issue().link(), agent("a"))


@pytest.fixture
def healed(linked):
    assert seen_by(linked, agent("a"), a=STEADY).reason("InUse") == "Reloading"
    return linked


def test_it_awaits_the_end_of_the_first_linked_token_and_then_says_that_nobody_reloads(linked):
    due = rfc3339(START + 900)
    assert due in linked.judge().condition("InUse").message
    assert linked.issue(after=600).link().judge().reconnect_due_time == due

    assert linked.reason("InUse", after=330) == "AwaitingReconnect"
    assert "was due" in linked.status.condition("InUse").message
    assert linked.reason("InUse", after=30) == "NotReloading"
    assert seen_by(linked, agent("a"), a=ONCE).reason("InUse") == "NotReloading"
    assert seen_by(linked, agent("a"), a=STEADY).reason("InUse") == "Reloading"
    assert linked.events == [("Warning", "NotReloading"), ("Normal", "Reloading")]
    assert linked.status.reconnect_due_time is None


def test_one_read_proves_nothing_and_puts_off_the_blame(linked):
    linked.judge()
    linked.issue(after=600).link()
    assert seen_by(linked, agent("a"), a=ONCE).reason("InUse", after=400) == "AwaitingReconnect"


def test_a_token_with_no_end_is_awaited_without_a_date():
    story = Story().write("opaque-1")
    story.judge()
    seen_by(story.write("opaque-2", after=60).link(), agent("a"))
    assert story.reason("InUse", after=86400) == "AwaitingReconnect"


def test_it_is_absent_without_a_token_and_without_a_link():
    for story in (Story().write(samples.certificate_user()), Story().issue()):
        status = seen_by(story, agent("a")).judge()
        assert (status.condition("InUse"), status.expiries_survived, status.readers) == (None, None, None)


def test_a_client_stays_healed_after_its_link_is_taken_out_until_it_stops_reading(healed):
    healed.cluster["metadata"]["annotations"] = {"credhealer.io/link": "never"}
    assert healed.issue(after=60).reason("InUse") == "Reloading"
    assert "stay healed" in healed.status.condition("Reloadable").message
    assert seen_by(healed, agent("a")).judge().condition("InUse") is None


def test_it_goes_once_the_link_and_every_agent_have(healed):
    healed.cluster["metadata"]["annotations"] = {"credhealer.io/link": "never"}
    assert seen_by(healed.issue(after=60), agent("a", ReadTracking.OFF)).reason("InUse") == "NotObserved"
    assert seen_by(healed).judge().condition("InUse") is None


def test_a_recreated_secret_says_that_a_reconnect_is_coming(healed):
    healed.issue(after=60).link().judge()
    healed.secret["metadata"]["uid"] = "second"
    status = seen_by(healed.issue(after=60).link(), agent("a"), has_changed=True).judge()

    assert status.condition("InUse").reason == "AwaitingReconnect"
    assert (status.reconnect_due_time, status.last_change.type) == (rfc3339(START + 1020), "Identity")
    assert healed.events == [("Warning", "SecretRecreated")]


@pytest.mark.parametrize(("reason", "is_told"), [("Contested", True), ("OptedOut", False)])
def test_a_recreated_secret_is_told_of_though_its_link_is_held_back(healed, reason, is_told):
    gone = healed.status.model_copy(update={"conditions": []})
    healed.secret["metadata"]["uid"] = "second"
    back = healed.issue(after=60).judge()
    held = back.condition("Reloadable").model_copy(update={"status": "False", "reason": reason})

    events = transitions(gone, back.model_copy(update={"conditions": [held]}))

    assert ("SecretRecreated" in [event.reason for event in events]) == is_told


@pytest.mark.parametrize(
    "agents",
    [
        (),
        (agent("a", ReadTracking.OFF),),
        (agent("a", state=AgentState.STUCK),),
        (agent("a"), agent("b", ReadTracking.OFF)),
    ],
    ids=["no agent", "a released agent", "a stuck agent", "one blind replica"],
)
def test_it_is_not_observed_where_nothing_can_tell(healed, agents):
    assert seen_by(healed, *agents).reason("InUse", after=100) == "NotObserved"
    assert healed.events == []


def test_a_restart_changes_nothing_unless_the_reads_fail_to_come_back(healed):
    before = healed.status
    assert seen_by(healed, has_changed=True).judge(after=5) == before
    assert seen_by(healed, agent("b", ReadTracking.STARTING)).judge(after=5) == before
    assert seen_by(healed, agent("b"), b=ONCE).judge(after=5) == before
    assert seen_by(healed, agent("b")).reason("InUse", after=80) == "AwaitingReconnect"


def test_every_running_part_of_cluster_api_must_read_and_one_replica_of_each_is_enough(linked):
    agents = [agent(pod) for pod in ("leader", "standby", "kcp", "down", "other")]
    consumers = (
        consumer("core", "leader", "standby"),
        consumer("kcp", "kcp"),
        consumer("bootstrap", "down", running=False),
        consumer("sveltos", "other", is_cluster_api=False),
    )
    expected = {
        "core": "Reloading",
        "kcp": "AwaitingReconnect",
        "bootstrap": "NotRunning",
        "sveltos": "NotReading",
    }
    assert states(seen_by(linked, *agents, consumers=consumers, leader=STEADY)) == expected
    assert "by capi/kcp yet" in linked.status.condition("InUse").message

    seen_by(linked, *agents, consumers=consumers, leader=STEADY, kcp=STEADY)
    assert states(linked) == expected | {"kcp": "Reloading"}
    assert linked.reason("InUse") == "Reloading"


@pytest.mark.parametrize(
    "consumers",
    [[consumer("core", "a", running=False)], [consumer("core", "a", "unwired")]],
    ids=["its container is down", "a pod has no agent"],
)
def test_a_consumer_that_cannot_be_seen_is_not_blamed(linked, consumers):
    seen_by(linked, agent("a"), consumers=consumers).judge()
    assert linked.issue(after=5000).link().reason("InUse") == "NotObserved"


def test_a_cluster_that_is_being_deleted_is_not_blamed(linked):
    linked.judge()
    linked.cluster["metadata"]["deletionTimestamp"] = rfc3339(START)
    assert linked.issue(after=5000).link().reason("InUse") == "NotObserved"


def test_the_readers_are_bounded_and_those_that_fail_are_kept(linked):
    linked.uses = [
        Use("HelmRelease", "fleet", f"r{n:02}", flux.READER, None, "Failing" if n == 49 else "Ready", True)
        for n in range(50)
    ]
    status = linked.judge()
    assert [reader.name for reader in status.readers] == [f"r{n:02}" for n in (*range(19), 49)]
    assert status.readers_omitted == 30


def test_a_cluster_that_comes_up_beside_a_new_agent_awaits_its_reconnect_at_once():
    story = seen_by(Story().issue().link(), agent("a"), has_changed=True)
    story.cluster = manifests.cluster("fleet", "prod", provisioned=False)
    assert story.reason("InUse") == "NotObserved"
    story.cluster = manifests.cluster("fleet", "prod")
    assert story.reason("InUse") == "AwaitingReconnect"
