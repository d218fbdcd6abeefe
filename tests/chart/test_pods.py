"""The operator's pods and the hook's, and the objects that select them."""

import re

import pytest


def selects(labels, pod):
    return labels.items() <= pod["metadata"]["labels"].items()


def test_two_replicas_are_spread_and_one_may_be_evicted(render):
    chart = render()
    (deployment,), (budget,) = chart.of("Deployment"), chart.of("PodDisruptionBudget")
    spread = chart.pod()["spec"]["topologySpreadConstraints"]
    assert (deployment["spec"]["replicas"], budget["spec"]["maxUnavailable"]) == (2, 1)
    assert [one["topologyKey"] for one in spread] == ["kubernetes.io/hostname", "topology.kubernetes.io/zone"]
    assert all(one["labelSelector"] == deployment["spec"]["selector"] for one in spread)


def test_a_spread_constraint_without_a_selector_gets_the_operators(render):
    rack = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}
    own = rack | {"labelSelector": {"matchLabels": {"a": "b"}}}
    chart = render(topologySpreadConstraints=[rack, own])
    selector = chart.of("Deployment")[0]["spec"]["selector"]
    assert chart.pod()["spec"]["topologySpreadConstraints"] == [rack | {"labelSelector": selector}, own]


def test_only_the_network_policy_selects_the_hooks_pod(render):
    chart = render(networkPolicy={"enabled": True}, podLabels={"app.kubernetes.io/component": "mine"})
    specs = {manifest["kind"]: manifest.get("spec") for manifest in chart}
    budget, deployment = (
        specs[kind]["selector"]["matchLabels"] for kind in ("PodDisruptionBudget", "Deployment")
    )
    for labels in (specs["Service"]["selector"], budget, deployment):
        assert selects(labels, chart.pod())
        assert not selects(labels, chart.pod("pre-delete"))
    for pod in (chart.pod(), chart.pod("pre-delete")):
        assert selects(specs["NetworkPolicy"]["podSelector"]["matchLabels"], pod)


def test_egress_is_limited_to_dns_and_the_api_unless_it_probes(render):
    def egress(**values):
        return render(networkPolicy={"enabled": True}, **values).of("NetworkPolicy")[0]["spec"]["egress"]

    assert {port["port"] for rule in egress() for port in rule["ports"]} == {53, 443, 6443}
    assert egress(probing={"enabled": True}) == [{}]


def test_the_hook_refuses_sidecars_even_if_the_operator_asks_for_one(render):
    chart = render(
        podLabels={"sidecar.istio.io/inject": "true"}, podAnnotations={"linkerd.io/inject": "enabled"}
    )
    for hook, istio, linkerd in ((None, "true", "enabled"), ("pre-delete", "false", "disabled")):
        metadata = chart.pod(hook)["metadata"]
        assert metadata["labels"]["sidecar.istio.io/inject"] == istio
        assert metadata["annotations"]["linkerd.io/inject"] == linkerd


def test_no_name_ends_in_a_dot(render):
    assert not re.search(r"\.(svc|local)\.['/:]", repr(render(consumers={"clusterAPI": {"enabled": True}})))


@pytest.mark.parametrize("hook", [None, "pre-delete"])
def test_the_usual_pod_settings_reach_each_pod(render, hook):
    term = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
    settings = {
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "priorityClassName": "high",
        "imagePullSecrets": [{"name": "pull"}],
        "affinity": {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        },
    }
    environment = [{"name": "NO_PROXY", "value": "10.0.0.0/8"}]
    spec = render(**settings, extraEnv=environment, podSecurityContext={"runAsUser": None}).pod(hook)["spec"]
    assert {key: spec[key] for key in settings} == settings
    assert "runAsUser" not in spec["securityContext"]
    assert spec["containers"][0]["env"] == environment
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


def test_a_users_text_stays_text(render):
    text = 'a: "b"\n---\n{{ fail "run" }} # c'
    chart = render(podAnnotations={"note": text}, commonLabels={"team": "007"})
    assert chart.pod()["metadata"]["annotations"]["note"] == text
    assert {manifest["metadata"]["labels"]["team"] for manifest in chart} == {"007"}
