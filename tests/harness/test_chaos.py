"""The chaos run can fail: each of its invariants catches the misdeed that it is there for."""

import json

import pytest

from e2e.chaos.accounts import unnamed
from e2e.chaos.faults import FAULTS
from e2e.chaos.fleet import APPLIED_SELDOM, MIRRORED, MOVING, STRICT
from e2e.chaos.proxy import Request, watches
from e2e.chaos.renewal import backups
from e2e.chaos.renewal.access import token_secret_of
from e2e.chaos.renewal.invariants import Invariants, held
from e2e.chaos.renewal.readers import LIFE, Kind, Readers
from e2e.chaos.renewal.rig import RenewalRig
from e2e.chaos.renewal.stops import Stops
from e2e.chaos.rig import FLEET, WEBHOOK, Rig
from e2e.chaos.run import Run, plan
from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.hand_made import RENEW
from e2e.local.wait import wait_for


def test_a_seed_gives_one_plan_and_it_deals_every_kind():
    assert plan(7, 60) == plan(7, 60) != plan(8, 60)
    assert {step.kind for step in plan(7, len(FAULTS))} == set(FAULTS)


@pytest.mark.timeout(900)
def test_each_invariant_catches_its_misdeed(tmp_path, monkeypatch):
    # To wait an hour for a silent watch, or a silent agent, is to have lost that safeguard.
    with Rig(tmp_path, print, ["--stale-after=3600"], ["--agent-timeout=3600"]) as rig:
        run, fleet = Run(rig), rig.fleet

        def caught(invariant, text):
            def reported():
                return any(text in found for found in rig.violations.get(invariant, ()))

            wait_for(reported, f"{invariant} to report {text!r}")

        def set_in_webhook(field, value):
            patch = [{"op": "add", "path": f"/webhooks/0/{field}", "value": value}]
            rig.api.patch(*WEBHOOK, patch, content_type="application/json-patch+json")

        def rotate_until(invariant):
            wait_for(lambda: fleet.rotate(APPLIED_SELDOM) or invariant in rig.violations, invariant)

        def file_of(name):
            token = fleet.members[name].provider.token
            return next(rig.token_dir / n for n, held in token_files(rig.token_dir).items() if held == token)

        with run.watching():
            assert not rig.violations
            applier = fleet.members[APPLIED_SELDOM].provider
            before = applier.secret()
            fleet.rotate(APPLIED_SELDOM)
            fleet.api.judge(before, applier.secret())
            caught("lost-write", "not stored as it was sent")

            run.check_reverted()
            caught("revert", "configuration is left")
            caught("revert", APPLIED_SELDOM)

            for replica in rig.replicas:
                replica.service.freeze()
            with fleet.lock:
                set_in_webhook("timeoutSeconds", 5)
                rotate_until("slow-write")
                set_in_webhook("timeoutSeconds", 1)
                set_in_webhook("failurePolicy", "Fail")
                rotate_until("failed-write")
                rig.api.delete(*WEBHOOK)
            for replica in rig.replicas:
                replica.service.thaw()

            # The same kubeconfig in other bytes, by a plain patch, as a link is written for other producers.
            patch = {"data": {"value": manifests.encode(applier.value() + b"\n")}}
            rig.api.patch("Secret", FLEET, applier.secret_name, patch)
            caught("ownership", APPLIED_SELDOM)
            rotate_until("conflict")

            rig.agent.proxy.swallow(watches)

            victim = fleet.members[MOVING].provider
            file_of(MOVING).write_text(victim.token[:100])
            caught("partial-file", "no token")
            caught("partial-file", "written in place")
            fleet.bad.add("${TOKEN}")
            (rig.token_dir / "credhealer-planted").write_text("${TOKEN}")
            caught("bad-token", "dead or malformed")
            (rig.token_dir / "credhealer-planted").unlink()
            with monkeypatch.context() as patched:
                patched.setattr(rig.probe, "passes", lambda: False)
                caught("liveness", "not frozen")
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
            caught("convergence", "the webhook links no write")
    assert "harness" not in rig.violations


