"""Each alert fires when it should and is otherwise silent. These need promtool, and no cluster."""

import json
import math
import re

import pytest
import yaml

from e2e.cluster import CHART, pods
from e2e.cluster.promtool import RULES, during, expect_firing, play, promtool, series

DAY = 86400
YEAR = 365 * DAY
EKS = "AWSManagedControlPlane"
OVERDUE = f"RotationOverdue severity=critical owner_kind={EKS}"
EXPIRED = f"CredentialExpired severity=warning owner_kind={EKS}"


def always(value):
    return lambda _minute: value


def replica(instance="a", leader=1, blind=(), stuck=0, job="credhealer"):
    target = {"job": job, "instance": instance}
    history = {series("credhealer_leader", **target): always(leader)}
    for resource in ("secrets", "clusters"):
        name = series("credhealer_watch_healthy", resource=resource, **target)
        history[name] = always(int(resource not in blind))
    if leader:
        history[series("credhealer_agents", state="stuck", **target)] = always(stuck)
    return history


def of(metric, name="prod", instance="a", **labels):
    """One credential's series. Each credential has a namespace of its own."""
    identity = {"cluster_namespace": f"ns-{name}", "cluster_name": name, "secret": f"{name}-kubeconfig"}
    metric = f"credhealer_credential_{metric}"
    return series(metric, job="credhealer", instance=instance, **identity, **labels)


def condition(kind, status, reason, name="prod", instance="a"):
    return {of("condition", name, instance, type=kind, status=status, reason=reason): always(1)}


def token(name="prod", instance="a", stalls=math.inf, reason="RotationOverdue", owner=EKS):
    """A 15-minute token that is replaced every 11 minutes, until the one written at `stalls`."""

    def issued(minute):
        return min(minute // 11 * 11, stalls) * 60

    return {
        of("info", name, instance, auth_type="EKSToken", owner_kind=owner): always(1),
        of("issued_timestamp_seconds", name, instance): issued,
        of("expiry_timestamp_seconds", name, instance): lambda minute: issued(minute) + 900,
        of("changes_total", name, instance, type="TokenOnly"): lambda minute: issued(minute) // 660,
        **during(condition("Fresh", "True", "OnTime", name, instance), 0, stalls + 12),
        **during(condition("Fresh", "False", reason, name, instance), stalls + 12),
        **during(condition("Ready", "False", "TokenExpired", name, instance), stalls + 15),
    }


def long_lived(life, left, auth_type="ClientCertificate", prefix=""):
    return {
        of("info", auth_type=auth_type, owner_kind="Talos"): always(1),
        of(f"{prefix}issued_timestamp_seconds"): always(left - life),
        of(f"{prefix}expiry_timestamp_seconds"): always(left),
    }


def capi_errors(minutes):
    labels = {"cluster_namespace": "ns-prod", "cluster_name": "prod", "status": "error", "job": "capi"}
    name = series("capi_cluster_cache_healthchecks_total", **labels)
    return {name: lambda now: sum(minute <= now for minute in minutes) or None}


def test_the_rules_and_the_dashboards_queries_are_valid_promql(tmp_path):
    panels = json.loads(RULES.with_name("dashboard.json").read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "1m", target["expr"]) for p in panels for target in p["targets"]]
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", "--lint-fatal", str(RULES), str(tmp_path / "panels.yaml"))


def test_a_healthy_15_minute_token_never_fires_anything():
    history = replica() | replica("b", leader=0) | token() | condition("Reloadable", "True", "Linked")
    expect_firing(history, {half / 2: [] for half in range(120)})


def test_a_stalled_token_pages_two_minutes_before_it_expires():
    expect_firing(replica() | token(stalls=0), {11.5: [], 13: [OVERDUE]})


def test_the_page_ends_when_rotation_resumes():
    history = replica() | token() | during(condition("Fresh", "False", "RotationOverdue"), 2, 5)
    expect_firing(history, {4: [OVERDUE], 9: []})


def test_each_of_twenty_clusters_has_one_page_from_overdue_to_long_expired():
    history = replica()
    for number in range(20):
        name, stalls = f"c{number}", 11 * (number % 2)
        history |= token(name, stalls=stalls)
        history |= during(condition("Reachable", "False", "Unauthorized", name), stalls + 15)
        history |= during(condition("Reloadable", "False", "NotReady", name), stalls + 15)
        history |= during(condition("Mirrored", "False", "SourceNotReady", name), stalls + 15)
    late = [OVERDUE, EXPIRED, "MirrorStale severity=warning reason=SourceNotReady"]
    early = {minute: [OVERDUE] * 10 for minute in range(13, 18)}
    expect_firing(history, early | dict.fromkeys(range(33, 50), late * 20))


