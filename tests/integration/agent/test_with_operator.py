"""An agent that can do nothing at all does not lock a consumer out: the operator takes the links out."""

import pytest

from e2e.chaos.tokens import token_files
from e2e.local.consumers import Poller
from e2e.local.wait import wait_for


@pytest.mark.parametrize("fate", ["frozen", "killed"])
def test_a_stale_file_locks_a_consumer_out_only_until_the_operator_acts(
    fate, plane, agent, operator, provider, namespace, token_dir, files_become, cleanup, tmp_path
):
    prod = provider(style="gcp")
    running = agent("--lease-interval=0.2")
    acting = operator("--agent-timeout=8", "--link-interval=1")
    link = prod.wait_for_link()
    prod.wait_for_condition("Reloadable", "Linked")
    assert acting.stop() == 0  # the control: with no operator, the lockout lasts

    first_token = prod.token
    files_become(first_token)
    running.freeze() if fate == "frozen" else running.close()
    prod.rotate()
    plane.tokens.allow(first_token, lifetime=0)
    secrets = [f"{namespace}/{prod.secret_name}"]
    consumer = Poller(tmp_path / "consumer.log", (), secrets, plane.kubeconfig, rebuild=True, interval=0.2)
    cleanup.enter_context(consumer)
    wait_for(lambda: consumer.latest()["unauthorized"] >= 5, "five reconnects to fail")
    assert consumer.latest()["ok"] == 0

    acting = operator("--agent-timeout=8", "--link-interval=1")
    prod.wait_for_condition("Reloadable", "AgentStuck")
    wait_for(lambda: consumer.latest()["status"] == 200, "the consumer to be served")
    assert prod.link() is None
    assert list(token_files(token_dir).values()) == [first_token]
    assert acting.metric("credhealer_agents", state="stuck") == 1

    running.thaw() if fate == "frozen" else agent("--lease-interval=0.2")
    prod.wait_for_condition("Reloadable", "Linked")
    assert prod.wait_for_link() == link
    files_become(prod.token)


def test_an_agent_that_stops_leaves_links_that_do_no_harm(
    plane, agent, operator, provider, namespace, cleanup, tmp_path
):
    prod = provider(style="gcp")
    running = agent("--lease-interval=0.2")
    operator()
    link = prod.wait_for_link()
    assert running.stop() == 0
    prod.wait_for_condition("Reloadable", "NoAgent")
    plane.tokens.allow(prod.token, lifetime=0)
    prod.rotate()
    assert prod.link() == link

    secrets = [f"{namespace}/{prod.secret_name}"]
    first = cleanup.enter_context(Poller(tmp_path / "consumer.log", (), secrets, plane.kubeconfig)).latest()
    assert (first["linked"], first["status"], first["unauthorized"]) == (True, 200, 0)
