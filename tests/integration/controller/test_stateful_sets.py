"""A StatefulSet as a consumer, under Kubernetes' own controller. The tests write what a kubelet would."""

import pytest

from e2e.local.process import Process
from e2e.local.wait import holds_for, wait_for
from e2e.tools import tool
from tests.integration.workloads import AGENT, IMAGE, container, deployment, stateful_set

KIND = "apps/v1/StatefulSet"


@pytest.fixture
def controller(plane, tmp_path, cleanup):
    flags = ("--controllers=statefulset", "--leader-elect=false", "--secure-port=0")
    command = [tool("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", *flags]
    cleanup.enter_context(Process(command, tmp_path / "controller-manager.log"))


def pod_appears(site, with_agent):
    def found():
        pod = site.find("Pod", "app-0")
        return pod and (AGENT in [one["name"] for one in pod["spec"]["containers"]]) == with_agent and pod

    return wait_for(found, f"a pod {'with' if with_agent else 'without'} the agent")


def runs(site, ready=True, **status):
    status |= {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    site.patch("Pod", "app-0", {"status": status}, "status")


@pytest.mark.usefixtures("controller")
def test_a_new_sidecar_that_leaves_no_pod_ready_is_withdrawn_without_waiting_for_the_timeout(site):
    original = site.api.create(stateful_set(site.namespace, "app"))["spec"]
    pod_appears(site, with_agent=False)
    runs(site)
    site.start(
        f"--consumer=statefulset:{site.namespace}/app", f"--agent-image={IMAGE}", "--wiring-timeout=3600"
    )
    pod_appears(site, with_agent=True)

    waiting = {"state": {"waiting": {"reason": "ImagePullBackOff"}}, "ready": False, "restartCount": 0}
    runs(site, False, containerStatuses=[waiting | {"name": AGENT, "image": IMAGE, "imageID": ""}])
    wait_for(lambda: site.get(KIND, "app")["spec"] == original, "the wiring to be withdrawn", timeout=90)
    pod_appears(site, with_agent=False)


@pytest.mark.usefixtures("controller")
def test_it_is_wired_reported_reverted_and_freed_of_a_pod_that_the_agent_strands(site, proxy):
    original = site.api.create(stateful_set(site.namespace, "app"))["spec"]
    namesake = site.api.create(deployment(site.namespace, "app"))
    pod_appears(site, with_agent=False)
    runs(site)
    flags = (f"--consumer=statefulset:{site.namespace}/app", f"--agent-image={IMAGE}", "--wiring-timeout=1")
    operator = site.start(*flags, via=proxy)
    stranded = pod_appears(site, with_agent=True)
    site.lease(pod=stranded)
    name = site.linked().secret_name
    wait_for(lambda: [one["kind"] for one in site.status(name)["readers"]] == ["StatefulSet"], "its report")

    waiting = {"state": {"waiting": {"reason": "ImagePullBackOff"}}, "ready": False, "restartCount": 0}
    with proxy.refusing(403, lambda request: request.method == "DELETE" and "/pods/" in request.path):
        runs(site, False, containerStatuses=[waiting | {"name": AGENT, "image": IMAGE, "imageID": ""}])
        wait_for(lambda: "unready: delete it" in operator.log, "the operator to ask for help")
        assert site.get(KIND, "app")["spec"] == original
        uid = stranded["metadata"]["uid"]
        holds_for(lambda: site.get("Pod", "app-0")["metadata"]["uid"] == uid, 2, "Kubernetes leaves it")
    pod_appears(site, with_agent=False)
    runs(site)

    site.annotate(KIND, "app", "credhealer.io/wiring-withdrawn", None)
    wait_for(lambda: container(site.get(KIND, "app"), AGENT), "it to be wired again")
    assert operator.samples("credhealer_consumer_wired", deployment="statefulset:app")
    assert operator.stop() == 0
    assert f"would unwire StatefulSet {site.namespace}/app" in site.revert("--dry-run").stdout
    done = site.revert(flags[0])
    assert (done.returncode, site.get(KIND, "app")["spec"]) == (0, original)
    assert site.get("Deployment", "app") == namesake
