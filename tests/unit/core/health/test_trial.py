"""A trial on a Cluster API that is over the ceiling."""

import pytest

from credhealer.core.api.reasons import Reason
from credhealer.core.consumers.expected import ExpectedConsumer, ExpectedConsumers
from credhealer.core.consumers.reads import FileReads
from credhealer.core.health.history import History, Trial
from credhealer.core.health.link_rules import Action
from credhealer.core.health.trial import count_survivals
from tests.unit.core.health.story import HEALING, Story

LINK = "credhealer.io/link"


def probe_says(story, truth, version="v1beta2"):
    conditions = [{"type": "RemoteConnectionProbe", "status": truth}]
    said = {"conditions": conditions} if version == "v1beta2" else {"v1beta2": {"conditions": conditions}}
    story.cluster["status"] = {"phase": "Provisioned"} | said


@pytest.fixture
def story():
    told = Story().issue()
    told.context = HEALING._replace(
        coverage=HEALING.coverage._replace(unsupported="Too new.", needed_ceiling="1.15")
    )
    told.audience = ExpectedConsumers(others=ExpectedConsumer(("agent",)), leases=("agent",))
    assert told.reason("Reloadable") == Reason.UNSUPPORTED_CONSUMER
    told.cluster["metadata"]["annotations"] = {LINK: "trial"}
    return told


def test_one_that_has_survived_two_rotations_says_which_value_raises_the_ceiling(story):
    assert story.plan().action is Action.LINK
    assert story.link().reason("Reloadable") == Reason.LINKED
    assert "maxVersion" not in story.judge().condition("InUse").message
    story.sightings = {"agent": FileReads(0, 100)}
    assert story.reason("InUse", after=100) == Reason.TRIAL_UNDECIDED
    story.status.trial.rotations_survived = 2
    assert "consumers.clusterAPI.maxVersion=1.15" in story.judge().condition("InUse").message


@pytest.mark.parametrize(("reconnects", "survived"), [(False, 2), (True, 0)])
def test_a_consumer_that_reconnects_at_each_rotation_never_counts_as_surviving(reconnects, survived):
    """It makes a request every 10 s, and its agent reports every 10 s. A token rotates every 577 s."""
    history, last_read, must_reconnect = History(trial=Trial(0)), 0, False
    for now in range(1, 20 * 577):
        if now % 577 == 0:
            history, must_reconnect = (
                history._replace(rotations=history.rotations + 1, rotated=now),
                reconnects,
            )
        if now % 10 == 0 and (must_reconnect or now - last_read >= 50):
            last_read, must_reconnect = now, False
        if now % 10 == 3:
            history = count_survivals(history, last_read, now, now)
    assert history.trial.survived == survived


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_it_ends_when_cluster_api_cannot_connect_and_only_a_new_annotation_begins_another(story, version):
    story.link().judge()
    probe_says(story, "False", version)
    assert (story.reason("Reloadable"), story.plan().action) == (Reason.TRIAL_FAILED, Action.UNLINK)
    assert ("Warning", "TrialFailed") in story.events

    probe_says(story, "True", version)
    assert story.write(b"junk").reason("Reloadable") == Reason.NOT_READY
    story.context = HEALING
    assert story.issue(after=600).reason("Reloadable") == Reason.TRIAL_FAILED

    story.cluster["metadata"]["annotations"] = {}
    assert story.judge().trial is None
    story.cluster["metadata"]["annotations"] = {LINK: "trial"}
    assert story.plan().action is Action.LINK


def test_it_ends_when_the_file_goes_unread_after_a_reconnect(story):
    story.link().judge()
    assert story.issue(after=600).link().reason("InUse") == Reason.AWAITING_RECONNECT
    assert story.reason("InUse", after=400) == Reason.NOT_RELOADING
    assert story.reason("Reloadable") == Reason.TRIAL_FAILED
    assert "unread" in story.status.trial.failure


def test_it_is_not_blamed_for_a_cluster_that_was_out_before_it(story):
    probe_says(story, "False")
    assert (story.reason("Reloadable"), story.plan().action) == (Reason.TRIAL_WAITING, Action.UNLINK)
    probe_says(story, "True")
    assert story.plan().action is Action.LINK
