"""How `check` points to self-renewal or a grant, and that it does so only where they could work."""

import base64
import json
import time

import pytest

from credhealer.check.recommendation import recommendation
from credhealer.check.rows import judged
from credhealer.core.models import Status
from credhealer.remedies import new_inspectors
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.pki import DAY
from tests.command import check, found_in, items_of
from tests.samples import SERVER, authority, certificate_user, exec_user, jwt, kubeconfig
from tests.unit.check.test_recommendation import advice, census_of, values_in

ACCOUNT = "system:serviceaccount:kube-system:argocd-manager"
RENEW = {"credhealer.io/renew": "true"}
SELF_RENEWAL = {"mode": "heal", "selfRenewal.enabled": "true"}
GRANTS = {"mode": "heal", "grants.enabled": "true"}
EXTERNAL = [{"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "name": "prod"}]


def endless(secret="argocd-manager-long-lived-token"):
    return jwt(sub=ACCOUNT, **{"kubernetes.io/serviceaccount/secret.name": secret})


def bound(age=0, days=100, account=ACCOUNT):
    start = int(time.time() - age * DAY)
    return jwt(sub=account, iat=start, exp=start + days * DAY)


def plain(value, key="kubeconfig", **metadata):
    return manifests.secret("ci", "prod", {key: value}, **metadata)


def argo_cd(token=None, user=None, labels=None, **metadata):
    tls = {"caData": base64.b64encode(authority().certificate).decode()}
    tls |= {"certData": user["client-certificate-data"], "keyData": user["client-key-data"]} if user else {}
    config = json.dumps({"bearerToken": token, "tlsClientConfig": tls})
    labels = {"argocd.argoproj.io/secret-type": "cluster"} | (labels or {})
    data = {"name": "prod", "server": SERVER, "config": config}
    return manifests.secret("argocd", "prod", data, labels=labels, **metadata)


def istio():
    data = {name: kubeconfig(endless()) for name in ("east", "west")}
    return manifests.secret("istio-system", "prod", data, labels={"istio/multiCluster": "true"})


def karmada(token):
    owner = {"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "name": "prod"}
    data = {"token": token, "caBundle": authority().certificate}
    return manifests.secret("karmada-cluster", "prod", data, ownerReferences=[owner])


def crossplane(user):
    return plain(kubeconfig(user)) | {"type": "connection.crossplane.io/v1alpha1"}


def applied_by(manager):
    return [{"manager": manager, "operation": "Apply", "fieldsV1": {"f:data": {"f:kubeconfig": {}}}}]


def kubeadm(age, is_owned=False):
    owner = manifests.control_plane_owner("prod") | {"kind": "KubeadmControlPlane"}
    value = kubeconfig(certificate_user(age))
    return [
        manifests.cluster("fleet", "prod", SERVER, control_plane=owner),
        manifests.cluster_secret("fleet", "prod", value, ownerReferences=[owner] * is_owned),
    ]


def said(*objects):
    [row] = judged(new_inspectors(), census_of(objects), {}, False, None)
    return " ".join(note.message for note in row.notes())


def label_command(secret):
    place = "{name} -n {namespace}".format(**secret["metadata"])
    return f"Run: kubectl label secret {place} credhealer.io/renew=true --overwrite"


RENEWABLE = {
    "argocd cluster add": lambda: argo_cd(endless()),
    "argocd cluster add, with a certificate": lambda: argo_cd(user=certificate_user()),
    "an overdue certificate": lambda: argo_cd(user=certificate_user(350)),
    "istioctl create-remote-secret": istio,
    "karmadactl join": lambda: karmada(endless()),
    "an overdue token of Karmada's": lambda: karmada(bound(90)),
    "kubectl create token": lambda: plain(kubeconfig(bound())),
    "an overdue token": lambda: plain(kubeconfig(bound(90))),
    "applied by a person": lambda: plain(kubeconfig(endless()), managedFields=applied_by("kubectl")),
}


@pytest.mark.parametrize("made", RENEWABLE.values(), ids=RENEWABLE)
def test_a_hand_made_secret_gets_the_label_command_and_the_values(made):
    secret = made()
    assert said(secret).endswith(label_command(secret))
    assert "from its issuer" not in said(secret)
    assert values_in(advice([secret])) == SELF_RENEWAL


def test_a_token_that_never_expires_is_a_hint_that_fails_no_gate():
    text = manifests.dump(argo_cd(endless()))
    table, listed = (check("-", "--fail-on=warning", *flags, stdin=text) for flags in ([], ["-ojson"]))
    [health] = items_of(listed)
    [fresh] = (one for one in health["status"]["conditions"] if one["type"] == "Fresh")
    assert (table.returncode, listed.returncode, health["status"]["findings"]) == (0, 0, [])
    assert (fresh["status"], fresh["reason"]) == ("Unknown", "NoExpiry")
    assert f"Hint: NeverExpires\n    {fresh['message']}" in table.stdout


@pytest.mark.parametrize("user", [lambda: bound(101), lambda: certificate_user(366)])
def test_an_expired_credential_must_be_replaced_before_the_label_helps(user):
    text = said(plain(kubeconfig(user())))
    assert text.index("cannot renew itself") < text.index("Get a new one") < text.index("kubectl label")


def test_a_token_of_another_issuer_must_give_way_to_a_service_accounts():
    text = said(plain(kubeconfig(eks_token(-3600))))
    assert ("store a ServiceAccount's token instead" in text, "kubectl label" in text) == (True, False)
    assert values_in(advice([plain(kubeconfig(eks_token()))])) == GRANTS


@pytest.mark.parametrize(("intervals", "values"), [([], SELF_RENEWAL), ([DAY, DAY], GRANTS)])
def test_a_token_that_was_replaced_once_is_hand_made_and_one_that_keeps_changing_is_not(intervals, values):
    report = Status.model_validate({"rotates": True, "rotationIntervals": intervals})
    census = census_of([plain(kubeconfig(endless()))])
    [row] = judged(new_inspectors(), census, {"ci/prod": report}, False, None)
    assert values_in(recommendation([row], time.time())) == values
    assert bool(row.hint) == (values == SELF_RENEWAL)


HOPELESS = {
    "unverified": lambda: plain(kubeconfig(bound(90), ca=None, insecure_skip_tls_verify=True)),
    "a proxy": lambda: plain(kubeconfig(bound(90), proxy_url="https://proxy.example.test")),
    "loopback": lambda: plain(kubeconfig(bound(90), "https://127.0.0.1:6443")),
    "impersonation": lambda: plain(kubeconfig({"token": bound(90), "as": "admin"})),
    "a plugin": lambda: plain(kubeconfig({"token": bound(90), **exec_user("aws")})),
    "a copy of a grant's token": lambda: plain(
        kubeconfig(bound(90, account="system:serviceaccount:kube-system:credhealer-grant-0123456789ab"))
    ),
    "Gardener's": lambda: plain(
        kubeconfig(bound(99)), labels={"resources.gardener.cloud/purpose": "token-requestor"}
    ),
}


@pytest.mark.parametrize("made", HOPELESS.values(), ids=HOPELESS)
def test_no_remedy_is_named_where_none_could_work(made):
    text = said(made())
    assert "should have been renewed" in text
    assert not [word for word in ("selfRenewal", "kubectl label", "CredentialGrant") if word in text]
    assert values_in(advice([made()])) == {"mode": "observe"}


def test_a_plain_file_is_no_secret_to_label():
    done = check("-", stdin=kubeconfig(bound(90)))
    assert "Get a new one from its issuer.\n" in done.stdout
    assert "kubectl label" not in done.stdout


WRITTEN = {
    "Crossplane writes": lambda: crossplane(endless()),
    "ExternalSecret/prod writes": lambda: argo_cd(endless(), ownerReferences=EXTERNAL),
    "kustomize-controller writes": lambda: plain(
        kubeconfig(endless()), managedFields=applied_by("kustomize-controller")
    ),
    "is immutable": lambda: plain(kubeconfig(endless())) | {"immutable": True},
}


@pytest.mark.parametrize("why", WRITTEN)
def test_a_secret_that_self_renewal_must_not_write_gets_a_grant(why):
    text = said(WRITTEN[why]())
    assert (why in text, "CredentialGrant" in text, "kubectl label" in text) == (True, True, False)
    assert values_in(advice([WRITTEN[why]()])) == GRANTS


def test_crossplane_with_argo_cd_gets_a_grant_from_its_secret():
    text = advice([crossplane(eks_token()), argo_cd(eks_token())])
    assert "Use a CredentialGrant with spec.secrets for ci/prod." in text
    assert "Only monitoring" not in text
    assert values_in(text) == GRANTS


@pytest.mark.parametrize("age", [300, 400])
def test_a_clusters_late_certificate_gets_self_renewal_only_if_its_secret_has_no_owner(age):
    unowned, owned = kubeadm(age), kubeadm(age, is_owned=True)
    assert said(*unowned).endswith(label_command(unowned[1]))
    assert "prod-ca" in said(*unowned)
    assert values_in(advice(unowned)) == SELF_RENEWAL
    assert "Fix the errors" not in advice(unowned)
    assert "The kubeadm provider renews it" in said(*owned)
    assert values_in(advice(owned)) == {"mode": "observe"}


def test_a_clusters_certificate_that_is_on_time_gets_no_hint():
    assert said(*kubeadm(10)) == ""


@pytest.mark.parametrize("token", [endless, lambda: bound(65), lambda: bound(101)])
def test_a_labelled_secret_is_sent_to_its_condition(token):
    text = said(argo_cd(token(), labels=RENEW))
    assert ("condition Renewed" in text, "kubectl label" in text) == (True, False)


def test_a_secret_based_token_of_ours_gets_a_hint_only_after_the_label_is_removed():
    now = int(time.time())
    token = endless(f"credhealer-token-0123456789ab-{now}-{now + 90 * DAY}-01234567")
    assert said(argo_cd(token, labels=RENEW)) == ""
    assert "The token never expires." in said(argo_cd(token))


@pytest.mark.parametrize(("labels", "code"), [(RENEW, 0), ({}, 1)])
def test_only_a_labelled_token_is_routine_for_the_gate(labels, code):
    text = manifests.dump(argo_cd(bound(days=20), labels=labels))
    done = check("-", "--expires-within=30d", "--fail-on=warning", stdin=text)
    assert (done.returncode, "1 self-renewed token" in done.stdout) == (code, not code)


@pytest.mark.parametrize("discover", [True, False])
def test_the_label_alone_gets_a_secret_read(discover):
    labelled = plain(kubeconfig(bound()), "east", labels=RENEW | {"credhealer.io/watch": "false"}, uid="1")
    [found] = found_in(manifests.dump(labelled), discover=discover)
    assert found.subject.credential.server == SERVER
    [empty] = found_in(manifests.dump(plain("text", "note", labels=RENEW)), discover=discover)
    assert [finding.reason for finding in empty.subject.inspection.findings] == ["KeyMissing"]


@pytest.mark.parametrize(
    ("status", "reason", "headline", "values"),
    [
        ("True", "Renewed", "already healed", {}),
        ("False", "NotEnabled", "needs credhealer", SELF_RENEWAL),
        ("False", "NotPermitted", "are not being renewed", {}),
    ],
)
def test_the_recommendation_follows_what_the_operator_reports(status, reason, headline, values):
    renewed = {"type": "Renewed", "status": status, "reason": reason, "message": ""}
    report = Status.model_validate({"conditions": [renewed | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]})
    census = census_of([argo_cd(bound(), labels=RENEW)])
    text = recommendation(judged(new_inspectors(), census, {"argocd/prod": report}, False, None), time.time())
    assert (headline in text.splitlines()[0], values_in(text)) == (True, values)
