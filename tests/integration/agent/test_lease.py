"""The agent's Lease says who it is and what it serves, and is renewed only while the files are current."""

import re
import uuid

from e2e.chaos.proxy import watches
from e2e.local.wait import wait_for


def test_the_lease_names_its_pod_folder_and_namespaces(api, agent, namespace, token_dir, renewed):
    other, uid = api.new_namespace(), str(uuid.uuid4())
    pod = {"CREDHEALER_POD_NAME": "capi-1", "CREDHEALER_POD_UID": uid}
    agent("--lease-interval=0.2", namespaces=[namespace, other], env=pod)
    metadata = renewed()["metadata"]
    assert metadata["name"] == "credhealer-agent-capi-1"
    assert metadata["ownerReferences"] == [{"apiVersion": "v1", "kind": "Pod", "name": "capi-1", "uid": uid}]
    assert re.fullmatch(r"1:\d+:", metadata["annotations"].pop("credhealer.io/reads"))
    assert metadata["annotations"] == {
        "credhealer.io/token-dir": str(token_dir),
        "credhealer.io/namespaces": ",".join(sorted([namespace, other])),
    }


def test_a_lease_that_is_deleted_or_edited_is_put_right(api, agent, namespace, leases, renewed):
    agent("--lease-interval=0.2")
    name = renewed()["metadata"]["name"]
    api.delete("Lease", namespace, name)
    wait_for(leases, "the Lease to be back")
    api.patch("Lease", namespace, name, {"metadata": {"labels": None}})
    wait_for(leases, "its label to be back")


def test_a_restarted_agent_takes_over_its_own_lease(agent, leases, renewed):
    first = agent("--lease-interval=0.2")
    before = renewed()
    first.close()
    agent("--lease-interval=0.2")
    renewed()
    assert renewed()["metadata"]["uid"] == before["metadata"]["uid"]
    assert len(leases()) == 1


def test_the_lease_is_not_renewed_without_a_watch(agent, proxy, proxied, renewed):
    running = agent("--stale-after=4", "--lease-interval=0.1", kubeconfig=proxied)
    with proxy.refusing(503, watches):
        wait_for(lambda: running.http("/readyz")[0] == 503, "the files to be withdrawn")
        proxy.requests.clear()
        wait_for(lambda: sum(map(watches, proxy.requests)) >= 4, "more tries to watch")
        assert sum("/leases" in request.path for request in proxy.requests) <= 1  # one may be under way
    renewed()


def test_without_the_right_to_a_lease_it_keeps_files_and_says_what_to_grant(
    plane, agent, provider, namespace, files_become, leases, renewed
):
    secrets = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]}
    verbs = ["get", "create", "update", "delete"]
    lease = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs}
    prod = provider()
    running = agent(
        "--lease-interval=0.2", kubeconfig=plane.account(namespace, "least", [secrets]).kubeconfig
    )
    wait_for(lambda: "Lease, and will try again: the API server answered 403" in running.log)
    files_become(prod.rotate())

    plane.account(namespace, "least", [secrets, lease])
    renewed()
    assert running.stop() == 0
    assert not leases()