def test_a_second_providers_outage_is_a_second_page():
    history = replica() | token(stalls=0) | token("aks", stalls=0, owner="Azure")
    expect_firing(history, {13: [OVERDUE, "RotationOverdue severity=critical owner_kind=Azure"]})


@pytest.mark.parametrize("takeover", [21.5, 19], ids=["with a gap", "with an overlap"])
def test_a_change_of_leader_neither_ends_a_page_nor_repeats_it(takeover):
    history = during(replica("a") | token(stalls=0), 0, 20)
    history |= during(replica("b") | token(instance="b", stalls=0), takeover)
    expect_firing(history, {half / 2: [OVERDUE, EXPIRED] for half in range(36, 60)})


def test_a_page_names_its_credential_its_owner_and_its_runbook():
    history = replica() | token(stalls=0) | token("dev") | token(instance="b", stalls=0)
    annotations = {
        "summary": "A token has stopped rotating.",
        "description": f"The token in ns-prod/prod-kubeconfig, written for {EKS}, was not replaced on time. "
        "The cluster cannot be managed once it expires.",
        "runbook_url": "docs/runbooks.md#credhealerrotationoverdue",
    }
    credential = {"cluster_namespace": "ns-prod", "cluster_name": "prod", "secret": "prod-kubeconfig"}
    labels = {"severity": "critical", "owner_kind": EKS, **credential}
    alert = {"exp_labels": labels, "exp_annotations": annotations}
    check = {"eval_time": "13m", "alertname": "CredhealerRotationOverdue", "exp_alerts": [alert]}
    play(history, 13, alert_rule_test=[check])


def test_a_lockout_under_a_paused_control_plane_does_not_page():
    history = replica() | token(stalls=0, reason="Paused")
    history |= during(condition("Connected", "False", "CredentialSuspected"), 16)
    expect_firing(history, {30: [EXPIRED]})


def test_a_paused_cluster_warns_when_its_token_expires_and_never_pages():
    expect_firing(replica() | token(stalls=0, reason="Paused"), {14: [], 20: [EXPIRED]})


@pytest.mark.parametrize("reason", ["Deleting", "Hibernated"])
def test_the_token_of_a_cluster_that_is_not_in_use_expires_in_silence(reason):
    expect_firing(replica() | token(stalls=0, reason=reason), {14: [], 30: []})


def test_the_secret_of_a_deleted_grant_is_one_warning_before_and_after_its_token_expires():
    history = replica() | long_lived(DAY, 600, "JWT") | condition("Ready", "False", "GrantEnded")
    history |= condition("Fresh", "Unknown", "NotReady")
    ended = "CredentialNotReady severity=warning reason=GrantEnded"
    expect_firing(history, {7: [ended], 30: [ended]})


def test_an_overdue_long_lived_token_warns_and_pages_only_on_its_last_day():
    overdue = replica() | condition("Fresh", "False", "RotationOverdue")
    warning, page = "RenewalOverdue severity=warning", "RotationOverdue severity=critical"
    expect_firing(overdue | long_lived(YEAR, 2 * DAY, "JWT"), {6: [f"{warning} owner_kind=Talos"]})
    expect_firing(overdue | long_lived(YEAR, DAY / 2, "JWT"), {6: [f"{page} owner_kind=Talos"]})


EXPIRING = "CertificateExpiring severity=critical owner_kind=Talos"


@pytest.mark.parametrize(
    ("life", "left", "prefix", "alerts"),
    [
        (YEAR, 20 * DAY, "", []),
        (YEAR, 17 * DAY, "", [EXPIRING]),
        (10 * YEAR, 31 * DAY, "", []),
        (DAY, 2 * 3600, "", []),
        (DAY, 3600, "", [EXPIRING]),
        (YEAR, -DAY, "", [EXPIRING, "CredentialExpired severity=warning owner_kind=Talos"]),
        (10 * YEAR, 181 * DAY, "ca_", []),
        (10 * YEAR, 179 * DAY, "ca_", ["CAExpiring severity=warning"]),
        (YEAR, 40 * DAY, "ca_", []),
        (YEAR, 35 * DAY, "ca_", ["CAExpiring severity=warning"]),
    ],
)
def test_the_thresholds_of_certificates_and_cas_scale_with_their_life(life, left, prefix, alerts):
    expect_firing(replica() | long_lived(life, left, prefix=prefix), {6: alerts})


