"""Of two replicas one writes, and it has stopped before the other starts."""

import pytest

from credhealer.kube.client import connect
from credhealer.kube.errors import NotLeader
from credhealer.kube.resources import SECRETS
from e2e.local.wait import holds_for, wait_for

LEASE = "credhealer-leader"


def leads(replica):
    return replica.metric("credhealer_leader") == 1


def test_a_standby_is_ready_and_silent_and_takes_over_with_the_history_from_one_that_stops(site):
    site.lease()
    first = site.start(account="first")
    prod = site.linked()
    second = site.start("--lease-duration=30", account="second")
    prod.rotate()
    site.counts(prod.secret_name, 1)
    assert (leads(first), leads(second), site.writes(account="second")) == (True, False, [])
    own = {sample.name for sample in second.samples() if sample.name.startswith("credhealer_")}
    assert own == {
        f"credhealer_{name}" for name in ("leader", "build_info", "watch_healthy", "api_requests_total")
    }

    assert first.stop() == 0
    wait_for(lambda: second.metric("credhealer_credential_changes_total", type="TokenOnly") == 1)
    site.settle(second)
    assert site.writes(prod.secret_name, "second") == []
    prod.rotate()
    site.counts(prod.secret_name, 2)
    assert prod.link()


@pytest.mark.parametrize("fault", ["frozen", "cut off from its Lease"])
def test_a_leader_writes_nothing_once_another_has_started_after_it_was(site, proxy, cleanup, fault):
    site.lease()
    first = site.start("--lease-duration=4", account="first", via=proxy)
    prod = site.linked()
    site.settle()
    if fault == "frozen":
        first.freeze()
    else:
        cleanup.enter_context(proxy.partitioned(lambda request: request.path.endswith(LEASE)))
    second = site.start("--lease-duration=30", account="second")
    wait_for(lambda: leads(second), "the standby to take over")
    sent_before = len(proxy.requests)

    second.freeze()  # so that the work is left lying for the old leader
    prod.rotate()
    first.thaw()
    wait_for(lambda: "now stands by" in first.log and not leads(first), "the old leader to stand by")
    assert first.samples("credhealer_credential_condition") == []
    holds_for(lambda: prod.link() is None, 1, "nobody links it")
    second.thaw()
    site.counts(prod.secret_name, 1)
    prod.wait_for_link()
    late = [sent for sent in proxy.requests[sent_before:] if sent.method != "GET" and LEASE not in sent.path]
    assert late == []
    if fault != "frozen":
        wait_for(lambda: LEASE in first.http("/readyz")[1], "it to say what it has lost")


def test_a_leader_lease_that_is_deleted_by_hand_is_made_again(site):
    site.lease()
    site.start("--lease-duration=8")
    prod = site.linked()
    site.delete("Lease", LEASE)
    assert wait_for(lambda: site.find("Lease", LEASE), "a new Lease")["spec"]["holderIdentity"]
    prod.rotate()
    prod.wait_for_link()


async def test_a_write_that_was_decided_on_while_leading_is_not_sent_afterwards(site):
    name, remaining = site.secret(b"value"), 60

    async with connect(str(site.plane.kubeconfig)) as api:
        fenced = api.fenced(lambda: remaining)
        await fenced.patch(SECRETS, site.namespace, name, {"stringData": {"value": "in time"}})
        remaining = 0
        with pytest.raises(NotLeader):
            await fenced.patch(SECRETS, site.namespace, name, {"stringData": {"value": "too late"}})
    assert site.value(name) == b"in time"
