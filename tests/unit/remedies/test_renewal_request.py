"""Whom to ask for a new token, and when."""

import pytest

from credhealer.core.health.history import Requests, recall
from credhealer.core.health.verdict import assess
from credhealer.remedies.renewal_request.rules import control_plane_to_ask, next_request
from e2e.local.pki import DAY
from tests import samples
from tests.unit.core.health.story import START, Story

AWS = ("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane")
GCP = ("infrastructure.cluster.x-k8s.io", "GCPManagedControlPlane")
OCI = ("infrastructure.cluster.x-k8s.io", "OCIManagedControlPlane")


def owned(by=AWS, name="plane"):
    story, (group, kind) = Story(), by
    story.cluster["spec"]["controlPlaneRef"] = {"apiGroup": group, "kind": kind, "name": name}
    story.secret["metadata"]["ownerReferences"] = [{"apiVersion": f"{group}/v1", "kind": kind, "name": name}]
    return story


def seconds_until_asking(story, requests=None):
    history = assess(
        story.subject(), story.now, None, recall(story.judge())._replace(requests=requests)
    ).history
    moment = next_request(story.subject(), history)
    return moment and moment - story.now


@pytest.mark.parametrize(("by", "slowest_resync"), [(AWS, 660), (GCP, 2 * 660), (OCI, 180)])
def test_it_asks_after_the_providers_resync_and_before_fresh_stops_being_true(by, slowest_resync):
    story = owned(by).issue(900) if by is AWS else owned(by).write("opaque")
    assert control_plane_to_ask(story.subject(), recall(None)) == (*by, "plane")
    assert slowest_resync < seconds_until_asking(story) < story.until_next_change()


def test_it_backs_off_and_stops():
    story = owned().issue(900)
    story.now += 700
    waits = [seconds_until_asking(story, Requests(made, story.now)) for made in range(1, 6)]
    assert waits == [15, 30, 60, None, None]


def test_only_a_token_that_comes_in_time_is_an_answer():
    story, given_up = owned().issue(900), Requests(4, START)
    assert seconds_until_asking(story, given_up) == 675
    story.write(samples.jwt(iat=START - 700, exp=START + 200))
    assert seconds_until_asking(story, given_up) is None


def reference(story):
    return story.cluster["spec"]["controlPlaneRef"]


def owner(story):
    return story.secret["metadata"]["ownerReferences"][0]


NEVER = {"annotations": {"credhealer.io/link": "never"}}
OBSTACLES = {
    "another cluster's control plane": lambda story: owner(story).update(name="theirs"),
    "an owner in another group": lambda story: owner(story).update(apiVersion="example.test/v1"),
    "a control plane in another group": lambda story: reference(story).update(apiGroup="example.test"),
    "a control plane in another namespace": lambda story: reference(story).update(namespace="theirs"),
    "an unknown kind": lambda story: [part(story).update(kind="Deployment") for part in (owner, reference)],
    "a path for a name": lambda story: [part(story).update(name="..") for part in (owner, reference)],
    "no owner": lambda story: story.secret["metadata"].update(ownerReferences=[]),
    "paused": lambda story: story.cluster["spec"].update(paused=True),
    "deleting": lambda story: story.cluster["metadata"].update(deletionTimestamp="2027-01-01T00:00:00Z"),
    "never, on the Secret": lambda story: story.secret["metadata"].update(NEVER),
    "never, on the Cluster": lambda story: story.cluster["metadata"].update(NEVER),
    "a token for days": lambda story: story.issue(10 * DAY),
    "a certificate": lambda story: story.write(samples.certificate_user()),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_nobody_is_asked(obstacle):
    story = owned().issue(900)
    assert seconds_until_asking(story) == 675
    OBSTACLES[obstacle](story)
    assert seconds_until_asking(story) is None


def test_while_cluster_api_is_locked_out_it_asks_at_once_and_then_ever_less_often():
    story = owned().issue(86400)
    story.cluster["status"]["conditions"] = [{"type": "RemoteConnectionProbe", "status": "False"}]
    assert seconds_until_asking(story) <= 0
    waits = [seconds_until_asking(story, Requests(made, story.now)) for made in range(1, 10)]
    assert waits == [15, 30, 60, 120, 240, 480, 900, 900, 900]
    assert seconds_until_asking(story.issue(900), Requests(9, story.now)) == 675


@pytest.mark.parametrize("kind", ["AzureManagedControlPlane", "AzureASOManagedControlPlane"])
def test_azure_is_asked_in_a_tokens_last_five_minutes(kind):
    story = owned(("infrastructure.cluster.x-k8s.io", kind)).issue(3600)
    assert 3600 - 300 < seconds_until_asking(story) < story.until_next_change()
