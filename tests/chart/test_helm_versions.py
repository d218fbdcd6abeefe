"""Helm 3 and Helm 4 take a release through its life, beside the others who write the webhook's configuration.

No pod runs here, so the tests start the operator and run the hooks' Jobs, each with the chart's own rights.
AKS's admissions enforcer and cert-manager's CA injector are imitated.
"""

import base64
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e import released
from e2e.cluster import CHART
from e2e.local.manifests import all_crds, encode
from e2e.local.plane import ControlPlane
from e2e.local.process import free_port
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from e2e.local.webhook import KIND
from tests.chart.jobs import end_job, kubeconfig_of

pytestmark = pytest.mark.xdist_group("chart-helm-versions")

USERS_CA, INJECTED_CA = encode(b"the user's CA"), encode(b"cert-manager's CA")
OWN = {"certSecretName": "tls", "caBundle": USERS_CA}
INJECTED = {"certSecretName": "tls", "annotations": {"cert-manager.io/inject-ca-from": "ops/tls"}}
OPT_OUT = "admissions.enforcer/disabled"
AKS_EXCLUSIONS = [
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
]


@pytest.fixture(scope="module")
def plane():
    """One of its own, so that no other test's Secret is sent to these webhooks."""
    with ControlPlane() as own:
        own.api.install_crds(all_crds())
        yield own


@pytest.fixture(scope="module")
def api(plane):
    return plane.api


class Release:
    """One with the webhook on. Its Helm is `program`, and runs the hooks."""

    def __init__(self, plane, helm, namespace):
        self.plane, self.api, self.namespace, self._helm = plane, plane.api, namespace, helm
        self.program, self.name = "helm", f"credhealer.{namespace}.credhealer"
        self.jobs = []

    def helm(self, verb, *args, **more):
        command = (verb, "credhealer", *args, f"--namespace={self.namespace}")
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(
                self._helm, *command, kubeconfig=self.plane.kubeconfig, program=self.program, **more
            )
            while (job := wait_for(lambda: running.done() or self._new_job(), "Helm")) is not True:
                self._run(job)
            return running.result()

    def deploy(self, *flags, chart=CHART, webhook=None, **values):
        values |= {"webhook": {"enabled": True} | (webhook or {}), "crds": {"install": False}}
        self.helm("upgrade", "--install", "--disable-openapi-validation", chart, *flags, values=values)

    def deploy_released(self, *flags, **values):
        self.deploy(*flags, chart=released.source() / "charts/credhealer", **values)

    def configuration(self):
        return self.api.get(KIND, None, self.name)

    def uid(self):
        return self.configuration()["metadata"]["uid"]

    def hook(self):
        """The only entry that the API server calls."""
        (active,) = (one for one in self.configuration()["webhooks"] if one.get("rules"))
        return active

    def bundle(self):
        return self.hook()["clientConfig"].get("caBundle", "")

    def selector(self):
        return sorted(self.hook()["namespaceSelector"]["matchExpressions"], key=str)

    def enforce(self):
        """As AKS does, adds its exclusions to every entry of a configuration that has not opted out."""
        configuration = self.configuration()
        if configuration["metadata"]["annotations"].get(OPT_OUT) != "true":
            for hook in configuration["webhooks"]:
                present = hook["namespaceSelector"].setdefault("matchExpressions", [])
                present += [one for one in AKS_EXCLUSIONS if one not in present]
            self.api.update(configuration, fieldManager="admissionsenforcer")

    def inject(self):
        """As cert-manager does, forces its CA into every entry with a server-side apply."""
        configuration, client = self.configuration(), {"clientConfig": {"caBundle": INJECTED_CA}}
        hooks = [client | {"name": one["name"]} for one in configuration["webhooks"]]
        applied = configuration | {"metadata": {"name": self.name}, "webhooks": hooks}
        self.api.apply(applied, "cert-manager-cainjector", force=True)

    def _new_job(self):
        jobs = self.api.items("Job", self.namespace)
        return next((job for job in jobs if not job["status"].get("conditions")), None)

    def _run(self, job):
        config = self.plane.folder / "job.kubeconfig"
        config.write_bytes(kubeconfig_of(self.plane, job))
        args = job["spec"]["template"]["spec"]["containers"][0]["args"]
        done = subprocess.run([*CREDHEALER, *args, f"--kubeconfig={config}"], capture_output=True, text=True)
        print(done.stdout, done.stderr)
        self.jobs.append((job["metadata"]["annotations"]["helm.sh/hook"], done.returncode))
        end_job(self.api, job, done.returncode)


@pytest.fixture
def release(plane, helm, namespace):
    return Release(plane, helm, namespace)


@pytest.fixture
def start_operator(plane, release, operator, tmp_path):
    """Starts a replica that makes its own certificate, and waits until that is in the caBundle."""

    def start(program=CREDHEALER):
        config = tmp_path / "operator.kubeconfig"
        config.write_bytes(kubeconfig_of(plane, plane.api.get("Deployment", release.namespace, "credhealer")))
        before, listen = release.bundle(), f"--webhook-listen=127.0.0.1:{free_port()}"
        running = operator(listen, kubeconfig=config, program=program, wait=False)
        running.wait_for(lambda: release.bundle() != before, "its certificate was published")
        return running

    return start


def is_self_made(bundle):
    return b"BEGIN CERTIFICATE" in base64.b64decode(bundle)


