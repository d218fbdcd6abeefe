"""The consumer keeps its clusters whatever befalls the watcher, and the kubelet restarts a frozen agent."""

import secrets
import time
from types import SimpleNamespace

import pytest

from e2e.cluster import pods
from e2e.cluster.consumer import AGENT
from e2e.cluster.scene import SHORT_LIFETIME
from e2e.local import manifests
from e2e.local.eks import eks_expiry, eks_token
from e2e.local.wait import wait_for

# The supervisor gives a frozen watcher 20 s, and its successor takes a moment to start.
LIFETIME = SHORT_LIFETIME + 35


@pytest.fixture(scope="module")
def fleet(scene):
    namespace = scene.namespace("fleet")
    capi, control = scene.consumer(namespace), scene.consumer(namespace)
    release = scene.install([namespace], capi)
    pod = capi.wait_for_pod(wired=True)
    control.wait_for_pod(wired=False)
    provider = scene.provider(namespace, "prod", lifetime=LIFETIME, cluster=False)
    scene.connect_on_link(provider, capi, control)
    scene.keep_rotating(provider)
    return SimpleNamespace(capi=capi, control=control, release=release, pod=pod, provider=provider)


def watcher(pod):
    """The process ID of the supervisor's child, or None."""
    code = """
import glob, re
for path in glob.glob('/proc/[0-9]*/status'):
    try:
        if re.search(r'PPid:\\s+1$', open(path).read(), re.M):
            print(path.split('/')[2])
    except OSError:
        pass
"""
    return next(map(int, pods.python(pod, AGENT, code).split()), None)


def token_file(pod, path):
    return pods.python(
        pod, AGENT, f"try: print(open({path!r}).read(), end='')\nexcept FileNotFoundError: pass"
    )


def kill(scene, fleet, pid):
    pods.python(fleet.pod, AGENT, f"import os, signal; os.kill({pid}, signal.SIGKILL)")
    return "was ended by signal 9"


def freeze(scene, fleet, pid):
    pods.python(fleet.pod, AGENT, f"import os, signal; os.kill({pid}, signal.SIGSTOP)")
    return "missed its heartbeat"


def exhaust_memory(scene, fleet, pid):
    """Lowers the limit that the watcher runs under, and sends it more than it has room for."""
    pods.python(fleet.pod, AGENT, f"import resource as r; r.prlimit({pid}, r.RLIMIT_DATA, (2**20, 2**20))")
    for number in range(3):
        scene.api.create(
            manifests.cluster_secret(fleet.provider.namespace, f"big-{number}", secrets.token_hex(450_000))
        )
    return "the watcher "


@pytest.mark.parametrize("fault", [kill, freeze, exhaust_memory])
def test_the_pod_stays_ready_and_can_connect_after_the_watcher_suffers(scene, fleet, fault):
    late = scene.provider(fleet.provider.namespace, fault.__name__.replace("_", "-"), cluster=False)
    path = late.wait_for_link()
    wait_for(lambda: token_file(fleet.pod, path) == late.token, "the first token in its file")
    victim = wait_for(lambda: watcher(fleet.pod), "a watcher")
    logged = pods.log(scene.api, fleet.pod, AGENT)

    fate = fault(scene, fleet, victim)
    late.rotate()

    wait_for(
        lambda: fate in pods.log(scene.api, fleet.pod, AGENT).removeprefix(logged), f"the log to say {fate!r}"
    )
    wait_for(lambda: watcher(fleet.pod) not in (None, victim), "another watcher")
    wait_for(lambda: token_file(fleet.pod, path) == late.token, "the newest token in its file")
    scene.connect_on_link(late, fleet.capi)
    (pod,) = fleet.capi.pods()
    assert pods.readiness(pod) == pods.readiness(fleet.pod)
    assert (pods.name_of(pod), pods.restarts(pod)) == (pods.name_of(fleet.pod), 0)


def test_the_faults_cost_no_connection_while_the_control_loses_one(fleet):
    wait_for(lambda: fleet.control.counts(fleet.provider)["disconnects"], "an expiry", 3 * LIFETIME)
    assert fleet.capi.history(fleet.provider) == ["linked"]
    fleet.release.assert_rights_suffice()


FREEZE_THE_AGENT = """
import glob, os, signal
for path in glob.glob('/proc/[0-9]*/cmdline'):
    arguments = open(path).read().split('\\0')
    if {'credhealer.agent.supervisor', 'credhealer.agent.watcher'} & set(arguments):
        os.kill(int(path.split('/')[2]), signal.SIGSTOP)
        print(path)
"""


def test_the_kubelet_ends_a_lockout_while_the_agent_is_frozen_and_the_operator_is_down(
    scene, record_property
):
    namespace = scene.namespace("fleet")
    capi, control = scene.consumer(namespace), scene.consumer(namespace)
    # No process in a container can stop its PID 1, so here the supervisor is given another number.
    shared = {"spec": {"template": {"spec": {"shareProcessNamespace": True}}}}
    scene.api.patch("Deployment", capi.namespace, capi.name, shared)
    release = scene.install([namespace], capi)
    pod = capi.wait_for_pod(wired=True)
    control.wait_for_pod(wired=False)
    provider = scene.provider(namespace, "prod", "gcp", cluster=False)
    path = provider.wait_for_link()
    scene.api.patch("Deployment", release.namespace, release.name, {"spec": {"replicas": 0}})
    wait_for(lambda: not scene.api.items("Pod", release.namespace), "the operator to be gone")

    stale = provider.rotate(eks_token(20))
    wait_for(lambda: token_file(pod, path) == stale, "a token that is about to expire in its file")
    assert len(pods.python(pod, AGENT, FREEZE_THE_AGENT).split()) == 2
    frozen = time.monotonic()
    provider.rotate()
    wait_for(lambda: time.time() > eks_expiry(stale), "that token to expire")
    assert token_file(pod, path) == stale
    scene.api.create(provider.cluster())
    control.wait_for_connection(provider)

    wait_for(lambda: pods.restarts(capi.pods()[0]), "the kubelet to restart the agent")
    record_property("Seconds until the kubelet restarted a frozen agent", round(time.monotonic() - frozen))
    assert capi.wait_for_connection(provider)["linked"]
    after = capi.wait_for_pod(wired=True)
    assert (pods.name_of(after), pods.restarts(after)) == (pods.name_of(pod), 1)
    assert provider.link() == path
