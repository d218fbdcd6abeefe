"""The rules, the dashboard and the docs name only metrics and labels that are really exported."""

import json
import re

import pytest
import yaml

from e2e import ROOT
from e2e.chaos.clock import Clock
from e2e.local import manifests, webhook
from e2e.local.consumers import CapiConsumer
from e2e.local.eks import eks_token
from e2e.local.process import free_port
from e2e.local.services import CREDHEALER
from tests import fleets, samples
from tests.integration.accounts.granting import SOURCE, Granting
from tests.integration.hand_made import renewing
from tests.integration.rig import Site, report_connection

FILES = ROOT / "charts/credhealer/files"
SELECTOR = re.compile(r"\b((?:credhealer|capi|process)_\w+)(?:\{([^}]*)\})?")
GROUPING = re.compile(r"\b(?:by|on) \(([^)]*)\)")
ADDED_BY_PROMETHEUS = {"job", "instance", "namespace"}


def queries():
    groups = yaml.safe_load((FILES / "rules.yaml").read_text())["groups"]
    dashboard = json.loads((FILES / "dashboard.json").read_text())
    return [
        *(rule["expr"] for group in groups for rule in group["rules"]),
        *(target["expr"] for panel in dashboard["panels"] for target in panel["targets"]),
        *(variable["query"] for variable in dashboard["templating"]["list"]),
    ]


@pytest.fixture
def grant_samples(new_plane, tmp_path, cleanup):
    """An operator with grants serves every namespace, so it has a control plane of its own."""
    plane, folder = new_plane(), tmp_path / "grants"
    plane.api.install_crds(manifests.all_crds())
    folder.mkdir()
    site = Site(plane, folder, cleanup)
    fleet, clock = Granting(site, plane, CREDHEALER), Clock(folder / "skew")
    plane.start_token_controller()
    fleet.store("prod", {"value": fleet.kubeconfig(plane.admin_token)}, SOURCE)
    fleet.grant_from_secrets(tokenType="SecretBased", tokenLife="1h")
    running = fleet.start(env=clock.environment)
    fleet.status(matched=1, ready=1)
    first = renewing.token_in(site, "prod-tool")
    clock.skew(2800)
    running.wait_for(lambda: renewing.is_watched(fleet, first), "the replaced token was watched")
    renewing.use_until_recorded(fleet, first)
    clock.skew(3800)
    in_use = running.wait_for(
        lambda: running.samples("credhealer_credential_replaced_token_in_use"), "its use"
    )
    return in_use + running.samples("credhealer_credential_grant")


def test_every_metric_and_label_that_is_named_exists(
    plane, api, namespace, agent, operator, provider, cleanup, tmp_path, grant_samples
):
    container = {"name": "manager", "image": "consumer.test/manager"}
    pod = {"metadata": {"labels": {"app": "c"}}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": {"app": "c"}}, "template": pod}
    metadata = {"namespace": namespace, "name": "consumer"}
    api.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    prod, stalled, issued = provider(), provider("stalled"), provider("issued")
    api.patch("Cluster", namespace, "issued", {"metadata": {"labels": {"tokens": "issued"}}})
    report_connection(issued, "True")
    api.create(fleets.istio(namespace, "mesh", east=samples.kubeconfig()))
    agent()
    port = free_port()
    configuration = webhook.register(api, namespace, port, [namespace])
    cleanup.callback(api.delete, webhook.KIND, None, configuration["metadata"]["name"])
    issuing = ["--issue-tokens", "--issue-selector=tokens", "--probe-allow=127.0.0.1"]
    running = operator(f"--consumer={namespace}/consumer", f"--webhook-listen=127.0.0.1:{port}", *issuing)
    issued.wait_for_condition("Issued", "TokenIssued")
    running.wait_for(lambda: running.metric("credhealer_webhook_working"), "its webhook worked")
    capi = cleanup.enter_context(CapiConsumer(plane.kubeconfig, tmp_path / "capi.log", [namespace]))
    prod.wait_for_condition("Ready", "Valid")
    prod.rotate()
    stalled.rotate(eks_token(lifetime=-60))
    stalled.wait_for_condition("Ready", "TokenExpired")
    running.wait_for(
        lambda: running.metric("credhealer_credential_changes_total", cluster_name="prod"), "a rotation"
    )
    prod.wait_for_condition("InUse", "AwaitingReconnect")
    running.wait_for(lambda: running.metric("credhealer_credential_discovered", source="Istio"), "Istio's")
    capi.wait_until_ready().wait_for(lambda: capi.samples("capi_cluster_cache_healthchecks_total"), "a check")

    exported = {}
    for sample in running.samples() + grant_samples + capi.samples("capi_cluster_cache_healthchecks_total"):
        exported.setdefault(sample.name, set(ADDED_BY_PROMETHEUS)).update(sample.labels)
    for query in queries():
        selectors = SELECTOR.findall(query)
        for name, matchers in selectors:
            assert name in exported, query
            assert set(re.findall(r'(\w+)[=!~]+"', matchers)) <= exported[name], query
        grouped_by = set(re.findall(r"\w+", " ".join(GROUPING.findall(query))))
        assert grouped_by <= set().union(*(exported[name] for name, _ in selectors)), query

    page = (ROOT / "docs/reference/metrics.md").read_text()
    rows = re.findall(r"^\| `(credhealer_(?!agent_)\w+)` \|(.*?)\|", page, re.MULTILINE)
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == {
        name: labels - ADDED_BY_PROMETHEUS - {"cluster_namespace", "cluster_name", "secret"}
        for name, labels in exported.items()
        if name.startswith("credhealer_")
    }

    # The values on which the rules turn. One page for an outage needs Fresh to stay False after the end.
    overdue = {"type": "Fresh", "status": "False", "reason": "RotationOverdue", "cluster_name": "stalled"}
    running.wait_for(lambda: running.metric("credhealer_credential_condition", **overdue), "it was overdue")
    assert running.metric("credhealer_watch_healthy", resource="secrets") >= 1
    assert running.metric("credhealer_agents", state="stuck") == 0
    assert running.metric("credhealer_credential_info", owner_kind="AWSManagedControlPlane") == 3
