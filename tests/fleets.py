"""A healthy and a broken credential from every source, in its own layout and with no label of ours."""

import json
import time
from typing import NamedTuple

from credhealer.core.readers import reader_kinds
from e2e.local import manifests
from e2e.local.invariants import condition
from e2e.local.manifests import encode, secret
from tests import samples
from tests.samples import MARKER, SERVER, certificate_user, exec_user, jwt, kubeconfig

KUEUE = "kueue-system"
KUBEVELA = "cluster.core.oam.dev/cluster-credential-type"
_VERSIONS = {
    "kueue.x-k8s.io": "v1beta2",
    "lib.projectsveltos.io": "v1beta1",
    "config.projectsveltos.io": "v1beta1",
    "kubernetes.crossplane.io": "v1alpha1",
    "kubernetes.m.crossplane.io": "v1alpha1",
    "helm.crossplane.io": "v1beta1",
    "helm.m.crossplane.io": "v1beta1",
    "fleet.cattle.io": "v1alpha1",
    "cluster.karmada.io": "v1alpha1",
}


class Expected(NamedTuple):
    source: str
    reason: str  # of Ready
    readers: tuple[str, ...] = ()


def reader_crds():
    """Stand-ins with no schema, for the readers other than Flux."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.plural}.{kind.group}"},
            "spec": {
                "group": kind.group,
                "scope": "Namespaced" if kind.is_namespaced else "Cluster",
                "names": {"kind": kind.name, "plural": kind.plural},
                "versions": [
                    {"name": _VERSIONS[kind.group], "served": True, "storage": True, "schema": schema}
                ],
            },
        }
        for kind, _ in reader_kinds()
        if kind.group in _VERSIONS
    ]


def _object(group, kind, namespace, name, **spec):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": f"{group}/{_VERSIONS[group]}", "kind": kind, "metadata": metadata, "spec": spec}


def kueue(name, secret_name):
    source = {"kubeConfig": {"locationType": "Secret", "location": secret_name}}
    return _object("kueue.x-k8s.io", "MultiKueueCluster", None, name, clusterSource=source)


def sveltos(namespace, name, **spec):
    return _object("lib.projectsveltos.io", "SveltosCluster", namespace, name, **spec)


def sveltos_summary(namespace, cluster):
    spec = {"clusterNamespace": namespace, "clusterName": cluster, "clusterType": "Capi"}
    return _object("config.projectsveltos.io", "ClusterSummary", namespace, f"addons-{cluster}", **spec)


def provider_config(namespace, name, group="kubernetes.crossplane.io", kind="ProviderConfig", within=None):
    credentials = {"source": "Secret", "secretRef": {"namespace": namespace, "name": name, "key": "mine"}}
    return _object(group, kind, within, name, credentials=credentials)


def fleet(namespace, name, secret_name, **spec):
    return _object("fleet.cattle.io", "Cluster", namespace, name, kubeConfigSecret=secret_name, **spec)


def karmada(namespace, name, **spec):
    spec = {"apiEndpoint": SERVER, "secretRef": {"namespace": namespace, "name": name}} | spec
    return _object("cluster.karmada.io", "Cluster", None, name, **spec)


def argo_cd(namespace, name, config, server=SERVER):
    data = {
        "name": name,
        "server": server,
        "config": json.dumps(config) if isinstance(config, dict) else config,
    }
    return secret(namespace, name, data, labels={"argocd.argoproj.io/secret-type": "cluster"})


def istio(namespace, name, **clusters):
    return secret(namespace, name, clusters, labels={"istio/multiCluster": "true"})


def crossplane(namespace, name, data):
    return secret(namespace, name, data) | {"type": "connection.crossplane.io/v1alpha1"}


def vcluster(namespace, name, user):
    return secret(
        namespace, f"vc-{name}", {"config": kubeconfig(user, "https://localhost:8443"), "token": ""}
    )


def mixed_fleet(good, bad):
    """Its objects, and what is expected of each Secret by "namespace/name". Kueue's are in its namespace."""
    objects, expected = [], {}

    def add(manifest, source, reason, *readers, named_by=None):
        objects.extend([manifest, *filter(None, [named_by])])
        readers += (f"{named_by['metadata']['name']}",) if named_by else ()
        metadata = manifest["metadata"]
        expected[f"{metadata['namespace']}/{metadata['name']}"] = Expected(source, reason, readers)

    now, ca = time.time(), samples.authority().certificate
    for at, is_good in ((good, True), (bad, False)):
        token = jwt(iat=now - 3600, exp=now + (36000 if is_good else -60))
        # Kamaji, HyperShift and Open Cluster Management renew a certificate much later than kubeadm.
        user = certificate_user(age_days=300 if is_good else 400)
        young = certificate_user(age_days=10 if is_good else 400)
        by_token, by_certificate = ("Valid", "Valid") if is_good else ("TokenExpired", "CertificateExpired")
        value = kubeconfig(token)

        add(
            argo_cd(at, "argo", {"bearerToken": token, "tlsClientConfig": {"caData": encode(ca)}}),
            "ArgoCD",
            by_token,
            "Argo CD",
        )
        add(istio(at, "mesh", east=kubeconfig(), west=value), "Istio", by_token, "Istio")
        add(crossplane(at, "eks", {"kubeconfig": value, "endpoint": SERVER}), "Crossplane", by_token)
        keys = {"admin.conf": kubeconfig(certificate_user()), "super-admin.svc": kubeconfig(user)}
        labels = {"kamaji.clastix.io/component": "admin-kubeconfig"}
        add(secret(at, "tenant-admin-kubeconfig", keys, labels=labels), "Kamaji", by_certificate)
        add(vcluster(at, "team", young), "VCluster", by_certificate)
        labels = {"resources.gardener.cloud/purpose": "token-requestor"}
        add(secret(at, "shoot-access", {"token": token}, labels=labels), "Gardener", by_token)
        labels = {"hive.openshift.io/secret-type": "kubeconfig"}
        add(
            secret(at, "a1-admin-kubeconfig", {"kubeconfig": kubeconfig(young)}, labels=labels),
            "Hive",
            by_certificate,
        )
        add(
            secret(at, "hosted-admin-kubeconfig", {"kubeconfig": kubeconfig(user)}),
            "HyperShift",
            by_certificate,
        )
        hub = secret(
            at,
            "hub-kubeconfig-secret",
            {"kubeconfig": kubeconfig({"client-certificate": "tls.crt", "client-key": "tls.key"})},
        )
        hub["data"] |= {"tls.crt": user["client-certificate-data"], "tls.key": user["client-key-data"]}
        add(hub, "OpenClusterManagement", by_certificate, "Open Cluster Management")
        labels = {"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"}
        add(
            secret(at, "runtime", {"kubeconfig": value}, labels=labels),
            "MulticlusterRuntime",
            by_token,
            "multicluster-runtime",
        )

        member = f"member-{at}"
        add(
            secret(at, member, {"token": token, "caBundle": ca}),
            "Karmada",
            by_token,
            named_by=karmada(at, member),
        )
        add(
            secret(at, "flux", {"mine": value}),
            "Flux",
            by_token,
            named_by=manifests.flux_object(at, "apps", "flux", key="mine"),
        )
        worker = kubeconfig() if is_good else kubeconfig(ca=None, insecure_skip_tls_verify=True)
        add(
            secret(KUEUE, at, {"kubeconfig": worker}),
            "Kueue",
            "Valid" if is_good else "InsecureTransport",
            named_by=kueue(at, at),
        )
        add(
            secret(at, "edge-sveltos-kubeconfig", {"any": value}),
            "Sveltos",
            by_token,
            named_by=sveltos(at, "edge"),
        )
        objects_of = f"objects-{at}"
        add(
            secret(at, objects_of, {"mine": value}),
            "Crossplane",
            by_token,
            named_by=provider_config(at, objects_of),
        )
        for name, named_namespace, *kind in (
            (f"helm-{at}", at, "helm.crossplane.io"),
            (f"helm-v2-{at}", at, "helm.m.crossplane.io", "ClusterProviderConfig"),
            (f"objects-v2-{at}", at, "kubernetes.m.crossplane.io", "ClusterProviderConfig"),
            ("own-helm", "ignored", "helm.m.crossplane.io", "ProviderConfig", at),
            (f"own-objects-{at}", at, "kubernetes.m.crossplane.io", "ProviderConfig", good),
        ):
            naming = provider_config(named_namespace, name, *kind)
            add(secret(at, name, {"mine": value}), "Crossplane", by_token, named_by=naming)
        link = secret(at, "cluster-credentials-east", {"kubeconfig": value})
        add(link | {"type": "mirror.linkerd.io/remote-kubeconfig"}, "Linkerd", by_token, "Linkerd")
        keys = {"endpoint": SERVER, "ca.crt": ca, "token": token}
        add(secret(at, "vela", keys, labels={KUBEVELA: "ServiceAccountToken"}), "KubeVela", by_token)
        add(secret(at, "outputs", keys), "SeparateKeys", by_token)
        copy = manifests.cluster_secret(at, "east", value)
        copy["metadata"]["name"] = "team.east-kubeconfig"
        add(copy, "K0rdent", by_token)
        add(secret(at, "unmarked", {"kube_config": value}), "Kubeconfig", by_token)
        add(secret(at, "rancher", {"value": value}), "Fleet", by_token, named_by=fleet(at, "down", "rancher"))

    iam = {
        "awsAuthConfig": {"clusterName": "a", "roleARN": MARKER},
        "tlsClientConfig": {"caData": encode(ca)},
    }
    add(argo_cd(good, "iam", iam, "https://iam.example.test"), "ArgoCD", "Valid", "Argo CD")
    add(istio(bad, "plugin", east=kubeconfig(exec_user("aws"))), "Istio", "ExecPlugin", "Istio")
    add(
        vcluster(bad, "shared", certificate_user()),
        "VCluster",
        "LoopbackServer",
        named_by=manifests.flux_object(bad, "inner", "vc-shared", key="config"),
    )
    for namespace, name, source, naming in (
        (bad, "no-flux", "Flux", manifests.flux_object(bad, "lost", "no-flux", "HelmRelease")),
        (KUEUE, f"no-{bad}", "Kueue", kueue(f"lost-{bad}", f"no-{bad}")),
        (bad, "no-sveltos", "Sveltos", sveltos(bad, "lost", kubeconfigName="no-sveltos")),
        (bad, "no-fleet", "Fleet", fleet(good, "lost", "no-fleet", kubeConfigSecretNamespace=bad)),
    ):
        objects.append(naming)
        expected[f"{namespace}/{name}"] = Expected(source, "SecretMissing", (naming["metadata"]["name"],))
    return objects + _lookalikes(good), expected


