"""Inputs that are easy to misjudge, each beside its twin, through `check` and through the operator."""

import json
import time
from typing import NamedTuple

import pytest

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.manifests import cluster_secret, dump, load, secret
from e2e.local.wait import wait_for
from tests import fleets
from tests.cases import summary
from tests.command import assert_could_not_run, check, items_of
from tests.samples import (
    LINK,
    MARKER,
    auth_provider_user,
    authority,
    certificate_user,
    exec_user,
    jwt,
    kubeconfig,
)

HOUR = 1 / 24


class Case(NamedTuple):
    objects: list  # the first is the Secret that is judged
    findings: str = ""  # Warnings have a question mark
    fresh: str | None = None


def owned(at, name, kind, user):
    owner = {"apiVersion": "controlplane.cluster.x-k8s.io/v1", "kind": kind, "name": name, "uid": "1"}
    return cluster_secret(at, name, kubeconfig(user), ownerReferences=[owner])


def with_unused(users=(), clusters=()):
    config = load(kubeconfig())
    config["users"] += [{"name": "unused", "user": one} for one in users]
    config["clusters"] += [{"name": "unused", "cluster": one} for one in clusters]
    return dump(config)


def cases(at):
    now = time.time()

    def left(name, kind, days_left, days=365):
        return [owned(at, name, kind, certificate_user(age_days=days - days_left, days=days))]

    def argo(name, server):
        return fleets.argo_cd(at, name, {"bearerToken": MARKER}, f"https://{server}")

    def add_on(name, end):
        data = {"kubeconfig": kubeconfig({"tokenFile": "token"}), "token": jwt(exp=end)}
        return [secret(at, f"{name}-hub-kubeconfig", data)]

    def behind(name, endpoint):
        return [cluster_secret(at, name, kubeconfig()), manifests.cluster(at, name, endpoint)]

    def mesh(name, last_but_thirty):
        clusters = {f"c{n:03}": kubeconfig(ca=None) for n in range(150)} | {
            "c119": kubeconfig(last_but_thirty)
        }
        return [fleets.istio(at, name, **clusters)]

    def runtime(name, user):
        labels = {"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"}
        return [secret(at, name, {"kubeconfig": kubeconfig(user)}, labels=labels)]

    def flux(name, **unused):
        return [secret(at, name, {"value": with_unused(**unused)}), manifests.flux_object(at, name, name)]

    def copy(name):
        made = cluster_secret(at, "east", kubeconfig())
        return [made | {"metadata": made["metadata"] | {"name": name}}]

    def signed(name, digest):
        return [
            cluster_secret(at, name, kubeconfig(manifests.certificate_user(authority().odd_client(digest))))
        ]

    return [
        Case(left("kamaji", "KamajiControlPlane", 2), fresh="OnTime"),
        Case(left("kamaji-late", "KamajiControlPlane", 6 * HOUR), fresh="RenewalOverdue"),
        Case(left("kubeadm", "KubeadmControlPlane", 200), fresh="OnTime"),
        Case(left("kubeadm-late", "KubeadmControlPlane", 40), fresh="RenewalOverdue"),
        Case(left("hosted", "HostedControlPlane", 31), fresh="OnTime"),
        Case(left("hosted-late", "HostedControlPlane", 10), fresh="RenewalOverdue"),
        Case(left("rosa", "ROSAControlPlane", HOUR, days=1), fresh="OnTime"),
        Case(left("rosa-late", "ROSAControlPlane", HOUR / 4, days=1), fresh="RenewalOverdue"),
        Case(copy("team.east-kubeconfig")),
        Case(copy("west-kubeconfig"), "MissingClusterLabel"),
        Case(behind("rancher", "https://localhost:6443")),
        Case(behind("moved", "https://other.example.test:6443"), "EndpointMismatch?"),
        Case(add_on("search", now + 86400)),
        Case(add_on("policy", now - 60), "TokenExpired"),
        Case([argo("blue", "blue.example.test"), argo("green", "green.example.test")]),
        Case([argo("first", "same.example.test"), argo("second", "same.example.test/")], "DuplicateServer?"),
        Case(runtime("own", MARKER)),
        Case(runtime("copied", {"token": MARKER, "tokenFile": LINK}), "CopiedLink?"),
        Case(runtime("begun", jwt(nbf=now - 60, exp=now + 86400))),
        Case(runtime("early", jwt(nbf=now + 3600, exp=now + 86400)), "TokenNotYetValid"),
        Case(signed("sha256", "-sha256")),
        Case(signed("sha1", "-sha1"), "CertificateUnusable"),
        Case([owned(at, "rosa-login", "ROSAControlPlane", f"sha256~{MARKER}")]),
        Case([secret(at, "login", {"kubeconfig": kubeconfig(f"sha256~{MARKER}")})], "LoginToken?"),
        Case(mesh("mesh", jwt(exp=now + 86400))),
        Case(mesh("broken-mesh", jwt(exp=now - 60)), "TokenExpired"),
        Case(flux("flux", users=[{"token": MARKER}])),
        Case(flux("flux-key", users=[{"client-key": "/key"}]), "FileReference"),
        Case(flux("flux-ca", clusters=[{"certificate-authority": "/ca"}]), "FileReference"),
        Case([fleets.istio(at, "istio-oidc", a=with_unused([auth_provider_user("oidc")]))]),
        Case([fleets.istio(at, "istio-exec", a=with_unused([exec_user("aws")]))], "ExecPlugin"),
    ]


