"""What counts as healed, in the reports of one cluster through time."""

import pytest

from credhealer.core.health.healing import healing_of
from credhealer.core.models import Status
from tests import samples
from tests.unit.core.health.story import Story
from tests.unit.remedies.token_file.test_usage import STEADY, agent, seen_by


def standing(story, after=0):
    return healing_of(story.judge(after))[:3]


def probed(story, truth):
    story.cluster["status"]["conditions"] = [{"type": "RemoteConnectionProbe", "status": truth}]
    return story


@pytest.fixture
def reloading():
    return seen_by(Story().issue().link(), agent("a"), a=STEADY)


def test_a_remedy_heals_only_while_cluster_api_is_connected(reloading):
    assert standing(reloading) == ("Unknown", "TokenFile", "NotReported")
    assert standing(probed(reloading, "True")) == ("Healed", "TokenFile", "")
    state, _, reason = standing(probed(reloading, "False"))
    assert (state, reason) == ("Unhealed", "Disconnected")


def test_a_paused_cluster_is_unknown_whatever_cluster_api_last_said(reloading):
    probed(reloading, "True").cluster["spec"]["paused"] = True
    assert standing(reloading) == ("Unknown", "TokenFile", "Paused")


def test_an_expired_token_is_the_reason_rather_than_the_connection_that_it_costs(reloading):
    for truth in ("True", "False"):
        state, _, reason = standing(probed(reloading, truth), after=1000)
        assert (state, reason) == ("Unhealed", "TokenExpired")


def test_a_token_file_that_nobody_reads_heals_nothing():
    linked = probed(seen_by(Story().issue().link(), agent("a")), "True")
    assert standing(linked) == ("Unknown", None, "AwaitingReconnect")
    assert standing(linked.issue(after=800).link(), after=400) == ("Unhealed", None, "NotReloading")


def test_a_certificate_and_a_token_for_a_year_need_no_healing():
    for story in (Story().write(samples.certificate_user()), Story().issue(life=365 * 86400)):
        assert standing(story) == ("NotNeeded", None, "")


def test_a_report_that_is_not_filled_in_stands_for_no_cluster():
    assert healing_of(Status()) is None
