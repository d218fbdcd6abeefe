"""The values of issued tokens, grants and self-renewal."""

import pytest

from credhealer.cli.run import run
from credhealer.core.api.selectors import parse_selector, selector_from
from e2e import released

ON = {"enabled": True}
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


@pytest.mark.parametrize("feature", ["issuing", "selfRenewal"])
def test_egress_stays_open_for_the_release_that_withdraws_the_tokens(deploy, feature):
    def egress(enabled):
        chart = deploy(**{feature: {"enabled": enabled}}, networkPolicy={"enabled": True})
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


@pytest.mark.parametrize("feature", ["issuing", "grants", "selfRenewal"])
def test_the_namespace_for_accounts_is_passed_only_while_something_makes_accounts(render, feature):
    def passed(**values):
        return [arg for arg in render(**values).args() if arg.startswith("--account-namespace")]

    on, moved = {feature: {"enabled": True}}, {"accounts": {"namespace": "access"}}
    assert passed(**moved) == []
    assert passed(**on) == ["--account-namespace=kube-system"]
    assert passed(**on, **moved) == ["--account-namespace=access"]


def test_values_that_are_reused_from_a_release_without_the_newer_keys_get_their_defaults(deploy):
    (release,) = (one for one in released.ALL if one.version == "0.3.0")
    deploy(chart=release.source() / "charts/credhealer", issuing={"enabled": True})
    reused = deploy("--reuse-values").args()
    assert {"--account-namespace=kube-system", "--issued-token-type=TimeBound"} <= set(reused)
    assert "--self-renewal" not in reused
    renewing = deploy("--reuse-values", "--set=selfRenewal.enabled=true").args()
    assert {"--self-renewal", "--self-renewal-token-life=90d"} <= set(renewing)


def parsed(chart):
    name, *args = chart.args()
    return run.make_context(name, args).params


def test_the_operator_gets_the_type_of_issued_tokens(render):
    assert parsed(render(issuing=ON))["issued_token_type"] == "TimeBound"
    assert parsed(render(issuing=ON | {"tokenType": "SecretBased"}))["issued_token_type"] == "SecretBased"


def test_self_renewal_is_off_by_default_and_alone_gets_its_life_and_the_allowed_addresses(render):
    assert not parsed(render())["self_renewal"]
    chart = render(selfRenewal=ON | {"tokenLife": "30d"}, probing={"allow": ["127.0.0.1"]})
    settings = parsed(chart)
    assert (settings["self_renewal"], settings["self_renewal_token_life"]) == (True, 30 * 86400)
    assert not settings["issue_tokens"]
    assert "--probe-allow=127.0.0.1" in set(chart.args()) & set(chart.args("pre-delete"))


def test_self_renewal_works_in_a_few_namespaces_and_needs_no_further_right(render):
    plain, renewing = render(namespaces=["argocd"]), render(namespaces=["argocd"], selfRenewal=ON)
    assert renewing.rights() == plain.rights()
    assert {("argocd", verb, "secrets", None) for verb in ("get", "watch", "patch")} <= renewing.rights()
    assert ("ops", "patch", "configmaps", "credhealer-remaining-accounts") in renewing.rights("pre-delete")


def test_no_admission_policy_stands_between_the_operator_and_a_secret(render):
    chart = render(
        selfRenewal=ON,
        consumers={"clusterAPI": ON},
        renewalRequests={"admissionPolicy": "always"},
    )
    policies = chart.of("ValidatingAdmissionPolicy")
    rules = [rule for policy in policies for rule in policy["spec"]["matchConstraints"]["resourceRules"]]
    assert len(policies) == 2
    assert {resource for rule in rules for resource in rule["resources"]}.isdisjoint({"secrets", "*"})


def test_the_notes_say_how_to_opt_in_only_while_self_renewal_is_in_effect(deploy):
    notes = deploy(selfRenewal=ON).notes
    assert "kubectl label secret NAME -n NAMESPACE credhealer.io/renew=true" in notes
    assert "credhealer-remaining-accounts" in notes
    assert "No remedy is turned on" not in notes
    assert "credhealer.io/renew" not in deploy(selfRenewal=ON, mode="observe").notes
