"""What scripts and dashboards read: the released programs and the present ones, given the same input."""

import json
import re
import subprocess

import pytest

from e2e import released
from e2e.local import manifests, webhook
from e2e.local.eks import eks_token
from e2e.local.process import free_port
from e2e.local.provider import Provider
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import fleets, samples
from tests.compatibility.facts import broken, flatten
from tests.integration.rig import LINK, Site, report_connection
from tests.integration.workloads import CORE, deployment


def secret_manifest():
    return manifests.dump(manifests.cluster_secret("fleet", "prod", samples.kubeconfig(eks_token())))


@pytest.mark.parametrize(
    ("content", "exit_code"),
    [
        pytest.param(lambda: samples.kubeconfig(samples.certificate_user()), 0, id="a certificate"),
        pytest.param(secret_manifest, 0, id="a Secret"),
        pytest.param(lambda: samples.kubeconfig(eks_token(-60)), 1, id="an expired token"),
        pytest.param(lambda: b"users: [", 1, id="malformed"),
        pytest.param(None, 2, id="no such file"),
    ],
)
def test_check_keeps_its_exit_codes_and_its_json(tmp_path, content, exit_code):
    if content:
        (tmp_path / "input.yaml").write_bytes(content())

    def check(program):
        command = [*program, "check", "-o", "json", "input.yaml"]
        done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE)
        printed = json.loads(done.stdout) if done.stdout else None
        return {"exit code": done.returncode} | flatten(printed, leave_out=["message", "lastTransitionTime"])

    before = check(released.program())

    assert before["exit code"] == exit_code
    assert broken(before, check(CREDHEALER)) == []


def exported_labels(site, program):
    """Each metric's labels, once every metric has cause to appear."""
    site.api.create(deployment(site.namespace, "consumer"))
    prod, expired = site.provider(), site.provider()
    issued = Provider(site.api, site.namespace, "issued", site.plane.server, site.plane.ca).create()
    site.patch("Cluster", issued.name, {"metadata": {"labels": {"tokens": "issued"}}})
    report_connection(issued, "True")
    issuing = ("--issue-tokens", "--issue-selector=tokens", "--probe-allow=127.0.0.1")
    settings = {"program": program, "token_dir": site.folder / site.namespace}
    agent = site.start(command="agent", account="agent", **settings)
    hook = webhook.register(site.api, site.namespace, port := free_port(), [site.namespace])
    site.cleanup.callback(site.api.delete, webhook.KIND, None, hook["metadata"]["name"])
    site.api.create(
        fleets.istio(site.namespace, "remote", east=samples.kubeconfig(samples.certificate_user()))
    )
    operator = site.start(
        f"--consumer={site.namespace}/consumer", f"--webhook-listen=127.0.0.1:{port}", *issuing, **settings
    )
    issued.wait_for_condition("Issued", "TokenIssued")
    operator.wait_for(lambda: operator.metric("credhealer_webhook_working"), "its webhook worked")
    site.becomes("remote", "Ready", "Valid")
    for provider in (prod, expired):
        provider.wait_for_condition("Ready", "Valid")
    prod.rotate()
    expired.rotate(eks_token(-60))
    expired.wait_for_condition("Ready", "TokenExpired")
    operator.wait_for(lambda: operator.metric("credhealer_credential_changes_total") == 2, "both changes")
    ours = [one for one in operator.samples() + agent.samples() if one.name.startswith("credhealer_")]
    operator.close()
    agent.close()
    return {sample.name: sorted(sample.labels) for sample in ours}


def test_metrics_keep_their_names_and_labels(plane, tmp_path, cleanup):
    sites = [Site(plane, tmp_path / name, cleanup) for name in ("released", "present")]
    for site in sites:
        site.folder.mkdir()

    before, now = exported_labels(sites[0], released.program()), exported_labels(sites[1], CREDHEALER)

    manual = (released.source() / "docs/reference/metrics.md").read_text()
    assert set(re.findall(r"^\| `(credhealer_\w+)`", manual, re.MULTILINE)) <= set(before)
    assert broken(before, now) == []


def test_the_report_of_a_failed_trial_still_opens_and_is_taken_over(new_plane, tmp_path, cleanup):
    plane = new_plane()
    old_crd = manifests.load((released.source() / "crds/credentialhealths.yaml").read_bytes())
    plane.api.install_crds([old_crd, manifests.cluster_crd()])
    site = Site(plane, tmp_path, cleanup)
    site.api.create(deployment(site.namespace, CORE))
    site.lease()
    prod, flag = site.provider(annotations={LINK: "trial"}), f"--consumer={site.namespace}/{CORE}"
    earlier = site.start(flag, program=released.program())
    prod.wait_for_link()
    prod.rotate()
    wait_for(lambda: site.status(prod.secret_name).get("trial") and prod.link(), "the trial")
    report_connection(prod, "False")
    prod.wait_for_condition("Reloadable", "TrialFailed")
    assert earlier.stop() == 0

    command = [*CREDHEALER, "status", "-A", f"--kubeconfig={plane.kubeconfig}"]
    assert "TrialFailed" in subprocess.run(command, capture_output=True, text=True).stdout
    report_connection(prod, "True")
    site.start(flag)
    assert prod.wait_for_condition("Reloadable", "Linked")["status"]["tokenRotations"] == 1


def test_fields_that_an_older_crd_drops_are_not_written_again_and_again(new_plane, tmp_path, cleanup):
    plane = new_plane(audit=True)
    old_crd = manifests.load((released.OLDEST.source() / "crds/credentialhealths.yaml").read_bytes())
    plane.api.install_crds([old_crd, manifests.cluster_crd()])
    site = Site(plane, tmp_path, cleanup)
    site.lease()
    name = site.provider().secret_name
    site.start()
    site.becomes(name, "Reloadable", "Linked")
    site.settle()

    assert "caExpirationTime" not in site.status(name)
    assert site.writes(name).count("update credentialhealths/status") == 1
