"""The chart wraps the rules and the dashboard, and every alert has its runbook."""

import json
import re

import yaml

from e2e import ROOT
from e2e.cluster import CHART

PLAIN_RULES = yaml.safe_load((CHART / "files/rules.yaml").read_text())
ON = {"enabled": True}


def alerts(rules):
    return [rule for group in rules["groups"] for rule in group["rules"]]


def test_nothing_needs_the_prometheus_operator_by_default(render):
    assert not render().of("ServiceMonitor", "PrometheusRule", "ConfigMap")


def test_the_prometheus_rule_is_the_plain_file_with_the_users_labels(render):
    (rule,) = render(metrics={"prometheusRule": ON | {"labels": {"release": "prom"}}}).of("PrometheusRule")
    assert rule["spec"] == PLAIN_RULES
    assert rule["metadata"]["labels"]["release"] == "prom"


def test_each_alert_links_to_its_own_runbook_and_each_runbook_has_an_alert(render):
    base = "https://docs.test/a?page=runbooks"
    (wrapped,) = render(metrics={"prometheusRule": ON | {"runbookURL": base}}).of("PrometheusRule")
    for rules, page in ((PLAIN_RULES, "docs/runbooks.md"), (wrapped["spec"], base)):
        for rule in alerts(rules):
            assert rule["annotations"]["runbook_url"] == f"{page}#{rule['alert'].lower()}"
    sections = re.findall(r"^## (\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    assert set(sections) == {rule["alert"] for rule in alerts(PLAIN_RULES)}


def test_the_service_monitor_finds_the_service_and_names_the_job_that_must_not_be_absent(render):
    objects = render("east", metrics={"serviceMonitor": ON | {"interval": "10s"}, "prometheusRule": ON})
    (monitor,), (service,), (rule,) = map(objects.of, ("ServiceMonitor", "Service", "PrometheusRule"))
    (endpoint,) = monitor["spec"]["endpoints"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]
    assert endpoint["interval"] == "10s"
    job = endpoint["relabelings"][0]["replacement"]
    assert job == "ops/east-credhealer"
    assert f'absent(credhealer_leader{{job="{job}"}})' in [each["expr"] for each in alerts(rule["spec"])]


def test_the_dashboard_is_a_config_map_that_grafanas_sidecar_picks_up(render):
    (config_map,) = render(metrics={"dashboard": ON}).of("ConfigMap")
    assert config_map["metadata"]["labels"]["grafana_dashboard"] == "1"
    (text,) = config_map["data"].values()
    assert json.loads(text) == json.loads((CHART / "files/dashboard.json").read_text())


def test_cluster_labels_reach_the_operator_and_every_grouping_of_an_alert_on_credentials(render):
    chart = render(metrics={"prometheusRule": ON, "clusterLabels": ["team", "example.test/cost-centre"]})
    copied = "label_team, label_example_test_cost_centre, "
    assert {"--cluster-label=team", "--cluster-label=example.test/cost-centre"} <= set(chart.args())
    for rule in alerts(chart.of("PrometheusRule")[0]["spec"]):
        expected = 1 if "credhealer_credential_" in rule["expr"] else 0
        assert rule["expr"].count(f" by ({copied}") == expected, rule["alert"]
