"""The rule that an agent is alive and none is stuck, as told by Leases and Pods."""

from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for
from tests.integration.rig import agents_leases
from tests.integration.workloads import pod


def test_only_a_lease_for_this_folder_and_namespace_allows_a_link_and_its_end_removes_none(site):
    site.lease("other-folder", folder="/elsewhere")
    site.lease("other-tenant", serves="a,b")
    site.lease("out-of-sight", namespace=site.api.new_namespace())
    operator = site.start()
    prod = site.provider()
    said = site.becomes(prod.secret_name, "Reloadable", "NoAgent")
    assert (said["status"], prod.link()) == ("False", None)
    assert "consumers.clusterAPI.enabled" in said["message"]

    site.lease(serves=f"a,{site.namespace}", age=7200)
    wait_for(lambda: "is unproven" in operator.log, "an old Lease to be doubted")
    site.settle()
    assert prod.link() is None
    site.lease(serves=f"a,{site.namespace}", age=7200)  # its clock is wrong, but it moves
    prod.wait_for_condition("Reloadable", "Linked")

    site.delete("Lease", "agent")
    prod.wait_for_condition("Reloadable", "NoAgent")
    assert prod.link()
    prod.rotate()
    site.counts(prod.secret_name, 1)
    assert prod.link() is None


def test_a_silent_lease_takes_links_out_only_while_its_pod_runs(site):
    operator = site.start("--agent-timeout=2", "--link-interval=0.1")
    prod = site.provider()
    running = site.api.create(pod(site.namespace, "consumer"))

    def reason_with(*renewed):
        for name in renewed:
            site.lease(name, pod=running if name == "silent" else None)
        return condition(prod.health(), "Reloadable").get("reason")

    wait_for(lambda: reason_with("sound", "silent") == "Linked", "a link")
    wait_for(
        lambda: (
            reason_with("sound") == "AgentStuck"
            and "/silent" in condition(prod.health(), "Reloadable")["message"]
            and not prod.link()
        ),
        "one stuck agent to outweigh a sound one",
    )
    assert operator.metric("credhealer_agents", state="stuck") >= 1
    site.delete("Pod", "consumer")
    wait_for(lambda: reason_with("sound") == "Linked", "the Lease of a pod that is gone not to count")


def test_silence_is_not_held_against_an_agent_while_leases_cannot_be_watched(site, proxy):
    operator = site.start("--agent-timeout=2", "--link-interval=0.1", via=proxy)
    prod = site.provider()

    def renewed_and(state):
        site.lease()
        return state()

    wait_for(lambda: renewed_and(prod.link), "a link")
    with proxy.refusing(503, agents_leases):
        proxy.cut(agents_leases)
        wait_for(lambda: renewed_and(lambda: "cannot watch leases" in operator.log), "the watch to fail")
        before = operator.log.count("is stuck")
        # Over twice the timeout, since the first look at the Lease would find a renewal.
        holds_for(lambda: operator.log.count("is stuck") == before, 6, "the agent is not called stuck")
    prod.wait_for_condition("Reloadable", "AgentStuck")


def test_an_agent_is_called_stuck_though_its_lease_may_only_be_watched(site, proxy):
    site.start("--agent-timeout=2", "--link-interval=0.1", via=proxy)
    prod = site.provider()

    with proxy.refusing(403, lambda request: request.path.endswith("/leases/agent")):
        wait_for(lambda: site.lease() or prod.link(), "a link")
        wait_for(lambda: not prod.link(), "the link to come out")
        prod.wait_for_condition("Reloadable", "AgentStuck")


def test_a_pod_look_up_that_hangs_does_not_put_off_the_verdict(site, proxy):
    site.start("--agent-timeout=2", "--link-interval=0.1", via=proxy)
    prod = site.provider()
    running = site.api.create(pod(site.namespace, "consumer"))

    with proxy.holding(lambda request: request.path.endswith("/pods/consumer")) as caught:
        wait_for(lambda: site.lease(pod=running) or prod.link(), "a link")
        wait_for(lambda: caught.is_set() and not prod.link(), "the link to come out")
        prod.wait_for_condition("Reloadable", "AgentStuck")
    site.delete("Pod", "consumer")
    prod.wait_for_condition("Reloadable", "NoAgent")
