"""Other tools' credentials on a real API server, through `check` and through the operator."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from credhealer.remedies.token_file.usage.reads import digest, encode
from e2e.local import manifests
from e2e.local.invariants import condition
from e2e.local.manifests import secret
from e2e.local.plane import ControlPlane
from e2e.local.provider import wait_for_condition
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import fleets
from tests.cases import summary
from tests.command import assert_could_not_run, check, items_of
from tests.samples import MARKER, jwt, kubeconfig

pytestmark = pytest.mark.xdist_group("discovery")

# Unrelated Secrets with a key that suggests a kubeconfig. The operator reads each of those once.
LOOKALIKES = 200
EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]


@pytest.fixture(scope="module")
def plane():
    """Its own, since some of these kinds have no namespace."""
    with ControlPlane(audit=True) as own:
        own.api.install_crds([*manifests.all_crds(), *fleets.reader_crds()])
        own.api.new_namespace(fleets.KUEUE)
        yield own


def scan(site, *flags):
    return check("-ojson", f"--kubeconfig={site.plane.kubeconfig}", *flags)


def status(site, *flags):
    command = [*CREDHEALER, "status", f"--kubeconfig={site.plane.kubeconfig}", *flags]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_beside_2000_other_secrets_exactly_the_broken_ones_are_problems(site):
    api, good, bad = site.api, site.api.new_namespace(), site.api.new_namespace()
    objects, expected = fleets.mixed_fleet(good, bad)
    # The management cluster is on loopback too, so that may work.
    expected[f"{bad}/vc-shared"] = expected[f"{bad}/vc-shared"]._replace(reason="Valid")
    unrelated = [
        secret(
            good, f"other-{n}", {"password": MARKER, "config" if n < LOOKALIKES else "user": "clusters: 1"}
        )
        for n in range(2000)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(api.create, [*objects, *unrelated]))
    served = [good, bad, fleets.KUEUE]
    scope = [f"--namespace={one}" for one in served]

    scanned = items_of(scan(site, *scope))
    assert fleets.verdicts(scanned) == expected
    assert items_of(scan(site, *scope, "--no-discover")) == []

    def reported():
        return [health for one in served for health in api.items("CredentialHealth", one)]

    site.lease()
    operator = site.start("--lease-duration=16", namespaces=served)
    wait_for(lambda: fleets.verdicts(reported()) == expected, "the same verdicts")

    def particulars(items):
        return sorted(
            repr([one["spec"], one["status"]["findings"], one["status"].get("credentials")])
            for one in json.loads(json.dumps(items, sort_keys=True))
        )

    assert particulars(reported()) == particulars(scanned)
    problems = json.loads(status(site, *scope, "--problems", "-ojson"))["items"]
    assert fleets.verdicts(problems) == {key: one for key, one in expected.items() if one.reason != "Valid"}
    assert len(operator.samples("credhealer_credential_discovered")) == len(expected)
    assert [write for write in site.writes() if "secrets" in write] == []
    reads = operator.metric("credhealer_api_requests_total", verb="get", resource="secrets")
    assert reads < 5 * len(expected) + LOOKALIKES
    assert MARKER not in operator.log + repr(reported())

    operator.stop()
    before = len(site.writes())
    operator = site.start("--lease-duration=16", namespaces=served)
    wait_for(lambda: len(operator.samples("credhealer_credential_info")) == len(expected), "a restart")
    assert site.writes()[before:] == []

    operator.stop()
    site.start("--no-discover", namespaces=served)
    wait_for(lambda: not reported(), "the released scope")


def test_a_report_follows_its_secret_its_marker_and_the_objects_that_name_it(site):
    site.start()
    api, at = site.api, site.namespace
    api.create(fleets.crossplane(at, "eks", {"endpoint": "a"}))
    site.write("eks", kubeconfig(), "kubeconfig")
    site.becomes("eks", "Ready", "Valid")
    site.write("eks", kubeconfig(jwt(exp=1)), "kubeconfig")
    site.becomes("eks", "Ready", "TokenExpired")
    site.patch("Secret", "eks", {"metadata": {"labels": {"credhealer.io/watch": "false"}}})
    site.goes("CredentialHealth", "eks")
    site.patch("Secret", "eks", {"metadata": {"labels": None}})
    site.becomes("eks", "Ready", "TokenExpired")
    site.delete("Secret", "eks")
    site.goes("CredentialHealth", "eks")

    api.create(manifests.flux_object(at, "apps", "later"))
    site.becomes("later", "Ready", "SecretMissing")
    api.create(secret(at, "later", {"other": kubeconfig()}, annotations={"credhealer.io/link": "always"}))
    site.becomes("later", "Ready", "KeyMissing")
    site.patch("Kustomization", "apps", {"spec": {"kubeConfig": {"secretRef": {"key": "other"}}}})
    site.becomes("later", "Ready", "Valid")
    site.delete("Secret", "later")
    site.becomes("later", "Ready", "SecretMissing")
    site.delete("Kustomization", "apps")
    site.goes("CredentialHealth", "later")
    assert [write for write in site.writes() if "secrets" in write] == []


@pytest.mark.parametrize("flag", ["--discover", "--no-discover"])
def test_kueue_and_istio_hold_back_a_link_and_kueue_gets_a_mirror_that_it_can_read(site, flag):
    site.lease()
    site.start(flag, f"--kueue-namespace={site.namespace}")
    queued, meshed = site.linked(), site.linked()
    site.api.create(fleets.kueue(site.namespace, queued.secret_name))
    site.patch("Secret", meshed.secret_name, {"metadata": {"labels": {"istio/multiCluster": "true"}}})
    for provider, words in (
        (queued, "set its kubeConfig.location to"),
        (meshed, "give Istio a Secret of its own"),
    ):
        assert words in site.becomes(provider.secret_name, "Reloadable", "StrictConsumer")["message"]
        assert provider.link() is None

    mirror = f"{queued.secret_name}-mirror"
    site.api.apply(fleets.kueue(site.namespace, mirror), force=True)
    queued.wait_for_condition("Reloadable", "Linked")
    assert site.value(mirror, "kubeconfig") == queued.written
    site.settle()
    assert (site.find("CredentialHealth", mirror), site.find("Secret", f"{meshed.secret_name}-mirror")) == (
        None,
        None,
    )


def test_a_secret_that_loses_its_label_and_is_discovered_still_has_its_link_taken_out(site):
    site.lease()
    site.start()
    prod = site.linked(cluster=False)
    site.patch("Secret", prod.secret_name, {"metadata": {"labels": None}})
    site.becomes(prod.secret_name, "Ready", "MissingClusterLabel")
    wait_for(lambda: prod.link() is None, "the link to go")


def test_what_goes_while_it_cannot_watch_is_seen_to_have_gone(site, proxy):
    operator = site.start("--lease-duration=16", via=proxy)
    site.api.create(fleets.istio(site.namespace, "mesh", east=kubeconfig()))
    site.becomes("mesh", "Ready", "Valid")
    with proxy.refusing(500, lambda request: "helm.sh" in request.query.get("fieldSelector", "")):
        proxy.cut()
        wait_for(lambda: "cannot watch secrets" in status(site, "-n", site.namespace), "the note")
        site.delete("Secret", "mesh")
    site.goes("CredentialHealth", "mesh")
    operator.wait_until_ready()


def test_a_missing_right_is_a_note_and_no_failure(site):
    site.lease()
    operator = site.start("--lease-duration=16", site.name_cluster_api(), rules=EVERYTHING)
    site.linked()
    wait_for(
        lambda: "cannot watch clusters.cluster.karmada.io" in status(site, "-n", site.namespace), "the note"
    )
    assert (operator.ready(), "WARNING" in operator.log) == (True, False)
    done = check(f"--kubeconfig={site.plane.account(site.namespace, 'viewer', EVERYTHING).kubeconfig}")
    assert (done.returncode, "Note: clusters.cluster.karmada.io cannot be listed" in done.stderr) == (0, True)


def test_check_knows_a_kubeconfig_by_its_content_and_doubts_its_readers_less(site):
    for name, data in {
        "own-pod": {
            "scheduler.conf": kubeconfig(server="https://localhost", ca=None, certificate_authority="ca")
        },
        "ended": {"a": kubeconfig(), "b": kubeconfig(jwt(exp=1))},
        "script": {"run.sh": b"cat <<END\n" + kubeconfig() + b"END\n"},
        "bootstrap-hub-kubeconfig": {"kubeconfig": kubeconfig(jwt(exp=1))},
    }.items():
        site.api.create(secret(site.namespace, name, data))
    done = scan(site, "-n", site.namespace)
    found = {one["metadata"]["name"]: summary(one) for one in items_of(done)}
    assert found == {"ended": "TokenExpired", "own-pod": "FileReference? LoopbackServer?"}
    assert json.loads(done.stdout)["notes"] == ["Passed over: 2 other Secrets."]


def test_check_takes_the_name_of_a_secret_or_a_cluster_when_there_is_no_such_file(site):
    def reasons(*names):
        done = check(
            "-ojson", f"--kubeconfig={getter.kubeconfig}", "-n", site.namespace, *names, cwd=site.folder
        )
        return [condition(one, "Ready")["reason"] for one in items_of(done)]

    rules = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    getter = site.plane.account(site.namespace, "getter", rules)
    site.provider("prod")
    site.api.create(secret(site.namespace, "unmarked", {"config": kubeconfig(jwt(exp=1))}))
    assert reasons("unmarked", "prod") == ["Valid", "TokenExpired"]
    assert_could_not_run(scan(site, "-n", site.namespace, "absent"), "no file absent, and no such Secret")
    (site.folder / "prod").touch()
    assert_could_not_run(check("-n", site.namespace, "prod", cwd=site.folder), "either it or files")


def test_the_operator_warns_once_a_clusters_ca_is_replaced_and_no_longer_when_it_is_gone(site):
    site.start()
    name = site.provider("prod").secret_name
    site.becomes(name, "Ready", "Valid")
    data = {"tls.crt": site.plane.ca, "tls.key": MARKER}
    site.api.create(secret(site.namespace, "prod-ca", data, labels={manifests.CLUSTER_LABEL: "prod"}))
    wait_for(
        lambda: [one["reason"] for one in site.status(name)["findings"]] == ["CAMismatch"], "the warning"
    )
    site.delete("Secret", "prod-ca")
    wait_for(lambda: not site.status(name)["findings"], "it to go")


def test_the_operator_finds_a_kubeconfig_by_its_key_and_lets_go_when_it_is_no_longer_one(site):
    site.start()
    site.api.create(secret(site.namespace, "settings", {"config": "colour: blue"}))
    site.api.create(secret(site.namespace, "remote", {"config": kubeconfig(jwt(exp=1))}))

    site.becomes("remote", "Ready", "TokenExpired")
    assert site.find("CredentialHealth", "settings") is None
    site.write("settings", kubeconfig(), "config")
    site.becomes("settings", "Ready", "Valid")
    site.write("remote", "colour: blue", "config")
    site.goes("CredentialHealth", "remote")


def test_a_secret_is_not_healed_while_sveltos_reads_it_with_no_agent(site):
    site.lease()
    site.start()
    shared, alone = site.linked(), site.linked()
    site.api.create(fleets.sveltos_summary(site.namespace, shared.name))
    files = [digest(one.link().rpartition("/")[2]) for one in (shared, alone)]
    site.lease(reads=encode(200, [(file, 1, 100) for file in files]))

    site.becomes(alone.secret_name, "InUse", "Reloading")
    partly = site.becomes(shared.secret_name, "InUse", "PartlyReloading")
    assert (partly["status"], "consumers.presets.sveltos" in partly["message"]) == ("False", True)
    assert [one["rotation"] for one in site.status(shared.secret_name)["readers"]] == ["KeepsFirstToken"]
    assert "2 credentials: 1 with a problem" in status(site, "-n", site.namespace)
    clusters = json.loads(status(site, "-n", site.namespace, "--by-cluster", "-ojson"))["clusters"]
    assert [(one["name"], one["healing"]["remedy"], one["healing"]["reason"]) for one in clusters] == [
        (shared.name, None, "PartlyReloading"),
        (alone.name, "TokenFile", "NotReported"),  # no Cluster API runs here
    ]


def test_status_shows_every_credential_for_a_cluster_and_no_other(site):
    argo, server = site.api.new_namespace(), "https://only-here.example.test"
    site.start(namespaces=[site.namespace, argo])
    name = f"prod-{site.namespace}"
    for manifest in (
        manifests.cluster_secret(site.namespace, name, kubeconfig(server=server)),
        manifests.cluster_secret(site.namespace, "dev", kubeconfig()),
        fleets.argo_cd(argo, "cluster-4711", {"bearerToken": MARKER}, f"{server}:443/"),
        fleets.istio(argo, "mesh", **{name: kubeconfig(server="https://private.example.test")}),
    ):
        site.api.create(manifest)
        wait_for_condition(
            site.api, manifest["metadata"]["namespace"], manifest["metadata"]["name"], "Ready", "Valid"
        )

    shown = json.loads(status(site, name, "-ojson"))["items"]
    assert {one["metadata"]["name"] for one in shown} == {f"{name}-kubeconfig", "cluster-4711", "mesh"}
    # In another namespace, the same name alone may mean another cluster.
    shown = json.loads(status(site, name, "-n", site.namespace, "-ojson"))["items"]
    assert {one["metadata"]["name"] for one in shown} == {f"{name}-kubeconfig", "cluster-4711"}


@pytest.mark.parametrize("flag", ["--discover", "--no-discover"])
def test_check_reads_each_secret_that_is_labelled_for_self_renewal_once(site, flag):
    renew, at = {"credhealer.io/renew": "true"}, site.namespace
    site.api.create(secret(at, "alone", {"east": kubeconfig()}, labels=renew))
    site.api.create(
        secret(at, "both", {"value": kubeconfig()}, labels=renew | {"credhealer.io/watch": "true"})
    )
    site.api.create(manifests.cluster_secret(at, "prod", kubeconfig(), labels=renew))
    found = [health["metadata"]["name"] for health in items_of(scan(site, f"--namespace={at}", flag))]
    assert found == ["alone", "both", "prod-kubeconfig"]
