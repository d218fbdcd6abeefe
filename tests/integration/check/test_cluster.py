"""`credhealer check` on a real API server, and its agreement with the operator."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from tests.cases import assert_verdicts, cases, objects_of, summary
from tests.command import assert_could_not_run, check, items_of
from tests.samples import MARKER, kubeconfig

READ_SECRETS = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]}


def scan(kubeconfig_file, *args):
    return check("-ojson", f"--kubeconfig={kubeconfig_file}", *args)


def verdicts(items, *types):
    def said(health):
        conditions = [condition(health, type_) for type_ in types]
        facts = [
            health["status"].get(field) for field in ("findings", "authType", "server", "expirationTime")
        ]
        return [
            health["spec"],
            facts,
            [(each.get("status"), each.get("reason"), each.get("message")) for each in conditions],
        ]

    return {health["metadata"]["name"]: said(health) for health in items if health.get("status")}


def test_check_and_the_operator_give_every_reported_case_the_same_verdict(plane, api, namespace, operator):
    running = operator("--mode=observe")
    made = cases(namespace, management_on_loopback=True)
    for manifest in objects_of(made, namespace):
        api.create(manifest)
    # From manifests read back, so that the operator's own statuses play no part in what `check` says.
    stored = manifests.dump(
        {"kind": "List", "items": api.items("Secret", namespace) + api.items("Cluster", namespace)}
    )
    from_manifests = verdicts(items_of(check("-", "-ojson", stdin=stored)), "Ready", "Fresh")

    def agreed():
        reported = api.items("CredentialHealth", namespace)
        expected = {name: case.findings for name, case in made.items()}
        return (
            reported
            if {h["metadata"]["name"]: summary(h) for h in reported if h.get("status")} == expected
            else None
        )

    reported = wait_for(agreed, "the operator to report every case")
    scanned = items_of(scan(plane.kubeconfig, "-n", namespace))
    assert_verdicts(made, reported)
    assert_verdicts(made, scanned)
    by_operator = verdicts(reported, "Ready", "Fresh")
    assert verdicts(scanned, "Ready", "Fresh") == by_operator
    # A file cannot say that the management cluster is on loopback too.
    differing = {name for name in made if from_manifests[name] != by_operator[name]}
    assert differing == {"docker-kubeconfig", "kind-kubeconfig"}
    assert MARKER not in running.log + repr(api.items("Event", namespace))


def test_check_needs_nothing_installed_and_writes_nothing(new_plane):
    bare = new_plane(audit=True)
    first, second = bare.api.new_namespace("first"), bare.api.new_namespace("second")
    reader = bare.account(first, "reader")
    for number in range(120):  # more than a page
        bare.api.create(manifests.cluster_secret(first, f"c{number}", kubeconfig()))
    bare.api.create(manifests.cluster_secret(second, "broken", b""))
    own, everywhere = scan(reader.kubeconfig, "-n", first), scan(reader.kubeconfig, "-A")
    assert (own.returncode, len(items_of(own)), own.stderr) == (0, 120, "")
    assert (everywhere.returncode, len(items_of(everywhere))) == (1, 121)
    assert bare.writes(reader.user) == []


def test_with_no_flag_it_reads_the_namespace_of_the_context(plane, namespace, provider, tmp_path):
    provider()
    config = tmp_path / "config"
    config.write_bytes(manifests.kubeconfig(plane.server, plane.ca, plane.admin_token, namespace=namespace))
    done = check(env={"KUBECONFIG": str(config)})
    assert done.returncode == 0
    assert done.stdout.splitlines()[1].split()[:3] == [namespace, "prod-kubeconfig", "True"]


def test_a_new_relay_and_token_in_one_write_is_a_new_endpoint_to_both(
    plane, api, namespace, provider, operator
):
    prod = provider()
    operator("--mode=observe")
    prod.wait_for_condition("Ready", "Valid")
    prod.rotate()
    wait_for(lambda: prod.health()["status"].get("tokenRotations"), "the rotation to be counted")
    prod.server = "https://relay.example.test"
    prod.rotate()
    wait_for(
        lambda: [
            event
            for event in api.items("Event", namespace)
            if "reconnect" in event["message"] and "Endpoint" in repr(event)
        ],
        "an Event",
    )
    for health in (prod.health(), *items_of(scan(plane.kubeconfig, "-n", namespace))):
        assert (health["status"]["lastChange"]["type"], health["status"]["tokenRotations"]) == ("Endpoint", 1)


@pytest.fixture
def routeless_proxy():
    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(503)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_probes_by_check_and_by_the_operator_agree(plane, api, namespace, operator, routeless_proxy):
    values = {
        "Accepted": kubeconfig(eks_token(), plane.server, ca=plane.ca),
        "Unauthorized": kubeconfig(MARKER, plane.server, ca=plane.ca),
        "Unavailable": kubeconfig(MARKER, "https://api.example.test.", proxy_url=routeless_proxy),
        "NotReady": b"",
    }
    for reason, value in values.items():
        api.create(manifests.cluster_secret(namespace, reason.lower(), value))
    assert not any(
        condition(health, "Reachable") for health in items_of(scan(plane.kubeconfig, "-n", namespace))
    )
    scanned = items_of(scan(plane.kubeconfig, "-n", namespace, "--probe"))
    operator("--mode=observe", "--probe", "--probe-allow=127.0.0.1/32", "--probe-interval=2")
    reported = [
        wait_for_condition(api, namespace, f"{reason.lower()}-kubeconfig", "Reachable", reason)
        for reason in sorted(values)
    ]
    assert [condition(health, "Reachable")["reason"] for health in scanned] == sorted(values)
    assert all(
        "ends in a dot" in condition(items[-1], "Reachable")["message"] for items in (scanned, reported)
    )


def test_without_the_right_to_list_secrets_it_says_so_in_one_sentence(plane, namespace):
    assert_could_not_run(scan(plane.account(namespace, "nobody", []).kubeconfig, "-n", namespace), "403")


def test_without_the_right_to_list_clusters_it_checks_the_secrets_and_warns(plane, namespace, provider):
    provider()
    done = scan(plane.account(namespace, "reader", [READ_SECRETS]).kubeconfig, "-n", namespace)
    assert (done.returncode, len(items_of(done))) == (0, 1)
    assert "may not list Clusters" in done.stderr


def test_a_cluster_that_is_down_gives_one_sentence(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        (tmp_path / "config").write_bytes(
            kubeconfig(server=f"https://127.0.0.1:{unanswered.getsockname()[1]}")
        )
        assert_could_not_run(scan(tmp_path / "config", "-A"), "cannot be reached")
