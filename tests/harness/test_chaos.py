"""The chaos run can fail: each of its invariants catches the misdeed that it is there for."""

import pytest

from e2e.chaos.faults import FAULTS
from e2e.chaos.fleet import MIRRORED, MOVING, STRICT
from e2e.chaos.proxy import watches
from e2e.chaos.rig import FLEET, Rig
from e2e.chaos.run import Run, plan
from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.wait import wait_for


def test_a_seed_gives_one_plan_and_it_deals_every_kind():
    assert plan(7, 60) == plan(7, 60) != plan(8, 60)
    assert {step.kind for step in plan(7, len(FAULTS))} == set(FAULTS)


@pytest.mark.timeout(900)
def test_each_invariant_catches_its_misdeed(tmp_path):
    # To wait an hour for a silent watch, or a silent agent, is to have lost that safeguard.
    with Rig(tmp_path, print, ["--stale-after=3600"], ["--agent-timeout=3600"]) as rig:
        run, fleet = Run(rig), rig.fleet

        def caught(invariant, text):
            def reported():
                return any(text in found for found in rig.violations.get(invariant, ()))

            wait_for(reported, f"{invariant} to report {text!r}")

        def file_of(name):
            token = fleet.members[name].provider.token
            return next(rig.token_dir / n for n, held in token_files(rig.token_dir).items() if held == token)

        with run.watching():
            assert not rig.violations
            rig.agent.proxy.swallow(watches)

            victim = fleet.members[MOVING].provider
            file_of(MOVING).write_text(victim.token[:100])
            caught("partial-file", "no token")
            caught("partial-file", "written in place")
            file_of(MIRRORED).write_text(fleet.members[STRICT].provider.token)
            caught("wrong-file", STRICT)

            older = manifests.kubeconfig(victim.server, victim.ca, victim.tokens[0], victim.name)
            rig.api.patch("Secret", FLEET, victim.secret_name, {"data": {"value": manifests.encode(older)}})
            fleet.rotate(MOVING)
            caught("lost-write", MOVING)

            with rig.replicas[0].log_file.open("a") as log:
                print(victim.secret()["data"]["value"], file=log)
            caught("leak", "operator-1.log")
            annotations = {"note": victim.token}
            rig.api.patch("Secret", FLEET, victim.secret_name, {"metadata": {"annotations": annotations}})
            caught("leak", "a Secret")

            caught("stale-file", "brief-b")
            caught("lockout", "the agent did not withdraw its file")
            rig.agent.service.freeze()
            caught("lockout", "the operator did not take its link out")
            rig.agent.service.thaw()

            unread = fleet.members[MIRRORED].provider.health()
            reloading = {"type": "InUse", "status": "True", "reason": "Reloading"}
            run.usage.judge([unread | {"status": {"conditions": [reloading], "expiriesSurvived": 1}}])
            caught("in-use", "is Reloading, and no client")
            caught("in-use", "more expiries")

            rig.api.create(manifests.secret(FLEET, "gone-kubeconfig-mirror", {}))
            run.settle(patience=1)
            caught("convergence", "missing files")
            caught("convergence", "orphaned Secrets")
    assert "harness" not in rig.violations
