"""Asking for a new token. `make stack` shows that the real provider answers."""

import shlex

import pytest

from credhealer.core.api.times import seconds
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for
from tests.command import check, items_of
from tests.integration.rig import LINK, report_connection

KIND = f"{manifests.AWS_CONTROL_PLANE_VERSION}/AWSManagedControlPlane"
ASKED = "credhealer.io/renewal-requested-at"
# Seconds left of an EKS token's 900.
ON_TIME, OVERDUE = 900, 170


def eks_cluster(site, lifetime, **metadata):
    name = site.new_name()
    place = {"namespace": site.namespace, "name": f"{name}-control-plane"}
    version, _, kind = KIND.rpartition("/")
    site.api.create({"apiVersion": version, "kind": kind, "metadata": place, "spec": {"region": "eu-west-1"}})
    return site.provider(name, lifetime=lifetime, **metadata)


def asked_at(site, provider):
    return site.get(KIND, f"{provider.name}-control-plane")["metadata"].get("annotations", {}).get(ASKED)


def requests(site):
    return site.writes().count("patch awsmanagedcontrolplanes")


def test_a_provider_is_asked_when_its_token_gets_late_and_left_alone_once_it_answers(site):
    site.lease()
    operator = site.start()
    healthy, late = eks_cluster(site, ON_TIME), eks_cluster(site, 230)
    before = site.get(KIND, f"{late.name}-control-plane")
    issued = seconds(wait_for(lambda: site.status(late.secret_name))["expirationTime"]) - 900

    assert seconds(wait_for(lambda: asked_at(site, late), "the request")) >= issued + 675
    wait_for(lambda: "renewalRequests" in site.status(late.secret_name), "the report")
    assert "asked AWSManagedControlPlane/" in site.becomes(late.secret_name, "Fresh", "OnTime")["message"]
    late.rotate(eks_token())
    wait_for(lambda: "renewalRequests" not in site.status(late.secret_name), "the request to be forgotten")

    after = site.get(KIND, f"{late.name}-control-plane")
    assert (after["spec"], list(after["metadata"]["annotations"])) == (before["spec"], [ASKED])
    assert (asked_at(site, healthy), site.events(late.secret_name)) == (None, [])
    assert operator.metric("credhealer_renewal_requests_total", result="sent") == requests(site)


def test_a_restart_does_not_renew_the_count_of_requests(site):
    operator = site.start()
    late = eks_cluster(site, OVERDUE)
    wait_for(lambda: site.status(late.secret_name).get("renewalRequests", {}).get("count") == 2, "a second")
    assert operator.stop() == 0
    spent = {"renewalRequests": {"count": 4, "lastTime": "2020-01-01T00:00:00Z"}}
    site.patch("CredentialHealth", late.secret_name, {"status": spent}, "status")
    before = requests(site)
    site.start()

    wait_for(lambda: "4 times" in site.becomes(late.secret_name, "Fresh", "RotationOverdue")["message"])
    holds_for(lambda: requests(site) == before, 2, "nobody is asked")


def test_a_fleet_that_is_late_at_once_is_asked_in_turn(site):
    fleet = [eks_cluster(site, OVERDUE) for _ in range(5)]
    site.start()
    firsts = {}

    def all_are_asked():
        for one in fleet:
            if moment := asked_at(site, one):
                firsts.setdefault(one.name, seconds(moment))
        return len(firsts) == len(fleet)

    wait_for(all_are_asked, "every request")
    assert max(firsts.values()) - min(firsts.values()) >= 3


@pytest.mark.parametrize("flag", ["--no-renewal-requests", "--mode=observe"])
def test_nobody_is_asked_when_that_is_turned_off(site, flag):
    site.start(flag)
    late = eks_cluster(site, OVERDUE)
    late.wait_for_condition("Fresh", "RotationOverdue")
    site.settle()
    holds_for(lambda: requests(site) == 0, 2, "nobody is asked")


