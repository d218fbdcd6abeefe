"""The values of issued tokens."""

import pytest

from credhealer.core.api.selectors import parse_selector, selector_from
from e2e import released

SELECTOR = {
    "matchLabels": {"env": "prod"},
    "matchExpressions": [
        {"key": "tier", "operator": "NotIn", "values": ["a", "b"]},
        {"key": "example.test/old", "operator": "DoesNotExist"},
    ],
}


def test_it_is_off_by_default_and_the_uninstall_may_reach_the_same_addresses(render):
    assert not [arg for arg in render().args() if "issue" in arg]
    chart = render(issuing={"enabled": True, "tokenLife": "12h"}, probing={"allow": ["127.0.0.1"]})
    assert {"--issue-tokens", "--issued-token-life=12h", "--probe-allow=127.0.0.1"} <= set(chart.args())
    assert "--probe-allow=127.0.0.1" in chart.args("pre-delete")


@pytest.mark.parametrize("given", [SELECTOR, "env=prod,tier notin (a,b),!example.test/old"])
def test_the_selector_is_text_or_a_label_selector(render, given):
    args = render(issuing={"enabled": True, "clusterSelector": given}).args()
    (text,) = (arg.removeprefix("--issue-selector=") for arg in args if arg.startswith("--issue-selector"))
    assert parse_selector(text) == selector_from(SELECTOR)


def test_egress_stays_open_for_the_release_that_withdraws_the_tokens(deploy):
    def egress(enabled):
        chart = deploy(issuing={"enabled": enabled}, networkPolicy={"enabled": True})
        return chart.of("NetworkPolicy")[0]["spec"]["egress"] == [{}]

    assert [egress(enabled) for enabled in (False, True, False, False)] == [False, True, True, False]


def test_grants_are_off_by_default_and_refused_with_namespaces(render):
    def kinds(chart):
        return [crd["spec"]["names"]["kind"] for crd in chart.of("CustomResourceDefinition")]

    plain, granting = render(), render(grants={"enabled": True})
    assert ("--grants" in plain.args(), kinds(plain)) == (False, ["CredentialHealth"])
    assert ("--grants" in granting.args(), kinds(granting)) == (True, ["CredentialHealth", "CredentialGrant"])
    assert {right[1:3] for right in granting.rights() - plain.rights()} == {
        *((verb, "credentialgrants") for verb in ("get", "list", "watch")),
        ("update", "credentialgrants/status"),
    }
    with pytest.raises(ChildProcessError, match="a CredentialGrant is cluster-scoped"):
        render(grants={"enabled": True}, namespaces=["fleet"])


@pytest.mark.parametrize("feature", ["issuing", "grants"])
def test_the_namespace_for_accounts_is_passed_only_while_something_makes_accounts(render, feature):
    def passed(**values):
        return [arg for arg in render(**values).args() if arg.startswith("--account-namespace")]

    on, moved = {feature: {"enabled": True}}, {"accounts": {"namespace": "access"}}
    assert passed(**moved) == []
    assert passed(**on) == ["--account-namespace=kube-system"]
    assert passed(**on, **moved) == ["--account-namespace=access"]


def test_values_that_are_reused_from_a_release_without_accounts_get_the_default(deploy):
    (release,) = (one for one in released.ALL if one.version == "0.3.0")
    deploy(chart=release.source() / "charts/credhealer", issuing={"enabled": True})
    assert "--account-namespace=kube-system" in deploy("--reuse-values").args()
