"""How a grant and an issued token are said to stand, and when our token may replace another."""

import pytest

from credhealer.core.expiry import read_token
from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.grant import rules
from credhealer.remedies.accounts.issued_token import messages, placement
from credhealer.remedies.accounts.state import ISSUED, TokenState
from credhealer.workload.client import WorkloadError
from credhealer.workload.rights import Shortfall
from tests.unit.remedies.accounts.world import CLAIM, DAY, NOW, healthy, later, with_provider


def of_grant(source, account, now=NOW):
    serving = decisions.serving(source, account, "kube-system")
    due = [tracked for tracked, delay in decisions.removal_delays(account, serving, 150, now) if not delay]
    return rules.verdict(source, account, serving, due, now)[:2]


def test_a_renewal_that_waits_for_the_provider_is_ready_until_it_is_late_or_the_token_ends():
    source, account = healthy()
    account.waits_since = account.held.renewal_time
    due = account.waits_since - NOW.wall
    assert of_grant(source, account, later(due + 899)) == (True, "Granted")
    assert of_grant(source, account, later(due + 901)) == (False, "RenewalFailing")
    account.held.token = account.held.token._replace(end=account.waits_since + 300)
    assert of_grant(source, account, later(due + 301)) == (False, "RenewalFailing")


@pytest.mark.parametrize(
    "shortfall", [Shortfall(("apps",)), Shortfall(missing_role="veiw"), Shortfall(refusal="It answered 403.")]
)
def test_a_grant_with_too_few_rights_is_not_ready(shortfall):
    source, account = healthy()
    account.shortfall = shortfall
    assert of_grant(source, account) == (False, "IssueFailed")


@pytest.mark.parametrize(("is_narrowed", "reason"), [(True, "RevokeFailed"), (False, "IssueFailed")])
def test_rights_that_wait_for_a_login_are_a_failure_after_30_s(is_narrowed, reason):
    source, account = healthy()
    account.claim = CLAIM._replace(version="v2") if is_narrowed else CLAIM
    account.shortfall, account.waits_since = Shortfall(has_rights_to_add=not is_narrowed), NOW.wall
    assert [of_grant(source, account, later(age)) for age in (29, 30)] == [(None, "Issuing"), (False, reason)]


def test_an_account_that_cannot_be_deleted_is_a_failure():
    source, account = healthy()
    account.claim = None
    assert of_grant(source, account) == (None, "Withdrawing")
    account.removing.fail(WorkloadError("It answered 403.", 403), NOW)
    assert of_grant(source, account) == (False, "RevokeFailed")


def test_issued_is_true_only_while_our_token_is_in_place_and_not_known_to_be_dead():
    source, account = healthy(ISSUED)

    def status(is_in_place, now=NOW):
        return messages.kept(source, account, account.tracked[0], is_in_place, now).status

    assert [status(True), status(False), status(True, later(DAY / 2))] == [True, None, False]
    account.held.state, account.waits_since = TokenState.REFUSED_ONCE, NOW.wall
    assert status(True) is False


@pytest.mark.parametrize(
    ("checked_ago", "is_administrator", "is_vouched_for"),
    [(1, True, True), (3, True, False), (1, None, False), (1, False, False)],
)
def test_our_token_goes_back_only_after_a_check_of_both_tokens(checked_ago, is_administrator, is_vouched_for):
    source, account = healthy(ISSUED)
    provider = with_provider(source, is_administrator=is_administrator)
    account.held.checked_at = NOW.monotonic - checked_ago
    assert placement.is_vouched_for(account.held, provider, NOW.monotonic - 2, NOW) == is_vouched_for


def test_a_dead_token_gives_way_to_the_providers_or_after_a_second_refusal_to_an_expired_one():
    source, account = healthy(ISSUED)
    expired = placement.placeholder(NOW.wall)
    assert (read_token(expired).defect, read_token(expired).validity.end) == (None, NOW.wall - 1)

    def replacement():
        return placement.replacement_for_dead(source, account, expired, NOW)

    account.held.state = TokenState.REFUSED_ONCE
    assert replacement() == ""
    account.held.state = TokenState.DEAD
    assert replacement() == expired
    with_provider(source, is_in_secret=False)
    assert replacement() == ""  # a new token is on its way
    account.ensuring.fail(WorkloadError("It answered 403.", 403), NOW)
    assert replacement() == "provider"
