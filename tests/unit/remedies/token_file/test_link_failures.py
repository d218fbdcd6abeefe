"""What a Cluster's reports of its connection do to its link. Each step of a Story is also a restart."""

import pytest

from credhealer.remedies.token_file.link.rules import Action
from tests.unit.core.health.story import Story


class Connection(Story):
    """Writes the link, or takes it out, as the operator would."""

    def reports(self, truth, after=60, message=""):
        probe = {"type": "RemoteConnectionProbe", "status": truth, "message": message}
        self.cluster["status"]["conditions"] = [probe]
        self.issue(after=after)
        return (
            self.link().reason("Reloadable")
            if self.plan().action is Action.LINK
            else self.reason("Reloadable")
        )


@pytest.fixture
def story():
    made = Connection().with_core("capi:v1.14.2")
    assert made.reports("True") == "Linked"
    return made


def refused(story):
    assert [story.reports(truth) for truth in ("False", "True", "False", "True")] == [
        "Disconnected",
        "Linked",
        "LinkRefused",
        "LinkRefused",
    ]
    return story


def test_one_long_outage_is_one_failure(story):
    assert [story.reports(truth) for truth in ("False", "False", "Unknown", "True")][::3] == [
        "Disconnected",
        "Linked",
    ]


def test_outages_between_which_the_link_has_worked_never_add_up(story):
    for _ in range(3):
        assert [story.reports("False"), story.reports("True")] == ["Disconnected", "Linked"]
        assert story.reports("True", after=900 + 181) == "Linked"
        assert story.status.link_failure is None


def test_the_retry_lasts_until_the_token_of_the_new_connection_has_ended_and_that_was_reported(story):
    story.reports("False")
    story.reports("True")
    assert story.reports("False", after=900 + 120) == "LinkRefused"


def test_a_cluster_that_was_down_before_it_had_a_link_is_no_failure_of_the_link():
    story = Connection().with_core("capi:v1.14.2")
    assert [story.reports(truth) for truth in ("False", "True", "False")] == [
        "Disconnected",
        "Linked",
        "Disconnected",
    ]


def test_a_cluster_that_cluster_api_has_only_just_met_keeps_its_link(story):
    assert story.reports("False", message="Remote connection not established yet") == "Linked"


def test_a_refusal_outlasts_time_and_an_unknown_image_but_not_a_new_one(story):
    assert refused(story).reports("True", after=365 * 86400) == "LinkRefused"
    assert story.with_core(None).reports("True") == "LinkRefused"
    assert story.with_core("capi:v1.14.2").reports("True") == "LinkRefused"
    assert story.with_core("capi:v1.14.3").reports("True") == "Linked"


def test_an_observer_reports_a_link_that_it_finds_beside_a_refusing_version(story):
    story.with_core("capi:v1.14.4")
    story.context = story.context._replace(only_observes=True)
    assert [story.reason("Reloadable"), story.issue().reason("Reloadable")] == [
        "UnsupportedConsumer",
        "ObserveOnly",
    ]


def test_always_does_not_override_a_refusal_and_opting_out_clears_it(story):
    refused(story)
    reasons = []
    for policy in ("always", "never", "auto"):
        story.cluster["metadata"]["annotations"] = {"credhealer.io/link": policy}
        reasons.append(story.reports("True"))
    assert reasons == ["LinkRefused", "OptedOut", "Linked"]