def test_a_certificate_whose_producer_is_known_to_renew_late_pages_nobody_until_that_is_overdue():
    expect_firing(replica() | long_lived(YEAR, 2 * DAY) | condition("Fresh", "True", "OnTime"), {6: []})


@pytest.mark.parametrize(
    ("kind", "reason", "alert"),
    [
        ("Fresh", "RenewalOverdue", f"RenewalOverdue severity=warning owner_kind={EKS}"),
        ("Ready", "Malformed", "CredentialNotReady severity=warning reason=Malformed"),
        ("Connected", "CredentialSuspected", "ClusterDisconnected severity=critical"),
        ("Connected", "CauseUnknown", "ClusterDisconnected severity=warning"),
        ("Reachable", "Timeout", "ServerUnreachable severity=warning reason=Timeout"),
        ("Mirrored", "WriteFailed", "MirrorStale severity=critical reason=WriteFailed"),
        ("Mirrored", "NameTaken", "MirrorStale severity=warning reason=NameTaken"),
        ("Reloadable", "NoAgent", "NotReloadable severity=warning reason=NoAgent"),
    ],
)
def test_a_false_condition_fires_if_it_lasts_and_not_if_it_passes(kind, reason, alert):
    healthy, broken = replica() | token(), condition(kind, "False", reason)
    expect_firing(healthy | during(broken, 12), {11: [], 30: [alert]})
    expect_firing(healthy | during(broken, 12, 13), {minute: [] for minute in range(12, 30)})


def test_a_servers_certificate_that_is_about_to_expire_fires_a_warning():
    expiring = replica() | token() | condition("Reachable", "True", "ServerCertificateExpiring")
    expect_firing(expiring, {11: [], 30: ["ServerCertificateExpiring severity=warning"]})


@pytest.mark.parametrize(
    ("kind", "status", "reason"),
    [
        ("Ready", "Unknown", "Provisioning"),
        ("Reachable", "True", "Accepted"),
        ("Reachable", "Unknown", "NoRights"),
        ("Reachable", "False", "ProbeNotAllowed"),
        ("Mirrored", "False", "ObserveOnly"),
        ("Reloadable", "False", "ObserveOnly"),
        ("Reloadable", "False", "OptedOut"),
        ("InUse", "Unknown", "AwaitingReconnect"),
        ("InUse", "Unknown", "NotObserved"),
        ("Connected", "Unknown", "NotReported"),
    ],
)
def test_what_was_chosen_or_is_not_known_is_silent(kind, status, reason):
    expect_firing(replica() | token() | condition(kind, status, reason), {30: []})


def test_a_consumer_that_does_not_reload_warns_unless_its_next_reconnect_heals_it():
    healthy, unread = replica() | token(), condition("InUse", "False", "NotReloading")
    expect_firing(healthy | during(unread, 2), {20: [], 26: ["NotReloading severity=warning"]})
    expect_firing(healthy | during(unread, 2, 18), {minute: [] for minute in range(30)})


def test_a_token_that_never_rotates_need_not_be_reloadable():
    history = replica() | condition("Reloadable", "False", "AwaitingRotation")
    expect_firing(history | {of("changes_total", type="TokenOnly"): always(0)}, {30: []})


DISCONNECTING = "StillDisconnecting severity=warning"


@pytest.mark.parametrize(
    ("errors", "linked_at", "expected"),
    [
        pytest.param(range(1, 90, 15), 0, {40: [], 70: [DISCONNECTING], 160: []}, id="15-minute tokens"),
        pytest.param(range(1, 250, 60), 0, {250: [DISCONNECTING]}, id="hourly tokens"),
        pytest.param(range(1, 80, 15), 65, {60: [], 85: []}, id="once more after linking"),
        pytest.param([1, 16, 29.5, 30, 30.5, 31, 31], 0, {40: []}, id="a passing outage"),
    ],
)
def test_only_repeated_failures_of_a_linked_cluster_count_as_disconnecting(errors, linked_at, expected):
    linked = during(condition("Reloadable", "True", "Linked"), linked_at)
    expect_firing(replica() | linked | capi_errors(errors), expected)


