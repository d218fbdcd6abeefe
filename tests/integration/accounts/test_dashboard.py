"""A real Prometheus evaluates the chart's alerts and the dashboard's queries, on a fleet with grants."""

import json
import re
from collections import Counter

import pytest
import yaml

from e2e.chaos.clock import Clock
from e2e.cluster import CHART
from e2e.local.eks import LIFETIME, eks_token
from e2e.local.prometheus import Prometheus
from e2e.local.wait import wait_for
from tests.integration.accounts.granting import KIND
from tests.integration.accounts.mixed_fleet import ISSUED, MixedFleet

pytestmark = pytest.mark.prometheus

PANELS = {one["title"]: one for one in json.loads((CHART / "files/dashboard.json").read_text())["panels"]}
# Pending ones count too, so no test has to wait for a rule's `for`.
CRITICAL = 'ALERTS{severity="critical"}'


def start_prometheus(operator, folder, cleanup):
    """It scrapes, and evaluates every group of rules, each second."""
    rules = yaml.safe_load((CHART / "files/rules.yaml").read_text())
    groups = [group | {"interval": "1s"} for group in rules["groups"]]
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": groups}))
    targets = [{"targets": [f"127.0.0.1:{operator.port}"]}]
    job = {"job_name": "credhealer", "scrape_interval": "1s", "static_configs": targets}
    prometheus = cleanup.enter_context(
        Prometheus({"rule_files": ["rules.yaml"], "scrape_configs": [job]}, folder)
    )
    prometheus.wait_until_ready()
    return prometheus


def panel(prometheus, title, namespace=".*"):
    (target,) = PANELS[title]["targets"]
    return prometheus.query(re.sub(r"\$__\w+", "1m", target["expr"]).replace("$cluster_namespace", namespace))


def by_the_dashboard(prometheus):
    def numbers(title, *labels):
        return {tuple(found[name] for name in labels): value for found, value in panel(prometheus, title)}

    stats = ("Clusters healed", "Clusters that need healing", "Clusters not healed", "Reconnects avoided")
    stats += ("Credentials", "Issued tokens", "Grants ready", "Grants failing")
    return {title: numbers(title).get(()) for title in stats} | {
        "by remedy": numbers("Healed clusters, by remedy", "remedy"),
        "why not": set(numbers("Why clusters are not healed", "cluster_name", "state", "reason")),
        "renewed": set(numbers("Credentials due for renewal", "cluster_name")),
        "grants": numbers("Grants", "grant", "state"),
        "failing": set(numbers("Where grants fail", "grant", "cluster_name", "reason")),
        "attention": set(numbers("Needs attention", "secret")),
    }


def by_status(mixed):
    document, troubled = mixed.status_json("-A", "--by-cluster"), mixed.status_json("-A", "--problems")
    unhealed = mixed.status_json("-A", "--unhealed")["clusters"]
    totals, clusters = document["totals"], document["clusters"]
    issued = {(one["name"],) for one in clusters if one["healing"]["remedy"] == "IssuedToken"}
    grants = [grant | {"cluster": one["name"]} for one in clusters for grant in one["grants"]]
    failing = {(one["name"], one["cluster"], one["reason"]) for one in grants if one["state"] == "Failing"}
    healings = [one["healing"] for one in clusters]
    return {
        "Clusters healed": totals["healed"],
        "Clusters that need healing": totals["needHealing"],
        "Clusters not healed": len(unhealed),
        "Reconnects avoided": totals["reconnectsAvoided"],
        "Credentials": totals["credentials"],
        "Issued tokens": len(issued),
        "Grants ready": sum(one["state"] == "Ready" for one in grants),
        "Grants failing": len(failing),
        "by remedy": Counter((one["remedy"],) for one in healings if one["state"] == "Healed"),
        "why not": {(one["name"], one["healing"]["state"], one["healing"]["reason"]) for one in unhealed},
        "renewed": issued,
        "grants": Counter((one["name"], one["state"]) for one in grants),
        "failing": failing,
        "attention": {(one["metadata"]["name"],) for one in troubled["items"]},
    }