def test_only_a_clusters_own_control_plane_is_asked_and_only_with_consent(site):
    victim = eks_cluster(site, ON_TIME)
    impostor = eks_cluster(site, OVERDUE)
    theirs = victim.secret()["metadata"]["ownerReferences"]
    site.patch("Secret", impostor.secret_name, {"metadata": {"ownerReferences": theirs}})
    opted_out, paused = eks_cluster(site, OVERDUE, annotations={LINK: "never"}), eks_cluster(site, OVERDUE)
    site.patch("Cluster", paused.name, {"spec": {"paused": True}})
    site.start()
    site.settle()

    control = eks_cluster(site, OVERDUE)
    wait_for(lambda: asked_at(site, control), "the request")
    assert [asked_at(site, one) for one in (victim, impostor, opted_out, paused)] == [None] * 4


def test_without_the_right_it_says_so_once_and_carries_on(site, proxy):
    site.lease()
    operator = site.start(via=proxy)
    with proxy.refusing(403, lambda request: "/awsmanagedcontrolplanes/" in request.path):
        for late in (eks_cluster(site, OVERDUE), eks_cluster(site, OVERDUE)):
            wait_for(lambda late=late: "renewalRequests" in site.status(late.secret_name), "the report")
            assert "grant that right" in site.becomes(late.secret_name, "Fresh", "RotationOverdue")["message"]
            late.wait_for_condition("Reloadable", "Linked")
    assert operator.log.count('"WARNING", "logger": "credhealer.remedies.renewal_request.remedy"') == 1
    assert operator.metric("credhealer_renewal_requests_total", result="failed") >= 2


def test_a_request_that_hangs_delays_no_link(site, proxy):
    site.lease()
    site.start(via=proxy)
    with proxy.holding(lambda request: "/awsmanagedcontrolplanes/" in request.path) as caught:
        late = eks_cluster(site, OVERDUE)
        wait_for(caught.is_set, "the request")
        late.rotate()
        late.wait_for_link()
        assert "cannot ask" not in site.running.log


def test_a_lost_connection_is_reported_and_brings_a_request_though_the_token_looks_fresh(site):
    operator = site.start()
    lost, well = eks_cluster(site, ON_TIME), eks_cluster(site, ON_TIME)
    lost.wait_for_condition("Connected", "NotReported")
    report_connection(well, "True")
    report_connection(lost, "False")

    lost.wait_for_condition("Connected", "CauseUnknown")
    well.wait_for_condition("Connected", "ProbeSucceeded")
    wait_for(lambda: asked_at(site, lost), "the request")
    assert asked_at(site, well) is None
    connected = operator.samples("credhealer_credential_connected")
    assert {one.labels["cluster_name"]: one.value for one in connected} == {lost.name: 0, well.name: 1}

    lost.rotate(eks_token(-60))
    lost.wait_for_condition("Connected", "CredentialSuspected")
    lost.rotate()
    report_connection(lost, "True")
    wait_for(lambda: "renewalRequests" not in site.status(lost.secret_name), "the requests to end")


def test_a_probe_tells_a_refused_token_from_another_cause_and_a_401_brings_a_request(site):
    refused, accepted = eks_cluster(site, ON_TIME), eks_cluster(site, ON_TIME)
    for provider, life in ((refused, 0), (accepted, ON_TIME)):
        provider.server, provider.ca = site.plane.server, site.plane.ca
        provider.rotate(site.plane.tokens.allow(eks_token(), life))
    site.start("--probe", "--probe-allow=127.0.0.1")

    wait_for(lambda: asked_at(site, refused), "the request")
    accepted.wait_for_condition("Reachable", "Accepted")
    assert asked_at(site, accepted) is None
    for provider, reason in ((refused, "CredentialSuspected"), (accepted, "OtherCause")):
        report_connection(provider, "False")
        provider.wait_for_condition("Connected", reason)


def test_a_paused_control_plane_explains_a_late_token_to_the_operator_and_to_check(site):
    paused, stalled = eks_cluster(site, OVERDUE), eks_cluster(site, OVERDUE)
    site.annotate(KIND, f"{paused.name}-control-plane", "cluster.x-k8s.io/paused", "")
    checked = items_of(check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", "-n", site.namespace))
    assert [condition(one, "Fresh")["reason"] for one in checked] == ["Paused", "RotationOverdue"]

    site.start()
    command = site.becomes(paused.secret_name, "Fresh", "Paused")["message"].partition(" Run: kubectl ")[2]
    wait_for(lambda: asked_at(site, stalled), "the request")
    assert asked_at(site, paused) is None
    site.plane.kubectl(*shlex.split(command))
    paused.wait_for_condition("Fresh", "RotationOverdue")
