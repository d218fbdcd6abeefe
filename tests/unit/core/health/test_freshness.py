"""When Fresh turns False."""

import pytest

from e2e.local import manifests
from e2e.local.pki import DAY, YEAR, Authority
from tests import samples
from tests.unit.core.health.story import START, Story


def rotating(gaps, life=None):
    """A token that has rotated once, and then once more after each gap. With no `life` it is opaque."""
    story = Story()
    for number, gap in enumerate((0, 1, *gaps)):
        (story.issue(life, gap) if life else story.write(f"token-{number}", gap)).judge()
    return story


def test_a_token_is_overdue_at_four_fifths_of_its_life_and_stays_so_after_its_end():
    story = Story().issue(900)
    assert story.until_next_change() == 720
    assert story.reason("Fresh", after=719) == "OnTime"
    assert (story.reason("Fresh", after=1), story.reason("Ready")) == ("RotationOverdue", "Valid")
    assert story.until_next_change() == 180
    assert (story.reason("Fresh", after=180), story.reason("Ready")) == ("RotationOverdue", "TokenExpired")
    assert story.until_next_change() is None


@pytest.mark.parametrize(
    ("gaps", "life", "patience"),
    [
        pytest.param([600, 660, 600], 900, 720, id="as the AWS provider"),
        pytest.param([800, 800], 900, 840, id="always late: its habit and a twentieth"),
        pytest.param([890, 890], 900, 855, id="at the last moment: still before the end"),
        pytest.param([3, 5, 4], 900, 720, id="a busy spell does not shorten it"),
        pytest.param([600, 600], DAY, 1500, id="long-lived but rotated often"),
        pytest.param([100, 100], None, 250, id="opaque and steady"),
        pytest.param([2, 2], None, 720, id="opaque and in a busy spell"),
        pytest.param([2, 100, 2, 3, 60], None, 720, id="opaque and irregular"),
        pytest.param([120, 400], None, None, id="replaced a few times by hand"),
        pytest.param([120, 130], 10 * DAY, 8 * DAY, id="lasts for days, and was replaced by hand"),
        pytest.param([9000, *[100] * 5], None, 250, id="an old outage is forgotten"),
        pytest.param([100], None, None, id="one interval is no habit"),
    ],
)
def test_it_learns_how_long_to_wait_for_a_producer(gaps, life, patience):
    story = rotating(gaps, life)
    assert story.until_next_change() == patience
    if patience:
        assert story.reason("Fresh", after=patience - 1) == "OnTime"
        assert story.reason("Fresh", after=2) == "RotationOverdue"
    else:
        assert story.reason("Fresh", after=YEAR) == "NoExpiry"


def test_a_token_that_states_only_its_end_is_dated_from_its_write():
    assert Story().write(samples.jwt(exp=START + 1000)).until_next_change() == 800


@pytest.mark.parametrize("ca_age", [0, 3 * YEAR])
def test_a_years_certificate_is_overdue_after_seven_months_though_kubeadm_dates_it_from_its_ca(ca_age):
    authority = Authority(start=START - ca_age, end=START + 9 * YEAR)
    user = manifests.certificate_user(authority.client(start=START - ca_age, end=START + YEAR))
    story = Story().write(user, ca=authority.certificate)
    assert story.reason("Fresh", after=212 * DAY) == "OnTime"
    assert (story.reason("Fresh", after=DAY), story.reason("Ready")) == ("RenewalOverdue", "Valid")


def test_a_late_token_names_who_should_act_and_is_excused_only_by_a_deletion():
    story = Story().issue(900)
    story.cluster["spec"]["paused"] = True
    assert (story.reason("Fresh"), story.reason("Fresh", after=800)) == ("OnTime", "Paused")
    story.cluster["spec"]["paused"] = False
    assert "AWSManagedControlPlane/prod-control-plane" in story.judge().condition("Fresh").message
    story.secret["metadata"]["ownerReferences"] = [{"kind": "Rotator", "name": "mine"}]
    assert "Rotator/mine" in story.judge().condition("Fresh").message
    story.cluster["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
    assert story.judge().condition("Fresh").verdict[:2] == (None, "Deleting")
