"""Probes of a real API server, from the operator and from `check --probe`."""

import json
import selectors
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.pki import Authority
from e2e.local.process import free_port
from e2e.local.provider import wait_for_condition
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for

PROBING = ("--probe", "--probe-allow=127.0.0.0/8", "--probe-interval=2")


def reachable(healths):
    return {health["metadata"]["name"]: condition(health, "Reachable").get("reason") for health in healths}


def create(plane, namespace, name, user, server=None, ca=None, cluster=None):
    value = manifests.kubeconfig(server or plane.server, ca or plane.ca, user, cluster=cluster)
    labels = {"credhealer.io/watch": "true"}
    plane.api.create(manifests.secret(namespace, name, {"value": value}, labels=labels))


def test_the_operator_and_check_reach_the_same_verdicts(plane, api, namespace, operator):
    stranger, token = Authority("stranger"), eks_token(marker="planted")
    unprivileged = manifests.certificate_user(plane.authority.client("nobody", groups=()))
    cases = {
        "token": ("Accepted", token, {}),
        "unprivileged-certificate": ("NoRights", unprivileged, {}),
        "server-name": ("Accepted", token, {"cluster": {"tls-server-name": "localhost"}}),
        "revoked": ("Unauthorized", "planted-and-unknown", {}),
        "foreign-certificate": ("Unauthorized", manifests.certificate_user(stranger.client()), {}),
        # The server ignores a password, and takes the request for an anonymous one.
        "anonymous": ("Unauthorized", {"username": "ann", "password": "planted"}, {}),
        "other-ca": ("TLSFailure", token, {"ca": stranger.certificate}),
        "other-name": ("TLSFailure", token, {"cluster": {"tls-server-name": "other.test"}}),
        "closed": ("ConnectionRefused", token, {"server": f"https://127.0.0.1:{free_port()}"}),
        "wrong-path": ("Unavailable", token, {"server": f"{plane.server}/nowhere"}),
    }
    for name, (_, user, settings) in cases.items():
        create(plane, namespace, name, user, **settings)
    expected = {name: reason for name, (reason, _, _) in cases.items()}

    command = [*CREDHEALER, "check", f"--kubeconfig={plane.kubeconfig}", "-n", namespace, "--probe", "-ojson"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert reachable(json.loads(checked.stdout)["items"]) == expected

    running = operator(*PROBING)
    for name, reason in expected.items():
        wait_for_condition(api, namespace, name, "Reachable", reason)
    reported = api.items("CredentialHealth", namespace) + api.items("Event", namespace)
    everything = checked.stdout + checked.stderr + running.log + json.dumps(reported)
    assert token not in everything
    assert "planted" not in everything


def test_reachable_follows_the_server_while_the_secret_stays_the_same(plane, api, namespace, operator):
    token = plane.tokens.allow(f"opaque-{namespace}", lifetime=0)
    create(plane, namespace, "late", token)
    operator(*PROBING)
    wait_for_condition(api, namespace, "late", "Reachable", "Unauthorized")
    plane.tokens.allow(token)
    wait_for_condition(api, namespace, "late", "Reachable", "Accepted")


def test_loopback_is_dialled_only_when_probing_is_on_and_it_is_allowed(plane, operator, provider):
    prod = provider()
    off = operator()
    assert not condition(prod.wait_for_condition("Ready", "Valid"), "Reachable")
    off.stop()
    guarded = operator("--probe", "--probe-interval=2")
    prod.wait_for_condition("Reachable", "ProbeNotAllowed")
    guarded.stop()
    assert prod.token not in plane.tokens.seen
    operator(*PROBING)
    prod.wait_for_condition("Reachable", "Accepted")
    assert prod.token in plane.tokens.seen


def test_500_dead_endpoints_under_256_open_files_delay_no_rotation(
    plane, api, namespace, operator, agent, provider, cleanup
):
    # Nothing accepts, so each probe hangs in its handshake, and each socket that was dialled is readable.
    dead = [cleanup.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(500)]
    dialled = cleanup.enter_context(selectors.DefaultSelector())
    for listener in dead:
        dialled.register(listener, selectors.EVENT_READ)
    ports = [listener.getsockname()[1] for listener in dead]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: create(plane, namespace, f"dead-{n}", "t", f"https://127.0.0.1:{n}"), ports))
    prod = provider()
    agent()
    limited = ("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *CREDHEALER)
    running = operator(*PROBING, program=limited)
    prod.wait_for_link()
    wait_for(lambda: len(dialled.select(0)) >= 10, "probes to hang")

    for _ in range(3):
        prod.rotate()
        prod.wait_for_link()
    wait_for(lambda: prod.health()["status"]["tokenRotations"] == 3, "the rotations to be counted")
    # Probes would have come first if the rotations had queued behind them, or if nothing bounded them.
    assert len(dialled.select(0)) < len(dead)

    for listener in dead:
        listener.close()

    # A round now outlasts the interval, and those that are due again must not crowd out the rest.
    def all_probed():
        reasons = list(reachable(api.items("CredentialHealth", namespace)).values())
        assert "ProbeNotAllowed" not in reasons  # as when a probe finds no file descriptor
        return sum(reason in ("Timeout", "TLSFailure", "ConnectionRefused") for reason in reasons) == len(
            dead
        )

    running.wait_for(all_probed, "each dead endpoint had its verdict", timeout=300)
