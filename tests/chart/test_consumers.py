"""Presets, StatefulSets and the agent's metrics."""

import pytest
import yaml

from credhealer.cli.revert import revert
from credhealer.cli.run import run
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.providers import CONTROLLERS, PRESETS, values_that_wire
from credhealer.remedies.token_file.consumers.wiring import METRICS_PORT_NAME
from e2e.cluster import CHART

NAMED = yaml.safe_load((CHART / "files/presets.yaml").read_text())
ON = {"enabled": True}


def consumers(chart, hook=None):
    return [arg.partition("=")[2] for arg in chart.args(hook) if arg.startswith("--consumer=")]


def test_every_preset_is_a_value_that_is_off():
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())["consumers"]["presets"]
    assert defaults == dict.fromkeys(NAMED, False)


@pytest.mark.parametrize("way", [*CONTROLLERS.values(), *sorted(set(PRESETS.values())), None])
def test_the_values_that_the_operator_suggests_wire_what_it_found(render, way):
    known = CONTROLLERS | PRESETS | {Consumer("elsewhere", "capz-controller-manager"): None}
    found = [consumer for consumer, its_way in known.items() if its_way == way]
    chart = render(**values_that_wire(found))
    assert set(map(str, found)) <= set(consumers(chart))
    assert {(None, "patch", "deployments", one.name) for one in found} <= chart.rights()


def test_presets_may_overlap_and_what_is_listed_keeps_its_container(render):
    listed = {"namespace": "capz-system", "name": "capz-controller-manager", "container": "mine"}
    chart = render(consumers={"clusterAPI": ON, "presets": dict.fromkeys(NAMED, True), "extra": [listed]})
    every = {f"{one['namespace']}/{one['name']}" for preset in NAMED.values() for one in preset}
    assert sorted(str(Consumer.parse(one)) for one in consumers(chart)) == sorted(every)
    assert "capz-system/capz-controller-manager/mine" in consumers(chart)


def test_sveltos_alone_is_granted_the_agents_leases_and_not_in_observe_mode(render):
    def granted(**values):
        bindings = render(consumers={"presets": dict.fromkeys(NAMED, True)}, **values).of("RoleBinding")
        return [one["subjects"] for one in bindings if one["subjects"][0]["namespace"] != "ops"]

    account = {"kind": "ServiceAccount", "namespace": "projectsveltos", "name": "addon-controller"}
    assert (granted(), granted(mode="observe")) == ([[account]], [])


def test_a_stateful_set_gets_its_own_flags_and_rights_and_its_namesake_none(render):
    named = {"kind": "StatefulSet", "namespace": "a", "name": "db"}
    values = {"extra": [named | {"container": "main"}], "former": [named | {"name": "old"}]}
    chart = render(namespaces=["fleet"], consumers=values | {"clusterAPI": {"maxVersion": "1.14.2"}})
    for command, (name, *args) in ((run, chart.args()), (revert, chart.args("pre-delete"))):
        command.make_context(name, args)
    assert consumers(chart) == ["statefulset:a/db/main"]
    assert consumers(chart, "pre-delete") == ["statefulset:a/db", "statefulset:a/old"]
    assert {"--former-consumer=statefulset:a/old", "--max-capi-version=1.14.2"} <= set(chart.args())
    writes = {right[1:] for right in chart.rights() if right[0] == "a" and right[1] in ("patch", "delete")}
    pods = {("delete", "pods", f"db-{ordinal}") for ordinal in range(16)}
    assert writes == {("patch", "statefulsets", "db"), ("patch", "statefulsets", "old"), *pods}


def test_the_pod_monitor_scrapes_the_agents_port_in_the_consumers_namespaces(render):
    azure = {"presets": {"azure": True}}
    plain = render(consumers=azure)
    assert not plain.of("PodMonitor")
    assert not [arg for arg in plain.args() if arg.startswith("--agent-metrics-port")]

    metrics = ON | {"port": 9900, "podMonitor": ON | {"labels": {"release": "prom"}}}
    chart = render(consumers=azure, agent={"metrics": metrics})
    (monitor,) = chart.of("PodMonitor")
    assert "--agent-metrics-port=9900" in chart.args()
    assert monitor["metadata"]["labels"]["release"] == "prom"
    assert monitor["spec"]["namespaceSelector"] == {"matchNames": ["capz-system"]}
    assert monitor["spec"]["podMetricsEndpoints"] == [{"port": METRICS_PORT_NAME, "interval": "30s"}]


@pytest.mark.parametrize(
    ("wish", "namespaces", "finds"),
    [("auto", [], True), ("auto", ["a"], False), ("always", ["a"], True), ("never", [], False)],
)
def test_it_looks_for_providers_exactly_when_it_has_the_right(render, wish, namespaces, finds):
    chart = render(namespaces=namespaces, consumers={"findProviders": wish})
    assert ((None, "list", "deployments", None) in chart.rights()) is finds
    assert ("--no-find-providers" not in chart.args()) is finds
