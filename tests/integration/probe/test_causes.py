"""The causes that `check` names, each held against what a real API server does with that credential."""

import json
import time

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.hand_made import ARGO_CD, HandMadeAccount, answer_to, argo_cd_data
from e2e.local.invariants import condition
from e2e.local.pki import DAY, Authority
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from tests.cases import summary
from tests.command import check, items_of
from tests.integration.probe.authorizer import Authorizer

WATCHED = {"credhealer.io/watch": "true"}
READ_CONFIG_MAPS = [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list"]}]


def config(plane, user, **settings):
    return manifests.kubeconfig(plane.server, plane.ca, user, **settings)


def plain(name, value):
    return manifests.secret("a", name, {"value": value}, labels=WATCHED)


def checked(objects, *flags):
    done = check("-ojson", *flags, "-", stdin=json.dumps({"kind": "List", "items": objects}).encode())
    return done.returncode, {one["metadata"]["name"]: one for one in items_of(done)}


def reachable(healths):
    return {name: condition(health, "Reachable") for name, health in healths.items()}


def test_a_token_that_is_bound_to_a_pod_or_a_node_is_warned_of_and_ends_with_it(workload):
    account, api = HandMadeAccount(workload), workload.api
    spec = {"serviceAccountName": account.name, "containers": [{"name": "c", "image": "none"}]}
    api.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": account.namespace, "name": "p"},
            "spec": spec,
        }
    )
    api.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": account.namespace}})

    def bound(kind, name):
        return account.time_bound_token(boundObjectRef={"apiVersion": "v1", "kind": kind, "name": name})

    tokens = {
        "pod": bound("Pod", "p"),
        "node": bound("Node", account.namespace),
        "free": account.time_bound_token(),
    }
    configs = {name: config(workload, token) for name, token in tokens.items()}
    _, healths = checked([plain(name, value) for name, value in configs.items()])
    said = {
        name: (summary(one).removeprefix("LoopbackServer").strip(), condition(one, "Fresh")["reason"])
        for name, one in healths.items()
    }
    assert said == {
        "pod": ("BoundToken?", "NoExpiry"),
        "node": ("BoundToken?", "NoExpiry"),
        "free": ("", "OnTime"),
    }
    assert {answer_to(value) for value in configs.values()} == {200}

    api.delete("Pod", account.namespace, "p", gracePeriodSeconds=0)
    api.request("DELETE", f"/api/v1/nodes/{account.namespace}")
    wait_for(
        lambda: [answer_to(value) for value in configs.values()] == [401, 401, 200], "the bound tokens to end"
    )


def test_a_credential_without_rights_is_told_from_one_with_few(plane, namespace):
    idle, reader = HandMadeAccount(plane, "idle", []), HandMadeAccount(plane, "reader", READ_CONFIG_MAPS)
    none, few = idle.time_bound_token(), reader.time_bound_token()
    # A grant may give its rights in a namespace that its Secret does not name.
    granted = HandMadeAccount(plane, "credhealer-grant-0123456789ab", []).time_bound_token()
    nobody = manifests.certificate_user(plane.authority.client("nobody", groups=()))

    def argo(name, token, **more):
        return manifests.secret(
            name, name, argo_cd_data(plane.server, plane.ca, token) | more, labels=ARGO_CD
        )

    _, healths = checked(
        [
            plain("admin", config(plane, plane.admin_token)),
            plain("few", config(plane, few)),
            plain("granted", config(plane, granted)),
            plain("none", config(plane, none)),
            plain("nobody", config(plane, nobody, namespace=namespace)),
            manifests.cluster_secret("a", "capi", config(plane, none)),
            argo("argo-in-its-namespace", few, namespaces=f"{namespace}, {reader.namespace}"),
            argo("argo-elsewhere", few, namespaces=namespace),
            argo("argo-everywhere", few),
        ],
        "--probe",
    )
    found = reachable(healths)
    assert {name: (one["status"], one["reason"]) for name, one in found.items()} == {
        "admin": ("True", "Accepted"),
        "few": ("True", "Accepted"),
        "granted": ("True", "Accepted"),
        "none": ("Unknown", "NoRights"),
        "nobody": ("Unknown", "NoRights"),
        "capi-kubeconfig": ("False", "NoRights"),
        "argo-in-its-namespace": ("True", "Accepted"),
        "argo-elsewhere": ("False", "NoRights"),
        "argo-everywhere": ("False", "NoRights"),
    }
    assert f"as system:serviceaccount:{idle.namespace}:idle," in found["none"]["message"]
    assert (
        f"as nobody, but gives it no rights in the whole cluster, nor in the namespace {namespace}."
        in found["nobody"]["message"]
    )
    assert "NoRights?" in summary(healths["none"])

    def may_list(token, at):
        return answer_to(config(plane, token), f"/api/v1/namespaces/{at}/configmaps") == 200

    assert [may_list(few, reader.namespace), may_list(few, namespace), may_list(none, idle.namespace)] == [
        True,
        False,
        False,
    ]
    gate = ("--probe", "--fail-on=warning", "-")
    assert "Warning: NoRights" in check(*gate, stdin=config(plane, none)).stdout