def test_an_account_that_is_left_must_be_named_by_a_revert_that_fails():
    assert [unnamed({"ours"}, *revert) for revert in ((0, "ours"), (4, "another"), (4, "ours"))] == [
        ["ours"],
        ["ours"],
        [],
    ]


def test_each_secret_stops_at_another_request_and_none_is_served_after_its_stop():
    requests = [Request(method, "/api/v1/secrets", {}, None) for method in ("POST", "GET", "POST")]

    def play(count):
        kinds = {f"reader-{number:03}": "token" for number in range(count)}
        stops = Stops(kinds)
        served = [sum(not stops.meet(reader, "workload", one) for one in requests) for reader in kinds]
        return served, stops.uncovered()

    assert (play(5), play(6)) == (([0, 1, 1, 2, 3], {"token"}), ([0, 1, 1, 2, 3, 3], set()))


@pytest.mark.timeout(600)
def test_each_invariant_of_self_renewal_catches_its_misdeed(tmp_path):
    with RenewalRig(tmp_path, print) as rig:
        readers = Readers(rig)
        lasting, short, exchanged = map(
            readers.add, (Kind.SECRET_BASED, Kind.TIME_BOUND, Kind.ADMINISTRATORS)
        )
        check, hasty = Invariants(rig, readers.all), Invariants(rig, readers.all, patience=0)
        before = check.look()
        for one in readers.all:
            rig.api.patch("Secret", FLEET, one.secret, {"metadata": {"labels": RENEW}})
        rig.start()
        check.reach(check.renewed, readers.all)
        check.check_listed()
        rig.kill()
        check.check_readers(must_work=readers.all)
        check.check_outputs()
        assert not rig.violations

        def caught(invariant, *texts):
            found = "\n".join(rig.violations.pop(invariant))
            assert [one for one in texts if one not in found] == []

        def delete(token):
            rig.workload.api.delete("Secret", *token_secret_of(token).split("/"))

        state = check.look()
        for one in (lasting, exchanged):
            rig.api.delete("CredentialHealth", FLEET, one.secret)
        hasty.check_listed()
        caught("unlisted", "the Secret", "the ServiceAccount", "the ClusterRoleBinding")
        backups.restore(rig.api, before, short.secret, with_report=False, in_place=True)
        hasty.reach(hasty.renewed, readers.all)
        caught("convergence", "has not been replaced", "Renewed has the reason None")
        hasty.check_refused([(lasting, lasting.original)])
        caught("not-ended", lasting.name)

        # The server's cache still accepts both of these.
        delete(held(state, lasting.secret))
        delete(lasting.original)
        check.check_readers()
        caught("lockout", "its control is not")
        caught("original", lasting.name)
        rig.set_clock(2 * LIFE)
        check.check_readers()
        caught("lockout", "certificate) is refused, though it has been renewed")

        token, log = held(state, short.secret).token, rig.operator.log_file
        key = manifests.secret_value({"data": {"value": exchanged.original.key}}).decode()
        encoded = (before.secrets[one.secret]["data"]["value"] for one in (lasting, exchanged))
        for leaked in (token, token.rpartition(".")[2], key, *encoded):
            log.write_text(f"Traceback: {leaked}")
            check.check_outputs()
            caught("leak", "the log")
            caught("crash")
        event = {"metadata": {"namespace": FLEET, "name": "leak"}, "involvedObject": {"namespace": FLEET}}
        rig.api.create(event | {"apiVersion": "v1", "kind": "Event", "message": token})
        status = json.dumps({"status": {"message": token}}).encode()
        for rule in rig.to_management.rules:
            rule(Request("PUT", "/status", {}, None, body=status))
        check.check_outputs()
        caught("leak", "Event", "PUT /status")
