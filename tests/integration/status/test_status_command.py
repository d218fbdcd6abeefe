"""`credhealer status`, run by somebody who may read reports and no Secret."""

import json
import re
import subprocess

import pytest

from e2e import released
from e2e.local.eks import eks_token
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.workloads import deployment

REPORTS = {"apiGroups": ["credhealer.io"], "resources": ["credentialhealths"], "verbs": ["get", "list"]}
LEASE = {
    "apiGroups": ["coordination.k8s.io"],
    "resources": ["leases"],
    "resourceNames": ["credhealer-leader"],
    "verbs": ["get"],
}


@pytest.fixture
def status(site):
    def run(*args, rules=(REPORTS, LEASE)):
        access = site.plane.account(site.namespace, f"viewer-{len(rules)}", list(rules)).kubeconfig
        command = [*CREDHEALER, "status", f"--kubeconfig={access}", "-n", site.namespace, *args]
        return subprocess.run(command, capture_output=True, text=True)

    return run


def test_it_lists_the_worst_first_and_explains_one(site, status):
    site.lease()
    site.start("--lease-duration=16")
    assert (status().returncode, "no reports" in status().stderr) == (0, True)
    site.linked("a-well")
    assert (status().returncode, status("--problems").stdout.count("a-well")) == (0, 0)

    site.provider("b-late", lifetime=170).wait_for_condition("Fresh", "RotationOverdue")
    expired = site.provider("c-expired")
    expired.rotate(eks_token(-300))
    expired.wait_for_condition("Ready", "TokenExpired")
    wait_for(lambda: f"Agent {site.namespace}/agent: Live, reports no reads" in status().stdout, "the agent")

    shown = status()
    assert shown.returncode == 1
    assert re.findall(r"^\S+ +(\S+)-kubeconfig ", shown.stdout, re.MULTILINE) == [
        "c-expired",
        "b-late",
        "a-well",
    ]
    assert re.search(r"c-expired-kubeconfig +False +TokenExpired +EKSToken +\dm ago", shown.stdout)
    assert "3 clusters: 0 healed of 3 that need healing. 0 reconnects avoided." in shown.stdout
    assert "3 credentials: 2 with a problem." in shown.stdout
    assert "stale" not in shown.stdout

    document = json.loads(status("--problems", "-ojson").stdout)
    assert [item["problems"][0]["reason"] for item in document["items"]] == [
        "TokenExpired",
        "RotationOverdue",
    ]
    assert (document["stale"], document["totals"]["credentials"]) == (False, 3)

    explained = status("b-late")
    assert explained.returncode == 1
    assert re.search(
        r"Warning: RotationOverdue\n.*Z \(\d+s ago\).*Look at the Secret's owner", explained.stdout
    )
    assert status("a-well-kubeconfig").returncode == 0
    assert (status("absent").returncode, "no report on" in status("absent").stderr) == (2, True)
    assert (status(rules=[LEASE]).returncode, status("Not/A/Name").returncode) == (2, 2)


@pytest.mark.parametrize("ending", ["stop", "close"], ids=["resigned", "killed"])
def test_with_no_leader_it_says_first_that_the_reports_are_stale(site, status, ending):
    running = site.start("--lease-duration=8")
    site.becomes(site.secret(samples.kubeconfig(samples.certificate_user())), "Ready", "Valid")
    assert status().returncode == 0

    getattr(running, ending)()
    wait_for(lambda: status().returncode == 1, "it to notice")
    assert status().stdout.startswith("The reports are stale: no operator")
    assert json.loads(status("-ojson").stdout)["stale"] is True
    assert status(rules=[REPORTS]).stdout.startswith("The reports may be stale")


def test_it_names_a_consumer_with_no_agent_and_does_not_believe_a_former_leader(site, status):
    site.api.create(deployment(site.namespace, "capi"))
    running = site.start(f"--consumer={site.namespace}/capi", "--lease-duration=16")
    site.becomes(site.secret(samples.kubeconfig(samples.certificate_user())), "Ready", "Valid")
    wait_for(lambda: f"Consumer {site.namespace}/capi: NotWired" in status().stdout, "the consumer")
    assert status().returncode == 1

    running.stop()
    site.start(program=released.OLDEST.program())
    wait_for(lambda: "does not report on its consumers" in status().stdout, "the released leader")


def test_a_consumer_with_no_agent_is_no_problem_in_observe_mode(site, status):
    site.api.create(deployment(site.namespace, "capi"))
    site.start(f"--consumer={site.namespace}/capi", "--mode=observe", "--lease-duration=16")
    site.becomes(site.secret(samples.kubeconfig(samples.certificate_user())), "Ready", "Valid")
    wait_for(lambda: f"Consumer {site.namespace}/capi: NotWired" in status().stdout, "the consumer")
    assert status().returncode == 0


def test_a_cluster_api_over_the_ceiling_is_the_first_thing_that_it_says(site, status):
    site.api.create(deployment(site.namespace, "capi-controller-manager", "capi:v1.14.3"))
    consumer = f"--consumer={site.namespace}/capi-controller-manager"
    site.start(consumer, "--max-capi-version=1.14.2", "--lease-duration=16")
    site.provider("prod").wait_for_condition("Reloadable", "UnsupportedConsumer")
    wait_for(lambda: status().stdout.startswith("Token files cannot heal"), "the headline")
    explained = status("prod")
    assert explained.returncode == 1
    assert re.search(
        r"1\.14\.3.*maxVersion.*issuing\.enabled=true", explained.stdout.partition("\n\n")[0], re.DOTALL
    )


def test_a_cause_that_the_fleet_shares_is_said_once_and_buries_nothing(site, status):
    site.start("--lease-duration=16")
    for number in range(12):
        site.provider(f"a{number}").wait_for_condition("Reloadable", "NoAgent")
    late = site.secret(samples.kubeconfig(samples.certificate_user(age_days=300)))
    later = site.secret(samples.kubeconfig(samples.certificate_user(age_days=250)))
    for name in (late, later):
        site.becomes(name, "Fresh", "RenewalOverdue")

    shown = status()
    assert (shown.returncode, shown.stdout.count("NoAgent")) == (1, 1)
    assert "Common to 12 credentials" in shown.stdout
    assert re.findall(r"^\S+ +(\S+-kubeconfig) ", shown.stdout, re.MULTILINE)[:2] == [late, later]
    document = json.loads(status("--problems", "-ojson").stdout)
    assert (len(document["items"]), document["commonCauses"][0]["credentials"]) == (14, 12)
