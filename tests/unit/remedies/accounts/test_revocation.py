import pytest

from credhealer.core.revocation import RevokeRequest
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.revocation import requests
from credhealer.remedies.accounts.source import TURNS
from credhealer.remedies.accounts.state import Deletion, Tracked
from tests.unit.remedies.accounts.world import HERE, NOW, healthy, later

ON_CLUSTER = RevokeRequest("Cluster", "2027-01-31T09:30:00Z")


def nth(number):
    return RevokeRequest("Cluster", f"2027-02-{number:02}T00:00:00Z")


@pytest.mark.parametrize("value", ["2027-01-31T09:30:00Z", "2027-01-31T09:30:00.123456789+05:30"])
def test_a_time_is_a_request(value):
    assert RevokeRequest("Cluster", value).defect is None


@pytest.mark.parametrize("value", ["true", "2027-01-31", "2027-01-31T09:30:00", "2027-13-31T09:30:00Z"])
def test_anything_else_is_a_defect_that_does_not_quote_it(value):
    assert f"{value} " not in RevokeRequest("Cluster", value).defect


def test_a_grants_request_is_for_that_grant_alone():
    source, account = healthy("tool")
    requests.track(source, [RevokeRequest("CredentialGrant", ON_CLUSTER.value, "other")], NOW)
    assert not decisions.due_for_revocation(source)
    requests.track(source, [RevokeRequest("CredentialGrant", ON_CLUSTER.value, "tool")], NOW)
    assert decisions.due_for_revocation(source) == [(account, account.tracked[0])]


def test_a_finished_request_keeps_its_time_and_reopens_if_an_older_account_returns():
    source, account = healthy()
    account.tracked[0].revocations = (ON_CLUSTER.digest,)
    requests.track(source, [ON_CLUSTER], NOW)
    source.revocations.deletions.append(Deletion("tool", NOW.monotonic))
    requests.track(source, [], later(5))
    assert source.revocations.requests == {ON_CLUSTER: NOW.wall}
    account.tracked[0].revocations = ()  # as when the workload cluster is restored
    requests.track(source, [], later(9))
    assert requests.unfinished(source).reason == "Revoking"


def test_old_requests_are_forgotten_but_never_one_that_is_pending_or_still_in_place():
    source, account = healthy()
    account.tracked[0].revocations = tuple(nth(number).digest for number in range(2, 21))
    for number in range(1, 21):
        requests.track(source, [nth(2), nth(number)], NOW)
        source.revocations.is_search_due = False
    assert set(source.revocations.requests) == {nth(1), nth(2), *map(nth, range(12, 21))}


def test_requests_do_not_pile_up_while_a_cluster_is_down_and_the_last_one_stands():
    source, _ = healthy()
    for number in range(1, 29):
        requests.track(source, [nth(number)], NOW)
    requests.track(source, [], NOW)
    assert source.revocations.requests == dict.fromkeys(map(nth, range(20, 29)))


def test_a_request_for_an_account_at_a_former_address_names_a_cause():
    source, _ = healthy()
    source.address = HERE._replace(digest="elsewhere")
    requests.track(source, [ON_CLUSTER], NOW)
    assert requests.unfinished(source).reason == "RevokeFailed"


def test_each_successor_has_a_new_name_until_all_are_taken():
    source, account = healthy()
    requests.track(source, [ON_CLUSTER], NOW)
    while name := decisions.successor_of(source, account, account.tracked[-1], "kube-system"):
        assert source.name_of("tool", name) == (False, len(account.tracked))
        account.tracked.append(Tracked(name, HERE))
    assert len({one.service_account for one in account.tracked}) == TURNS


def test_a_successor_gets_no_rights_while_another_old_account_may_still_be_used():
    source, account = healthy()
    _, other = healthy("other")
    source.accounts["other"], successor = other, account.tracked[0]
    successor.revocations = (ON_CLUSTER.digest,)
    requests.track(source, [ON_CLUSTER], NOW)
    assert decisions.awaits_revocation(source, account, successor)
    other.tracked[0].is_guarded = True
    assert not decisions.awaits_revocation(source, account, successor)