def test_the_charts_rules_give_each_team_its_own_alerts(tmp_path):
    values = "--set=metrics.prometheusRule.enabled=true,metrics.clusterLabels={example.test/team}"
    rendered = pods.run("helm", "template", str(CHART), values, "--show-only=templates/prometheusrule.yaml")
    rules = tmp_path / "rules.yaml"
    rules.write_text(yaml.safe_dump(yaml.safe_load(rendered)["spec"]))
    team = "label_example_test_team"

    def labelled(history, value):
        return {name.replace("{", f'{{{team}="{value}",'): values for name, values in history.items()}

    stalled = labelled(token("a", stalls=0), "a") | labelled(token("b", stalls=0), "b") | token("c", stalls=0)
    expect_firing(replica() | stalled, {13: [f"{OVERDUE} {team}=a", f"{OVERDUE} {team}=b", OVERDUE]}, rules)
    linked = labelled(condition("Reloadable", "True", "Linked"), "a")
    expect_firing(
        replica() | linked | capi_errors(range(1, 90, 15)), {70: [f"{DISCONNECTING} {team}=a"]}, rules
    )


def test_a_stuck_agent_is_one_warning_however_many_links_it_costs():
    history = replica(stuck=1) | token() | condition("Reloadable", "False", "AgentStuck")
    expect_firing(history, {1: [], 30: ["AgentStuck severity=warning"]})


def test_an_absent_operator_pages_and_a_restart_does_not():
    history = during(replica("a"), 0, 2) | during(replica("b"), 4, 10)
    expect_firing(history, {minute: [] for minute in range(12)} | {14: ["OperatorAbsent severity=critical"]})


def test_an_install_with_no_leader_pages_though_another_install_has_one():
    history = replica("a", leader=0) | replica("b", leader=0) | replica("c", job="other")
    expect_firing(history, {1: [], 4: ["NoLeader severity=critical"]})


def test_a_blind_leader_pages_for_itself_and_does_not_blame_the_provider():
    history = replica(blind=["secrets"]) | token(stalls=0)
    expect_firing(history, {1: [], 20: ["OperatorBlind severity=critical"]})


def test_a_lesser_watch_or_a_blind_standby_warns_and_masks_nothing():
    history = replica(blind=["clusters"]) | replica("b", leader=0, blind=["secrets"]) | token(stalls=0)
    warnings = [f"OperatorBlind severity=warning resource={each}" for each in ("clusters", "secrets")]
    expect_firing(history, {5: [], 13: [OVERDUE, *warnings]})


def test_a_webhook_that_stays_down_warns_and_a_blip_does_not():
    works = series("credhealer_webhook_working", job="credhealer", instance="a")
    expect_firing(replica() | {works: lambda minute: int(not 2 <= minute < 4)}, {5: [], 9: []})
    expect_firing(replica() | {works: always(0)}, {4: [], 6: ["WebhookNotWorking severity=warning"]})


@pytest.mark.parametrize("reason", ["UnsupportedConsumer", "LinkRefused"])
def test_a_fleet_that_loses_its_links_is_one_warning_until_it_has_issued_tokens(reason):
    def fleet(status, reason):
        return condition("Reloadable", status, reason, "x") | condition("Reloadable", status, reason, "y")

    history = replica() | during(fleet("True", "Linked"), 0, 3) | during(fleet("False", reason), 3, 10)
    history |= during(fleet("True", "NotNeeded"), 10)
    expect_firing(history, {4: [], 7: ["ConsumerUnsupported severity=warning"], 16: []})
    expect_firing(replica() | fleet("False", "ObserveOnly"), {7: []})


def test_a_token_or_a_grant_that_keeps_failing_warns_and_one_that_cannot_be_issued_does_not():
    history = replica() | condition("Issued", "False", "CannotIssue", "rosa")
    history |= during(condition("Issued", "False", "RenewalFailing"), 10)
    history |= during(condition("Granted", "False", "NameTaken", "clash"), 10)
    history |= during(condition("Issued", "False", "IssueFailed", "blip"), 10, 20)
    failing = [
        "GrantFails severity=warning reason=NameTaken",
        "IssuingFails severity=warning reason=RenewalFailing",
    ]
    expect_firing(history, {5: [], 25: [], 35: failing})


