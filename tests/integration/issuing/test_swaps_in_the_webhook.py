"""The webhook swaps the token inside the provider's own write."""

import pytest

from e2e.chaos.clock import Clock
from e2e.local import manifests, webhook
from e2e.local.eks import eks_token
from e2e.local.process import free_port
from e2e.local.producers import Applier
from e2e.local.wait import wait_for
from tests.integration.issuing.fleet import LONGEST_LIFE, token_in


def start(fleet, answering, **settings):
    """Starts a leader and a standby, and has the API server call one of them."""
    site, ports = fleet.site, {"leader": free_port(), "standby": free_port()}
    configuration = webhook.register(site.api, site.namespace, ports[answering], [site.namespace])
    site.cleanup.callback(site.api.delete, webhook.KIND, None, configuration["metadata"]["name"])
    leader = fleet.start(f"--webhook-listen=127.0.0.1:{ports['leader']}", **settings)
    wait_for(lambda: leader.metric("credhealer_leader") == 1, "a leader")
    if answering == "standby":
        fleet.start(f"--webhook-listen=127.0.0.1:{ports['standby']}", **settings)
    return leader


def written(provider):
    return manifests.user_of(provider.written)["token"]


def rotates_unseen(provider, token):
    """Whether a rotation now leaves that token in place. A standby's watch may lag a little."""
    wait_for(lambda: token_in(provider) == token, "the issued token to be in the Secret")
    provider.rotate()
    return written(provider) == token


@pytest.mark.parametrize("answering", ["leader", "standby"])
def test_an_appliers_write_becomes_a_no_op_and_still_counts_as_a_rotation(fleet, site, answering, tmp_path):
    clock, prod = Clock(tmp_path / "skew"), fleet.cluster(Applier)
    start(fleet, answering, env=clock.environment)
    token = fleet.issued(prod)
    wait_for(lambda: rotates_unseen(prod, token), "a swap")

    data, writes = prod.secret()["data"], site.writes(prod.secret_name).count("patch secrets")
    clock.skew(800)
    prod.wait_for_condition("Fresh", "RotationOverdue")
    # The webhook remembers its check of both tokens, so a slow workload cluster cannot spoil the real write.
    new = eks_token(900 + 800)
    wait_for(lambda: manifests.user_of(prod.dry_run(new))["token"] == token, "a swap in a dry run")
    prod.rotate(new)
    prod.wait_for_condition("Fresh", "OnTime")
    assert (prod.secret()["data"], site.writes(prod.secret_name).count("patch secrets")) == (data, writes)

    clock.skew(skew := LONGEST_LIFE * 0.51)
    wait_for(lambda: site.status(prod.secret_name)["issuedToken"].get("needsProviderToken"), "the renewal")
    prod.rotate(eks_token(900 + skew))
    assert written(prod) == prod.token
    wait_for(lambda: token_in(prod) not in (token, prod.token), "a new token")
    assert prod.conflicts == 0
    assert [one["manager"] for one in prod.secret()["metadata"]["managedFields"]] == ["provider"]


def test_the_link_is_carried_too_and_another_server_never_gets_the_token(fleet, site):
    site.lease()
    prod = fleet.cluster()
    start(fleet, "leader")
    token, link = fleet.issued(prod), prod.wait_for_link()
    wait_for(lambda: rotates_unseen(prod, token), "a swap")
    assert manifests.user_of(prod.written)["tokenFile"] == link

    prod.server = prod.server.replace("127.0.0.1", "localhost")
    prod.rotate()
    assert written(prod) == prod.token
    assert fleet.issued(prod) != token
