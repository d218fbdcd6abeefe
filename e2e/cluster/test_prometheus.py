"""A real Prometheus scrapes both replicas behind the chart's Service, and evaluates the chart's rules."""

import uuid

from e2e.cluster import CHART
from e2e.local.api import path_of
from e2e.local.process import Process, free_port
from e2e.local.prometheus import Prometheus
from e2e.local.wait import wait_for
from e2e.tools import tool

# What is left of a 15-minute token that should have been replaced by now.
STALLED_LIFETIME = 175


def scrape_config(api, namespace, proxy):
    """The Service's endpoints, listed here because Debian builds Prometheus without Kubernetes discovery.

    They are scraped through the API server, since a pod's address cannot be reached from outside kind.
    """

    def both_listed():
        slices = api.items("discovery.k8s.io/v1/EndpointSlice", namespace)
        return next((found for found in slices if len(found["endpoints"] or ()) == 2), None)

    listed = wait_for(both_listed, "the Service to have two endpoints")
    (port,) = [port["port"] for port in listed["ports"] if port["name"] == "metrics"]
    targets = []
    for pod in (endpoint["targetRef"]["name"] for endpoint in listed["endpoints"]):
        path = path_of("Pod", namespace, f"{pod}:{port}", "proxy/metrics")
        targets.append({"targets": [proxy], "labels": {"instance": pod, "__metrics_path__": path}})
    return {"job_name": "credhealer", "scrape_interval": "5s", "static_configs": targets}


def start_prometheus(scene, namespace, folder):
    """Returns a function that answers a query with a list of (labels, value)."""
    proxy_port = free_port()
    config = {
        "rule_files": [str(CHART / "files" / "rules.yaml")],
        "scrape_configs": [scrape_config(scene.api, namespace, f"127.0.0.1:{proxy_port}")],
    }
    proxy = Process([tool("kubectl"), "proxy", f"--port={proxy_port}"], folder / "proxy.log")
    scene.cleanup.enter_context(proxy)
    proxy.wait_for(lambda: "Starting to serve" in proxy.log, "it served")
    prometheus = scene.cleanup.enter_context(Prometheus(config, folder))
    prometheus.wait_until_ready()
    return prometheus.query


def owned_by(kind):
    """The garbage collector leaves alone what is owned by a kind that it does not know."""
    version = "controlplane.cluster.x-k8s.io/v1beta2"
    return [
        {"apiVersion": version, "kind": kind, "name": "owner", "uid": str(uuid.uuid4()), "controller": True}
    ]


def test_a_stalled_provider_fires_an_alert_for_each_cluster_and_a_healthy_one_none(scene, tmp_path):
    namespace = scene.namespace("fleet")
    healthy = scene.provider(namespace, "healthy", ownerReferences=owned_by("HealthyControlPlane"))
    stalled = [
        scene.provider(namespace, name, ownerReferences=owned_by("StalledControlPlane")) for name in "ab"
    ]
    release = scene.install([namespace], replicas=2)
    query = start_prometheus(scene, release.namespace, tmp_path)

    wait_for(lambda: sorted(value for _, value in query("credhealer_leader")) == [0, 1], "both replicas")
    wait_for(
        lambda: len(query("credhealer_credential_expiry_timestamp_seconds")) == 3, "each credential, once"
    )
    assert query('credhealer_credential_condition{type="Fresh", status="False"}') == []

    for provider in stalled:
        provider.lifetime = STALLED_LIFETIME
        provider.rotate()
    healthy.rotate()

    overdue = 'ALERTS{alertstate="firing", alertname="CredhealerRotationOverdue"}'
    wait_for(lambda: len(query(overdue)) == 2, "the alerts", 2 * STALLED_LIFETIME)
    pages = query('ALERTS{alertstate="firing", severity="critical"}')
    named = sorted(
        (alert["cluster_namespace"], alert["cluster_name"], alert["owner_kind"]) for alert, _ in pages
    )
    assert named == [(namespace, name, "StalledControlPlane") for name in "ab"]
    assert query("credhealer_credential_expiry_timestamp_seconds < time()") == []
