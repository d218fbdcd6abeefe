"""The values: what the schema refuses, and what reaches the operator."""

import json

import pytest
import yaml

from credhealer import __version__
from credhealer.cli.revert import revert
from credhealer.cli.run import run
from e2e import ROOT
from e2e.cluster import CHART

DEFAULTS = yaml.safe_load((CHART / "values.yaml").read_text())
SCHEMA = json.loads((CHART / "values.schema.json").read_text())
DIGEST = "sha256:" + "a" * 64
CLUSTER_API = {"clusterAPI": {"enabled": True}}
FREE_FORM = {"labels", "annotations", "nodeSelector", "podAnnotations", "podLabels", "commonLabels"}


def with_invented_keys(values, path="root"):
    """The same values with one more key in each map, and those keys."""
    invented = [f"invented-in-{path}"]
    spoilt = values | {invented[0]: "x"}
    for key, value in values.items():
        if isinstance(value, dict) and key not in FREE_FORM:
            spoilt[key], below = with_invented_keys(value, f"{path}-{key}")
            invented += below
    return spoilt, invented


def test_the_chart_passes_strict_lint(helm):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values={"consumers": CLUSTER_API})


def test_the_chart_has_the_packages_version_and_its_crd():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    crd = "credentialhealths.yaml"
    assert (CHART / "files" / crd).read_text() == (ROOT / "crds" / crd).read_text(), "Run `make crd`."


def test_every_value_has_a_default():
    assert set(SCHEMA["properties"]) - {"global"} == set(DEFAULTS)


def test_an_invented_key_is_refused_at_every_level(render):
    spoilt, invented = with_invented_keys(DEFAULTS)
    with pytest.raises(ChildProcessError) as refusal:
        render(**spoilt)
    assert [key for key in invented if f"'{key}'" not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"mode": "healing"}, "/mode"),
        ({"mode": None}, "mode"),
        ({"namespaces": "fleet"}, "/namespaces"),
        ({"namespaces": ["Fleet"]}, "/namespaces/0"),
        ({"namespaces": ["a", "a"]}, "/namespaces"),
        ({"image": {"repository": "example.test/credhealer:1.0"}}, "/image/repository"),
        ({"image": {"digest": "abc"}}, "/image/digest"),
        ({"consumers": {"clusterAPI": {"enabled": "true"}}}, "/consumers/clusterAPI/enabled"),
        ({"consumers": {"clusterAPI": {"maxVersion": 1.2}}}, "/consumers/clusterAPI/maxVersion"),
        ({"consumers": {"clusterAPI": {"maxVersion": "1.14.x"}}}, "/consumers/clusterAPI/maxVersion"),
        ({"consumers": {"extra": [{"name": "a"}]}}, "namespace"),
        ({"consumers": {"extra": [{"namespace": "a", "name": "b", "kind": "Job"}]}}, "/extra/0/kind"),
        ({"agent": {"metrics": {"podMonitor": {"enabled": True}}}}, "agent.metrics.enabled=true"),
        ({"consumers": {"extra": [{"namespace": "a", "name": "b", "containers": "c"}]}}, "containers"),
        ({"consumers": {"extra": [{"namespace": "a", "name": "b"}] * 2}}, "a/b is listed twice"),
        ({"agent": {"tokenDir": "tokens"}}, "/agent/tokenDir"),
        ({"agent": {"resources": {"limits": {"memory": "128MB"}}}}, "/agent/resources/limits/memory"),
        ({"renewalRequests": {"enabled": "false"}}, "/renewalRequests/enabled"),
        ({"renewalRequests": {"admissionPolicy": True}}, "/renewalRequests/admissionPolicy"),
        ({"issuing": {"tokenType": "secretBased"}}, "/issuing/tokenType"),
        ({"selfRenewal": {"enabled": "true"}}, "/selfRenewal/enabled"),
        ({"selfRenewal": {"tokenLife": "3 months"}}, "/selfRenewal/tokenLife"),
        ({"accounts": {"namespace": "a.b"}}, "/accounts/namespace"),
        ({"accounts": {"namespace": ""}}, "/accounts/namespace"),
        ({"probing": {"allow": ["localhost"]}}, "/probing/allow/0"),
        ({"tolerations": [{"efect": "NoSchedule"}]}, "efect"),
        ({"serviceAccount": {"create": False}}, "set serviceAccount.name"),
    ],
)
def test_a_mistaken_value_fails_and_is_named(render, values, named):
    with pytest.raises(ChildProcessError, match=named):
        render(**values)


def test_the_operator_and_revert_accept_the_arguments_that_every_value_gives_them(render):
    chart = render(
        namespaces=["a", "123"],
        consumers=CLUSTER_API
        | {
            "extra": [{"namespace": "x", "name": "y", "container": "z"}],
            "former": [{"namespace": "x", "name": "gone"}],
        },
        agent={"imagePullSecrets": [{"name": "pull"}], "namespaces": ["a"], "tokenDir": "/tokens"},
        probing={"enabled": True, "allow": ["127.0.0.0/8", "fe80::"]},
        qps=1_000_000,
    )
    for command, (name, *args) in ((run, chart.args()), (revert, chart.args("pre-delete"))):
        assert name == command.name
        assert command.make_context(name, args).params["namespaces"] == ("a", "123")
    assert {
        "--consumer=capi-kubeadm-bootstrap-system/capi-kubeadm-bootstrap-controller-manager",
        "--consumer=x/y/z",
        "--former-consumer=x/gone",
        "--agent-pull-secret=pull",
        "--agent-namespace=a",
        "--token-dir=/tokens",
        "--probe",
        "--probe-allow=fe80::",
        "--qps=1000000",
    } <= set(chart.args())


def test_by_default_nothing_is_wired_or_probed(render):
    assert not [arg for arg in render().args() if arg.startswith(("--consumer", "--agent-image", "--probe"))]


def test_a_controller_of_cluster_api_can_be_left_out_or_moved(render):
    changed = {"enabled": True, "core": {"namespace": "moved"}, "kubeadmBootstrap": {"enabled": False}}
    assert [arg for arg in render(consumers={"clusterAPI": changed}).args() if "--consumer" in arg] == [
        "--consumer=moved/capi-controller-manager",
        "--consumer=capi-kubeadm-control-plane-system/capi-kubeadm-control-plane-controller-manager",
    ]


@pytest.mark.parametrize(
    ("image", "agent_image", "operator", "agent"),
    [
        ({}, {}, f"credhealer:{__version__}", f"credhealer:{__version__}"),
        ({"repository": "r.test:5000/c", "tag": "2"}, {}, "r.test:5000/c:2", "r.test:5000/c:2"),
        ({"digest": DIGEST}, {}, f"credhealer@{DIGEST}", f"credhealer@{DIGEST}"),
        ({"tag": "2", "digest": DIGEST}, {"tag": "1"}, f"credhealer:2@{DIGEST}", "credhealer:1"),
        ({"tag": "2"}, {"repository": "r.test/c"}, "credhealer:2", "r.test/c:2"),
    ],
)
def test_the_agent_has_the_operators_image_unless_it_is_pinned(render, image, agent_image, operator, agent):
    chart = render(image=image, agent={"image": agent_image}, consumers=CLUSTER_API)
    assert chart.pod()["spec"]["containers"][0]["image"] == operator
    assert f"--agent-image={agent}" in chart.args()
