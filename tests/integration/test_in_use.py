"""InUse with a real agent and real clients, and where an agent cannot see."""

import os
import re
from pathlib import Path

import pytest

from e2e import released
from e2e.chaos.tokens import token_files
from e2e.local.consumers import Poller
from e2e.local.invariants import condition
from e2e.local.provider import Rotation
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for

QUICK = "--lease-interval=1"


def in_use(provider):
    return condition(provider.health(), "InUse").get("reason")


def test_in_use_and_the_count_agree_with_what_clients_do(
    plane, agent, operator, provider, namespace, cleanup, tmp_path
):
    agent(QUICK)
    running = operator("--link-interval=1")
    healed, early, glanced = providers = [
        provider(name, "gcp", 75) for name in ("healed", "early", "glanced")
    ]
    for one in providers:
        one.wait_for_condition("InUse", "AwaitingReconnect")
    plain = tmp_path / "plain.kubeconfig"
    plain.write_bytes(re.sub(rb" *tokenFile: .*\n", b"", early.value()))
    source = f"{namespace}/{healed.secret_name}"
    clients = cleanup.enter_context(Poller(tmp_path / "clients.log", [plain], [source], plane.kubeconfig))
    Path(glanced.link()).read_text()

    with Rotation(providers, 5):
        wait_for(lambda: healed.health()["status"]["expiriesSurvived"], "an expiry to be survived", 240)
        for one in (early, glanced):
            assert one.wait_for_condition("InUse", "NotReloading")["status"]["expiriesSurvived"] == 0

    status = healed.health()["status"]
    assert (in_use(healed), status["expiriesSurvived"]) == ("Reloading", 1)
    assert status["tokenRotations"] > 10
    assert running.metric("credhealer_credential_expiries_survived_total") == 1
    assert [clients.latest(one)["status"] for one in (source, plain)] == [200, 401]
    assert clients.latest(source)["unauthorized"] == 0
    assert os.path.basename(healed.link()) not in repr(plane.api.items("Lease", namespace))


def test_an_agent_of_the_first_release_is_not_observed(agent, operator, provider):
    agent(QUICK, program=released.OLDEST.program())
    operator()
    prod = provider()
    prod.wait_for_condition("InUse", "NotObserved")
    # Until its Lease is seen to be renewed, the same reason stands for having no agent at all.
    wait_for(lambda: "Upgrade it" in condition(prod.health(), "InUse")["message"], "the advice")


@pytest.mark.parametrize("fault", ["overflow", "no inotify"])
def test_an_agent_that_may_miss_reads_says_so_and_still_keeps_the_files(
    fault, agent, operator, provider, token_dir
):
    # The limit holds inside that user namespace alone.
    limit = "echo 0 > /proc/sys/user/max_inotify_instances"
    without = ("unshare", "--map-root-user", "sh", "-c", f'{limit} && exec "$@"', "sh", *CREDHEALER)
    running = agent(QUICK, program=without if fault == "no inotify" else CREDHEALER)
    operator()
    prod, other = provider(), provider("other")
    files = [Path(one.wait_for_link()) for one in (prod, other)]
    if fault == "overflow":
        prod.wait_for_condition("InUse", "AwaitingReconnect")
        running.freeze()
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
            for file in files:  # in turn, since the kernel merges like events
                file.read_bytes()
        running.thaw()

    prod.wait_for_condition("InUse", "NotObserved")
    assert "so InUse is NotObserved" in running.log
    token = prod.rotate()
    wait_for(lambda: token in token_files(token_dir).values(), "the new token")
    assert running.metric("credhealer_agent_watcher_restarts_total") == 0
