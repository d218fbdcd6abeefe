"""The liveness probe fails while the agent is frozen with files in place, and at no other time."""

import os
import time

import pytest

from e2e import released
from e2e.chaos.clock import Clock
from e2e.chaos.kubelet import LivenessProbe
from e2e.chaos.tokens import token_files
from e2e.chaos.volume import Volume
from e2e.local.wait import holds_for, wait_for

QUICK = "--stale-after=4"
PAST_THE_DEADLINE = 7


def test_it_fails_for_a_frozen_agent_with_files_and_not_for_an_older_agent_in_its_place(
    agent, provider, files_become, token_dir
):
    probe, prod = LivenessProbe(token_dir), provider()
    assert probe.passes(), "before there is a folder"
    running = agent(QUICK)
    files_become(prod.token)
    assert probe.passes()
    running.freeze()
    wait_for(probe.calls_for_a_restart, "the probe to fail")
    running.close()

    older = agent(QUICK, program=released.SECOND.program())
    files_become(prod.rotate())
    assert probe.passes()
    older.freeze()
    assert probe.passes()


def test_it_passes_for_a_frozen_agent_that_has_no_files(agent, token_dir):
    probe = LivenessProbe(token_dir)
    agent(QUICK).freeze()
    holds_for(probe.passes, PAST_THE_DEADLINE)


@pytest.mark.parametrize("trouble", ["no API server", "a stepped clock", "a full volume", "a read-only one"])
def test_it_passes_through_trouble_that_no_restart_would_end(
    trouble, agent, provider, proxy, proxied, cleanup, tmp_path
):
    volume, clock = cleanup.enter_context(Volume(tmp_path / "volume")), Clock(tmp_path / "skew")
    probe = LivenessProbe(volume.path)
    provider()
    agent(QUICK, token_dir=volume.path, kubeconfig=proxied, env=clock.environment)
    assert token_files(volume.path)
    if trouble == "no API server":
        cleanup.enter_context(proxy.partitioned())
    elif trouble == "a stepped clock":
        clock.skew(-86_400)
        for name in token_files(volume.path):
            os.utime(volume.path / name, (0, time.time() - 86_400))
    else:
        cleanup.enter_context(volume.full() if trouble == "a full volume" else volume.read_only())
    holds_for(probe.passes, PAST_THE_DEADLINE)