def agreed(prometheus, mixed):
    """Returns what the dashboard shows, once a scrape has brought it to what `status` says."""
    shown = {}

    def agree():
        shown.update(status=by_status(mixed), dashboard=by_the_dashboard(prometheus))
        return shown["dashboard"] == shown["status"]

    try:
        wait_for(agree)
    except TimeoutError:
        assert shown["dashboard"] == shown["status"]
    return shown["dashboard"]


def wait_for_an_evaluation(prometheus):
    def last_times():
        return [group["lastEvaluation"] for group in prometheus.get("rules")["groups"]]

    for _ in range(2):  # the first may have begun before this call
        before = last_times()
        wait_for(lambda before=before: not set(before) & set(last_times()), "each group to be evaluated")


def test_issued_tokens_and_live_and_deleted_grants_page_nobody_and_the_dashboard_agrees_with_status(
    fleet, site, tmp_path, cleanup
):
    clock, mixed = Clock(tmp_path / "skew"), MixedFleet(fleet)
    fleet.grant("retired", ISSUED)
    fleet.change("retired", tokenLife="10m")
    operator = fleet.start_issuing("webhook", *mixed.flags, env=clock.environment)
    mixed.settle()
    fleet.status(matched=2, ready=2, name="retired")
    site.api.delete(KIND, None, "retired")
    for name in ("prod-retired", "silent-retired"):
        site.becomes(name, "Ready", "GrantEnded")

    # The deleted grant's tokens run out, and so do the first two that the provider wrote for prod.
    fleet.rotate_at(clock, 100, mixed.prod)
    fleet.rotate_at(clock, 700, mixed.silent, mixed.filed, mixed.opted_out)
    fleet.rotate_at(clock, LIFETIME + 20, mixed.prod)
    fleet.rotate_at(clock, skew := LIFETIME + 120, mixed.prod)
    prometheus = start_prometheus(operator, tmp_path, cleanup)

    site.counts("prod-kubeconfig", 3)
    shown = agreed(prometheus, mixed)
    assert shown["by remedy"] == {("IssuedToken",): 1, ("TokenFile",): 1}
    assert (shown["Clusters healed"], shown["Issued tokens"], shown["Grants ready"]) == (2, 2, 4)
    assert shown["Reconnects avoided"] == site.status("prod-kubeconfig")["expiriesSurvived"] == 1
    assert shown["attention"] == {("prod-retired",), ("silent-retired",)}
    (prod,) = mixed.status_json("prod", "--by-cluster")["clusters"]
    assert [one["secret"] for one in prod["problems"]] == [f"{site.namespace}/prod-retired"]
    assert [value for _, value in panel(prometheus, "Clusters healed", mixed.argocd)] == [0]
    wait_for_an_evaluation(prometheus)
    assert prometheus.query(CRITICAL) == []

    # The control: a real fault does page, and the two still agree.
    mixed.add_failing_grants("kueue")
    mixed.wait_for_failures("kueue")
    mixed.prod.report_connection("False")
    mixed.prod.wait_for_condition("Connected", "CauseUnknown")
    mixed.opted_out.rotate(eks_token(skew + 60))
    mixed.opted_out.wait_for_condition("Fresh", "RotationOverdue")
    shown = agreed(prometheus, mixed)
    assert (shown["Clusters healed"], shown["Grants failing"]) == (1, 2)
    wait_for_an_evaluation(prometheus)
    pages = [(alert["alertname"], alert["secret"]) for alert, _ in prometheus.query(CRITICAL)]
    assert pages == [("CredhealerRotationOverdue", "opted-out-kubeconfig")]

    # Grafana ignores a column that is not there, so a misspelt one would go unnoticed.
    for title, described in PANELS.items():
        columns = {"Time", "Value"}.union(*(labels for labels, _ in panel(prometheus, title)))
        for step in described.get("transformations", ()):
            assert set().union(*step["options"].values()) <= columns, title


def test_the_panels_fill_grafanas_grid_with_no_gap_and_no_overlap():
    places = [one["gridPos"] for one in PANELS.values()]
    cells = [
        (y, x)
        for at in places
        for y in range(at["y"], at["y"] + at["h"])
        for x in range(at["x"], at["x"] + at["w"])
    ]
    assert sorted(cells) == [(y, x) for y in range(max(cells)[0] + 1) for x in range(24)]
    assert len({one["id"] for one in PANELS.values()}) == len(PANELS)
