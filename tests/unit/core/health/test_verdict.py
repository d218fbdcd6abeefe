"""Nothing that is about to fail looks healthy."""

import pytest

from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject, Validity
from credhealer.core.health.verdict import assess, next_change
from credhealer.core.subjects.credential import read_kubeconfig
from tests import samples
from tests.unit.core.health.story import START, Story, checked

DAY = 86400


def test_ready_gives_the_end_and_points_to_a_late_renewal():
    story = Story().issue()
    assert story.judge().condition("Ready").message == f"It is valid until {rfc3339(START + 900)}."
    assert story.judge(after=800).condition("Ready").message.endswith("Its renewal is late: see Fresh.")


def test_a_token_in_a_file_that_says_only_when_it_ends_is_not_fresh_to_the_last_second():
    inspection, _ = read_kubeconfig(samples.kubeconfig(samples.jwt(exp=START + 100), ca=None))
    assert checked(Subject("", "file", None, None, inspection), START).condition("Fresh").status == "False"


@pytest.mark.parametrize(("life", "warned_for"), [(3650 * DAY, 180 * DAY), (20 * DAY, 2 * DAY)])
def test_a_ca_is_warned_of_when_its_alert_would_fire(life, warned_for):
    subject, end = Story().write("opaque").subject(), START + life
    credential = subject.credential._replace(ca_validity=Validity(START, end))
    subject = subject._replace(inspection=subject.inspection._replace(credential=credential))

    assert next_change(subject, assess(subject, START, None)) == end - warned_for
    assert checked(subject, end - warned_for - 1).findings == []
    status = checked(subject, end - warned_for)
    assert [(found.severity, found.reason) for found in status.findings] == [("Warning", "CAExpiresSoon")]
    assert status.ca_expiration_time == rfc3339(end)
    assert rfc3339(end) in status.condition("Ready").message