def _lookalikes(at):
    target = {"token-requestor.resources.gardener.cloud/target-secret-name": "elsewhere"}
    requestor = {"resources.gardener.cloud/purpose": "token-requestor"}
    left_alone = istio(at, "left-alone", east=b"")
    left_alone["metadata"]["labels"]["credhealer.io/watch"] = "false"
    return [
        crossplane(at, "database", {"password": MARKER}),
        secret(at, "vc-config-team", {"config.yaml": "sync: {}"}),
        secret(at, "vc-login", {"config": f"user: {MARKER}"}),
        secret(at, "repository", {"url": SERVER}, labels={"argocd.argoproj.io/secret-type": "repository"}),
        secret(at, "sent-away", {}, labels=requestor, annotations=target),
        secret(
            at,
            "bootstrap-hub-kubeconfig",
            {"token": jwt(exp=1)},
            labels={manifests.CLUSTER_LABEL: "bootstrap"},
        ),
        left_alone,
        sveltos(at, "pulls", pullMode=True),
    ]


def verdicts(items):
    return {
        f"{health['metadata']['namespace']}/{health['metadata']['name']}": Expected(
            health["status"]["source"],
            condition(health, "Ready")["reason"],
            tuple(reader["name"] for reader in health["status"].get("readers", ())),
        )
        for health in items
        if health.get("status")
    }
