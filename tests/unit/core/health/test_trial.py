"""A trial on a Cluster API that is over the ceiling."""

import pytest

from credhealer.core.api.reasons import Reason
from credhealer.core.consumers.audience import Audience, Post
from credhealer.core.consumers.reads import Sighting
from credhealer.core.health.link_rules import Action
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
    told.audience = Audience(others=Post(("agent",)), leases=("agent",))
    assert told.reason("Reloadable") == Reason.UNSUPPORTED_CONSUMER
    told.cluster["metadata"]["annotations"] = {LINK: "trial"}
    return told


def test_one_that_is_read_says_which_value_raises_the_ceiling(story):
    assert story.plan().action is Action.LINK
    assert story.link().reason("Reloadable") == Reason.LINKED
    assert "maxVersion" not in story.judge().condition("InUse").message
    story.sightings = {"agent": Sighting(0, 100)}
    assert "consumers.clusterAPI.maxVersion=1.15" in story.judge(100).condition("InUse").message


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