def judged(made, items):
    by_name = {one["metadata"]["name"]: one for one in items if one.get("status")}
    names = [case.objects[0]["metadata"]["name"] for case in made]
    return {
        name: (summary(by_name[name]), case.fresh and condition(by_name[name], "Fresh")["reason"])
        for name, case in zip(names, made, strict=True)
        if name in by_name
    }


def in_files(*objects):
    return check("-ojson", "-", stdin=json.dumps({"kind": "List", "items": objects}).encode())


def test_check_and_the_operator_give_the_right_answers(site):
    made = cases(site.namespace)
    expected = {case.objects[0]["metadata"]["name"]: case[1:] for case in made}
    objects = [manifest for case in made for manifest in case.objects]
    assert judged(made, items_of(in_files(*objects))) == expected

    for manifest in objects:
        site.api.create(manifest)
    site.start()
    wait_for(lambda: len(judged(made, site.api.items("CredentialHealth", site.namespace))) == len(expected))
    site.settle()
    assert judged(made, site.api.items("CredentialHealth", site.namespace)) == expected

    site.delete("Secret", "second")
    wait_for(lambda: not site.status("first")["findings"], "the warning to go with the duplicate")


@pytest.mark.parametrize(
    ("field", "users", "reason"),
    [
        ("users", [auth_provider_user("oidc")], "AuthProvider"),
        ("clusters", [{"insecure-skip-tls-verify": True}], "InsecureTransport"),
        ("users", [{"token": MARKER}], ""),
    ],
)
def test_kueue_is_held_to_every_user_and_cluster(field, users, reason):
    worker = secret(fleets.KUEUE, "worker", {"kubeconfig": with_unused(**{field: users})})
    assert list(map(summary, items_of(in_files(worker, fleets.kueue("worker", "worker"))))) == [reason]


def test_a_remedy_fits_the_producer():
    def advice(kind):
        (health,) = items_of(in_files(owned("fleet", "prod", kind, certificate_user(age_days=400))))
        return condition(health, "Ready")["message"]

    assert advice("KamajiControlPlane").endswith(" Run: kubectl delete secret prod-admin-kubeconfig -n fleet")
    assert advice("KubeadmControlPlane").endswith(" Run: kubectl describe kubeadmcontrolplane prod -n fleet")
    assert " Run: " not in advice("--server=elsewhere")


@pytest.mark.parametrize(
    ("is_hibernated", "code", "reason"), [(True, 0, "Hibernated"), (False, 1, "TokenExpired")]
)
def test_a_hibernated_shoots_token_may_expire(is_hibernated, code, reason):
    labels = {"resources.gardener.cloud/purpose": "token-requestor"}
    token = secret("shoot--a--b", "access", {"token": jwt(iat=1, exp=43200)}, labels=labels)
    shoot = {
        "apiVersion": "extensions.gardener.cloud/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": "shoot--a--b"},
        "spec": {"shoot": {"spec": {"hibernation": {"enabled": is_hibernated}}}},
    }
    done = in_files(token, shoot)
    assert (done.returncode, condition(items_of(done)[0], "Ready")["reason"]) == (code, reason)


def test_a_certificate_that_is_named_by_its_path_is_not_called_valid():
    by_path = check("-ojson", "-", stdin=kubeconfig({"client-certificate": "/a.crt", "client-key": "/a.key"}))
    ready = condition(items_of(by_path)[0], "Ready")
    assert (by_path.returncode, ready["status"], ready["reason"]) == (1, "Unknown", "CertificateNotRead")
    assert check("-", stdin=kubeconfig(certificate_user())).returncode == 0


def test_a_probe_that_gets_a_401_fails_the_check(plane):
    def code(token):
        return check("--probe", "-", stdin=manifests.kubeconfig(plane.server, plane.ca, token)).returncode

    assert (code(eks_token()), code(plane.tokens.allow(eks_token(), 0))) == (0, 1)


def test_a_namespace_that_does_not_exist_is_not_taken_for_an_empty_one(site):
    access = f"--kubeconfig={site.plane.kubeconfig}"
    assert check(access, "-n", site.namespace).returncode == 0
    assert_could_not_run(check(access, "-n", "mistyped"), "The namespace mistyped does not exist")