def on_aks(*namespaces):
    """The selector that AKS leaves the released chart with."""
    served = [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}]
    return sorted(AKS_EXCLUSIONS + (served if namespaces else []), key=str)


@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_it_installs_upgrades_and_uninstalls_with_its_hooks(api, release, namespace, program):
    release.program, dropped = program, api.new_namespace()
    release.deploy(namespaces=[namespace, dropped])
    release.deploy(namespaces=[namespace], webhook=OWN)
    assert (release.bundle(), release.selector()) == (USERS_CA, on_aks(namespace))

    release.helm("uninstall")

    assert release.jobs == [("pre-upgrade", 0), ("post-upgrade", 0), ("pre-delete", 0)]
    namespaced = ("Deployment", "Job", "Service", "ServiceAccount", "Role", "RoleBinding", "Secret")
    left = [one for kind in namespaced for at in (namespace, dropped) for one in api.items(kind, at)]
    left += [one for kind in (KIND, "ClusterRole", "ClusterRoleBinding") for one in api.items(kind)]
    assert [one["metadata"]["name"] for one in left if namespace in str(one["metadata"])] == []


def test_it_moves_from_the_released_operators_certificate_to_the_users_and_back(release, start_operator):
    release.deploy_released()
    old = start_operator(released.program())
    published = release.bundle()
    with pytest.raises(ChildProcessError, match=r'conflict with "credhealer".*caBundle'):
        release.deploy_released(webhook=OWN)

    release.deploy(webhook=OWN)
    old.wait_for(lambda: "cannot keep the webhook's certificate" in old.log, "it had lost its right")
    assert release.bundle() == USERS_CA
    old.close()

    release.deploy()
    assert release.bundle() == published
    start_operator()

    release.helm("rollback", "3")
    assert release.bundle() == USERS_CA
    release.helm("rollback", "1")
    assert is_self_made(release.bundle())


@pytest.mark.parametrize("server_side", ["auto", "true"])
def test_helm_4_takes_over_from_helm_3_on_aks(release, namespace, start_operator, server_side):
    release.program = "helm3"
    release.deploy_released(namespaces=[namespace])
    running = start_operator()
    release.enforce()
    release.program = "helm"

    release.deploy(f"--server-side={server_side}", namespaces=[namespace])
    running.wait_for(lambda: is_self_made(release.bundle()), "its certificate was published again")
    release.deploy(namespaces=[namespace], webhook=OWN)

    assert (release.bundle(), release.selector()) == (USERS_CA, on_aks(namespace))


def test_it_moves_to_and_from_an_injected_ca(release):
    release.deploy_released(webhook=INJECTED)
    release.inject()
    with pytest.raises(ChildProcessError, match=r'conflict with "cert-manager-cainjector".*caBundle'):
        release.deploy_released(webhook=OWN)
    uid = release.uid()

    release.deploy(webhook=OWN)
    assert release.bundle() == USERS_CA
    release.deploy(webhook=INJECTED)
    release.inject()
    assert release.bundle() == INJECTED_CA
    release.helm("rollback", "3")
    assert (release.bundle(), release.uid()) == (USERS_CA, uid)

    release.deploy(webhook=OWN | INJECTED)
    release.inject()
    release.deploy(webhook=INJECTED)
    assert len(release.configuration()["webhooks"]) == 1


def test_on_aks_it_upgrades_and_rolls_back_and_never_sees_more_than_aks_allows(api, release, namespace):
    def selector_after(change, *args, **values):
        change(*args, **values)
        release.enforce()
        return release.selector()

    added = api.new_namespace()
    assert selector_after(release.deploy_released, namespaces=[namespace]) == on_aks(namespace)
    with pytest.raises(ChildProcessError, match=r'conflict with "admissionsenforcer".*namespaceSelector'):
        release.deploy_released(namespaces=[namespace])

    assert selector_after(release.deploy, namespaces=[namespace, added]) == on_aks(namespace, added)
    uid = release.uid()
    assert selector_after(release.deploy, namespaces=[added, namespace]) == on_aks(added, namespace)
    assert selector_after(release.deploy) == on_aks()
    assert selector_after(release.helm, "rollback", "4") == on_aks(added, namespace)
    assert selector_after(release.helm, "rollback", "1") == on_aks(namespace)
    assert release.uid() == uid, "Only the first upgrade needs to replace the configuration"
    assert selector_after(release.helm, "rollback", "3") == on_aks(namespace, added)


def test_on_aks_an_install_for_all_namespaces_stays_under_the_enforcer(release):
    release.deploy()
    release.enforce()
    before = release.configuration()

    release.deploy(webhook=OWN)
    release.enforce()
    release.deploy()

    assert OPT_OUT not in release.configuration()["metadata"]["annotations"]
    assert (release.uid(), release.selector()) == (before["metadata"]["uid"], on_aks())


def test_flux_gets_no_second_object_of_the_same_name(api, release, namespace):
    def configurations():
        values = {"namespaces": [namespace], "webhook": {"enabled": True}}
        printed = release.helm("upgrade", CHART, "--dry-run=server", values=values)
        return printed.count("\nkind: MutatingWebhookConfiguration\n")

    release.deploy()
    release.enforce()
    assert configurations() == 2

    marked = {"metadata": {"name": release.name, "labels": {"helm.toolkit.fluxcd.io/name": "credhealer"}}}
    api.apply(release.configuration() | marked, "helm-controller")
    assert configurations() == 1