def test_a_revocation_that_keeps_failing_pages_and_one_that_is_soon_done_does_not():
    history = replica() | condition("Revoked", "True", "Revoked", "done")
    history |= during(condition("Revoked", "False", "RevokeFailed"), 5)
    history |= during(condition("Revoked", "False", "RevokeFailed", "blip"), 5, 9)
    expect_firing(history, {12: [], 17: ["RevocationFails severity=critical reason=RevokeFailed"]})


def secret_based(replaced_at=math.inf):
    """A Secret-based token, which has no series for its expiry."""
    return {
        of("info", auth_type="JWT", owner_kind="Talos"): always(1),
        of("changes_total", type="TokenOnly"): lambda minute: int(minute >= replaced_at),
    }


def test_self_renewed_tokens_of_both_types_fire_nothing_while_they_are_replaced_on_time():
    history = replica() | secret_based(replaced_at=5) | condition("Fresh", "True", "OnTime")
    history |= condition("Renewed", "True", "Renewed") | condition("Reloadable", "False", "NoAgent")
    history |= token("argo") | condition("Renewed", "True", "Renewed", "argo")
    history |= condition("Reloadable", "False", "OptedOut", "argo")
    expect_firing(history, {minute: [] for minute in range(0, 60, 2)})


def test_an_overdue_secret_based_token_only_warns_and_an_opaque_token_still_pages():
    overdue = replica() | condition("Fresh", "False", "RotationOverdue")
    expect_firing(overdue | secret_based(), {6: ["RenewalOverdue severity=warning owner_kind=Talos"]})
    opaque = {of("info", auth_type="OpaqueToken", owner_kind="GKE"): always(1)}
    expect_firing(overdue | opaque, {6: ["RotationOverdue severity=critical owner_kind=GKE"]})


def test_self_renewal_warns_for_each_reason_that_needs_a_person_and_not_for_a_choice_or_a_blip():
    faults = ["NotEnabled", "CannotRenew", "NotPermitted", "LifeTooShort"]
    faults += ["Contested", "RenewalFailing", "WriteFailed", "Immutable"]
    history = replica() | during(condition("Renewed", "False", "RenewalFailing", "blip"), 0, 12)
    for reason in (*faults, "OptedOut", "ObserveOnly"):
        history |= condition("Renewed", "False", reason, reason.lower())
    failing = [f"SelfRenewalFails severity=warning reason={reason}" for reason in faults]
    expect_firing(history, {15: [], 25: failing})


@pytest.mark.parametrize(("readers", "named"), [("Argo CD", "Argo CD"), ("", "whatever reads that Secret")])
def test_a_replaced_token_that_is_in_use_says_which_reader_to_restart(readers, named):
    source = {"read_secret": "argocd/prod"} | ({"readers": readers} if readers else {})
    history = replica() | during({of("replaced_token_in_use", **source): always(1)}, 0, 30)
    credential = {"cluster_namespace": "ns-prod", "cluster_name": "prod", "secret": "prod-kubeconfig"}
    alert = {
        "exp_labels": {"severity": "warning", **credential, **source},
        "exp_annotations": {
            "summary": "A reader still uses a token that has been replaced.",
            "description": "An earlier token from argocd/prod is due for deletion, but is kept because it is "
            f"still in use. Restart {named}, so that it loads the present token.",
            "runbook_url": "docs/runbooks.md#credhealerreplacedtokeninuse",
        },
    }
    checks = [
        {"eval_time": f"{minute}m", "alertname": "CredhealerReplacedTokenInUse", "exp_alerts": alerts}
        for minute, alerts in ((15, []), (25, [alert]), (40, []))
    ]
    play(history, 40, alert_rule_test=checks)


def test_a_replaced_token_that_cannot_be_deleted_warns_and_one_in_use_does_not_warn_twice():
    history = replica() | condition("Retired", "False", "RevokeFailed")
    history |= during(condition("Retired", "False", "RevokeFailed", "blip"), 0, 12)
    history |= condition("Retired", "False", "TokenInUse", "used")
    expect_firing(history, {15: [], 25: ["ReplacedTokenNotDeleted severity=warning reason=RevokeFailed"]})


def test_a_request_to_revoke_what_cannot_be_revoked_pages():
    history = replica() | condition("Revoked", "False", "CannotRevoke")
    expect_firing(history, {5: [], 13: ["RevocationFails severity=critical reason=CannotRevoke"]})
