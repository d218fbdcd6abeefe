"""No false alarm, and no harmful advice, on the producers whose ways are known."""

import pytest

from credhealer.core.facts import Subject
from credhealer.core.subjects.cluster import cluster_facts
from e2e.local import manifests
from tests import samples
from tests.unit.core.health.story import START, Story, checked

ENTRA = "https://sts.windows.net/00000000-0000-0000-0000-000000000000/"


def owned_by(kind):
    story = Story()
    story.secret["metadata"]["ownerReferences"] = [{"kind": kind, "name": "prod"}] if kind else []
    return story


def azure_token(story, life=3600, after=0, issuer=ENTRA):
    now = story.now + after
    return story.write(samples.jwt(iss=issuer, iat=now - 300, exp=now + life), after)


@pytest.mark.parametrize(
    ("owner", "issuer"),
    [("AzureManagedControlPlane", "other"), ("AzureASOManagedControlPlane", "other"), (None, ENTRA)],
)
def test_an_hourly_aks_token_is_overdue_only_once_its_provider_should_have_come(owner, issuer):
    story = azure_token(owned_by(owner), issuer=issuer)
    said = set()
    for gap in (3310, 3890, 3540, 3600, 3400, 3950):
        said |= {story.reason("Fresh", after=gap // 10) for _ in range(10)}
        azure_token(story, issuer=issuer).judge()
    assert said == {"OnTime", "RenewsLate"}
    assert (story.reason("Fresh", after=3549), story.reason("Fresh", after=1)) == ("OnTime", "RenewsLate")
    assert "50 s" in story.judge().condition("Fresh").message
    assert story.reason("Fresh", after=50 + 7 * 60) == "RotationOverdue"


def test_an_entra_token_whose_producer_renews_early_is_overdue_before_its_end():
    story = azure_token(Story())
    for _ in range(4):
        story.judge()
        azure_token(story, after=1800)
    assert story.reason("Fresh", after=2900) == "RotationOverdue"


def test_any_producer_that_keeps_renewing_at_the_last_moment_is_said_to():
    story = Story().issue(900)
    for _ in range(4):
        story.judge()
        story.issue(900, after=880)
    assert story.reason("Fresh", after=860) == "RenewsLate"


def test_an_hourly_token_that_is_replaced_with_minutes_to_spare_is_on_time():
    story = Story().issue(3600)
    for _ in range(3):
        story.judge()
        story.issue(3600, after=3450)
    assert story.reason("Fresh", after=3500) == "OnTime"


def test_a_days_token_is_linked_though_entra_backdates_it():
    assert azure_token(Story(), life=86400).link().reason("Reloadable") == "Linked"


@pytest.mark.parametrize("owner", [None, "GCPManagedControlPlane", "ROSAControlPlane"])
def test_a_busy_spell_of_opaque_tokens_sets_no_pace(owner):
    story = owned_by(owner)
    for number in range(4):
        story.write(f"token-{number}", after=2).judge()
    assert story.reason("Fresh", after=660) == "OnTime"
    assert story.reason("Fresh", after=3600) == "RotationOverdue"


@pytest.mark.parametrize(
    ("owner", "period", "pause"),
    [("GCPManagedControlPlane", 600, 2880), ("OCIManagedControlPlane", 180, 1800)],
)
def test_a_provider_that_pauses_for_updates_is_given_that_time_and_no_more(owner, period, pause):
    story = owned_by(owner)
    for number in range(4):
        story.write(f"token-{number}", after=period).judge()
    assert story.until_next_change() == period * 2.5
    story.judge(after=period * 2.5)
    assert story.status.condition("Fresh").verdict[:2] == (None, "MayBeUpdating")
    assert story.reason("Fresh", after=story.until_next_change()) == "RotationOverdue"
    assert story.now == START + 4 * period + pause


@pytest.mark.parametrize(
    ("owner", "applier", "is_advised"),
    [
        (None, None, True),
        ("ExternalSecret", None, False),
        ("KamajiControlPlane", None, False),
        (None, "a", False),
    ],
)
def test_always_is_not_advised_against_a_producer_that_would_undo_it(owner, applier, is_advised):
    story = owned_by(owner)
    for write in (lambda: story.write("opaque"), lambda: story.write("rotated")):
        write()
        if applier:
            applied = {"operation": "Apply", "fieldsV1": {"f:data": {"f:value": {}}}}
            story.secret["metadata"]["managedFields"][0] |= applied
        reloadable = story.judge().condition("Reloadable")
        assert ("=always" in reloadable.message) == (is_advised and reloadable.reason == "AwaitingRotation")


def test_a_rosa_cluster_may_have_no_secret():
    manifest = manifests.cluster("fleet", "prod")
    manifest["spec"]["controlPlaneRef"]["kind"] = "ROSAControlPlane"
    status = checked(Subject("fleet", "prod-kubeconfig", None, cluster_facts(manifest), None), START)
    assert [(found.reason, found.severity) for found in status.findings] == [("SecretMissing", "Warning")]
    assert status.condition("Ready").status == "Unknown"