def test_rights_that_only_a_webhook_knows_count_and_so_does_an_anonymous_user(new_plane, tmp_path):
    # Like EKS's access policies, this authorizer allows requests but lists no rules.
    with Authorizer(tmp_path, allowed="mapped") as authorizer:
        plane = new_plane(args=authorizer.flags)
        users = {
            name: manifests.certificate_user(plane.authority.client(name, groups=()))
            for name in ("mapped", "unmapped")
        }
        plane.kubectl(
            "create",
            "clusterrolebinding",
            "open",
            "--clusterrole=system:basic-user",
            "--group=system:unauthenticated",
        )
        plane.kubectl(
            "create",
            "clusterrolebinding",
            "wide-open",
            "--clusterrole=system:discovery",
            "--group=system:unauthenticated",
        )
        users["anonymous"] = {"username": "ann", "password": "ignored"}
        wait_for(lambda: answer_to(config(plane, {}), "/api") == 200, "discovery to be open to all")

        _, healths = checked(
            [manifests.cluster_secret("a", name, config(plane, user)) for name, user in users.items()],
            "--probe",
        )

    assert "only listing pods was tried" in reachable(healths)["unmapped-kubeconfig"]["message"]
    assert {name: one["reason"] for name, one in reachable(healths).items()} == {
        "mapped-kubeconfig": "Accepted",
        "unmapped-kubeconfig": "NoRights",
        "anonymous-kubeconfig": "Unauthorized",
    }


def test_a_401_gets_the_remedy_for_its_kind_of_credential(workload):
    gone, kept = HandMadeAccount(workload, "gone"), HandMadeAccount(workload, "kept")
    users = {
        "account": (gone.time_bound_token(), f"kubectl get serviceaccount gone -n {gone.namespace}"),
        "audience": (kept.time_bound_token(audiences=["vault"]), "another audience"),
        "secret": (kept.secret_based_token(), "its Secret long-lived-token was deleted"),
        "eks": (workload.tokens.allow(eks_token(), 0), "no access entry"),
        "old-eks": (eks_token(-60), "It has expired: see Ready."),
        "certificate": (manifests.certificate_user(Authority("other").client()), "client CA"),
        "login": ("sha256~ended", "OpenShift login"),
        "null": ("null", "a script writes"),
        "opaque": ("unknown-to-the-server", "have its producer issue a new one"),
    }
    workload.api.delete("ServiceAccount", gone.namespace, gone.name)
    workload.api.delete("Secret", kept.namespace, "long-lived-token")
    configs = {name: config(workload, user) for name, (user, _) in users.items()}
    wait_for(
        lambda: {answer_to(value) for value in configs.values()} == {401}, "the server to refuse them all"
    )

    code, healths = checked([plain(name, value) for name, value in configs.items()], "--probe")

    found = reachable(healths)
    assert (code, {one["reason"] for one in found.values()}) == (1, {"Unauthorized"})
    assert {
        name: found[name]["message"]
        for name, (_, words) in users.items()
        if words not in found[name]["message"]
    } == {}


def test_a_servers_own_certificate_is_warned_of_before_it_ends(new_plane, operator, api, namespace):
    plane, now = new_plane(), time.time()
    value = config(plane, plane.admin_token)

    def verdict(*flags, secret=None):
        [health] = checked([secret or plain("prod", value)], "--probe", *flags)[1].values()
        return condition(health, "Reachable")["reason"], "ServerCertificateExpiring?" in summary(health)

    assert verdict() == ("Accepted", False)
    assert verdict("--expires-within=400d") == ("ServerCertificateExpiring", True)

    plane.stop()
    serving = plane.authority.server("127.0.0.1", start=now - 360 * DAY, end=now + 5 * DAY)
    (plane.folder / "server.crt").write_bytes(serving.certificate)
    (plane.folder / "server.key").write_bytes(serving.key)
    plane.start()
    assert verdict() == ("ServerCertificateExpiring", True)
    owner = manifests.control_plane_owner("prod") | {"kind": "KamajiControlPlane"}
    assert verdict(secret=manifests.cluster_secret("a", "prod", value, ownerReferences=[owner])) == (
        "Accepted",
        False,
    )

    api.create(manifests.secret(namespace, "prod", {"value": value}, labels=WATCHED))
    operator("--probe", "--probe-allow=127.0.0.0/8")
    health = wait_for_condition(api, namespace, "prod", "Reachable", "ServerCertificateExpiring")
    assert "ServerCertificateExpiring?" in summary(health)


def test_check_believes_flux_when_it_repeats_what_client_go_says(plane, tmp_path):
    refused = {
        "not signed by the CA": manifests.kubeconfig(plane.server, Authority("other").certificate, "t"),
        "for other names": config(plane, "t", cluster={"tls-server-name": "other.test"}),
        "refuses the credential (401)": config(plane, "unknown-to-the-server"),
    }
    sound = manifests.kubeconfig("https://api.example.test", plane.ca, "t")
    for (words, value), output in zip(refused.items(), ("table", "json", "junit"), strict=True):
        (tmp_path / "config").write_bytes(value)
        with pytest.raises(ChildProcessError) as error:
            plane.kubectl(f"--kubeconfig={tmp_path / 'config'}", "get", "namespaces")
        ready = {
            "type": "Ready",
            "status": "False",
            "reason": "ReconciliationFailed",
            "message": str(error.value),
        }
        reader = manifests.flux_object("a", "apps", "prod") | {"status": {"conditions": [ready]}}
        objects = [manifests.secret("a", "prod", {"value": sound}), reader]
        done = check(f"-o{output}", "-", stdin=json.dumps({"kind": "List", "items": objects}).encode())
        assert (done.returncode, "ReaderFailing" in done.stdout, words in " ".join(done.stdout.split())) == (
            1,
            True,
            True,
        )
