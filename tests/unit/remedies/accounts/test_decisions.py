"""What the account controller decides to do, to delete, and to leave alone."""

from types import SimpleNamespace

import pytest

from credhealer.remedies.accounts import decisions
from credhealer.remedies.accounts.decisions import Stray, Work
from credhealer.remedies.accounts.state import Attempts, Tracked
from credhealer.workload.client import WorkloadError
from credhealer.workload.rights import ADMINISTRATOR, Rights, Shortfall
from tests.unit.remedies.accounts.world import CLAIM, DAY, HERE, NOW, found, healthy, later, with_provider

NOTHING = Work(give=False, trim=False, audit=False)


def work(source, account, now=NOW, namespace="kube-system"):
    return decisions.work_for(account.claim, account, decisions.serving(source, account, namespace), now)


def delays(source, account, namespace="kube-system"):
    serving = decisions.serving(source, account, namespace)
    return [delay for _, delay in decisions.removal_delays(account, serving, 150, NOW)]


def test_a_healthy_account_needs_only_its_audit_until_half_of_its_tokens_life():
    source, account = healthy()
    assert (work(source, account), delays(source, account)) == (NOTHING, [])
    assert work(source, account, later(DAY / 2 - 3601)) == NOTHING._replace(audit=True)
    assert work(source, account, later(DAY / 2 - 3600)).give


def test_a_changed_claim_is_trimmed_by_anybody_and_only_what_is_lacking_needs_the_provider():
    source, account = healthy()
    account.claim = CLAIM._replace(version="v2")
    assert work(source, account) == NOTHING._replace(trim=True)
    account.tracked[0].trimmed_to, account.shortfall = "v2", Shortfall(has_rights_to_add=True)
    assert work(source, account) == NOTHING._replace(give=True)


@pytest.mark.parametrize(
    ("asked", "wanted", "is_due"),
    [
        (DAY, DAY, False),
        (DAY, 2 * DAY, True),
        (2 * DAY, 2 * DAY, False),
        (None, 3600, True),
        (None, 2 * DAY, False),
    ],
)
def test_another_life_replaces_a_token_but_a_servers_cap_does_not(asked, wanted, is_due):
    source, account = healthy(claim=CLAIM._replace(life=wanted))
    account.held.asked_life = asked
    assert work(source, account).give == is_due


def test_a_refused_token_is_replaced_and_an_unanswered_check_is_no_reason_to():
    source, account = healthy()
    for works, is_due in ((None, False), (False, True), (None, True), (True, False)):
        account.held.state = decisions.state_after_check(account.held.state, works)
        assert work(source, account).give == is_due


def test_an_unwanted_account_goes_at_once_unless_its_readers_need_time():
    source, account = healthy()
    account.claim = None
    assert delays(source, account) == [0]
    account.keep_until = NOW.wall + 40
    assert delays(source, account) == [40]


@pytest.mark.parametrize("change", ["another cluster", "another grant"])
def test_one_that_has_lost_its_reason_goes_at_once_and_serves_no_claim(change):
    source, account = healthy()
    account.keep_until = NOW.wall + 40
    account.tracked[0].is_left_behind = change == "another cluster"
    account.claim = CLAIM._replace(uid="second") if change == "another grant" else CLAIM
    assert (delays(source, account), decisions.serving(source, account, "kube-system")) == ([0], None)


def test_in_a_move_the_old_one_stays_until_readers_have_the_new_token_and_is_trimmed_meanwhile():
    source, account = healthy()
    new, _ = source.service_accounts_for("tool", "accounts")
    assert (delays(source, account, "accounts"), work(source, account, later(60), "accounts").audit) == (
        [],
        True,
    )
    account.tracked.append(Tracked(new, HERE, "new", CLAIM.uid, CLAIM.version))
    assert (delays(source, account, "accounts"), work(source, account, NOW, "accounts").give) == ([], True)

    account.held.token, account.held.delivered_at = (
        account.held.token._replace(service_account=new),
        NOW.monotonic - 50,
    )
    assert delays(source, account, "accounts") == [100]
    account.claim = CLAIM._replace(version="v2")
    assert delays(source, account, "accounts") == [100]
    assert decisions.replaced_and_untrimmed(account, account.tracked[1]) == account.tracked[:1]


@pytest.mark.parametrize(
    ("marks", "has_token", "may_use"),
    [
        ({}, False, True),
        ({"holder": "us", "token_end": NOW.wall + 60}, False, True),
        ({"holder": "them", "token_end": NOW.wall + 60}, False, False),
        ({"holder": "them", "token_end": NOW.wall - 1}, False, True),
        ({"holder": "them", "token_end": NOW.wall + 60}, True, True),
        ({"holder": "them", "token_end": NOW.wall + 60, "former_holder": "us"}, True, False),
    ],
)
def test_anothers_account_is_used_only_once_it_has_lapsed_or_been_handed_over(marks, has_token, may_use):
    _, account = healthy()
    stored, account.held = found(account, **marks), account.held if has_token else None
    assert decisions.may_use(stored, "us", account, NOW.wall) == may_use


def test_an_account_is_taken_back_only_by_a_cluster_that_arrives_with_no_record_of_it():
    _, account = healthy()
    stored = found(account, holder="them", token_end=NOW.wall + 60, former_holder="us")
    assert not decisions.may_use(stored, "us", account, NOW.wall)
    account.tracked = []
    assert decisions.may_use(stored, "us", account, NOW.wall)


def test_taking_one_over_names_its_former_holder_and_never_shortens_its_use():
    source, account = healthy()
    theirs = found(account, holder="them", token_end=NOW.wall + DAY)
    marks = decisions.marks_for(source, account, theirs, NOW.wall + 60)
    assert marks == (source.key, "tool", "us", "them", NOW.wall + DAY, (), False)


@pytest.mark.parametrize(
    ("of_source", "holder", "ends_in", "has_other_source", "decision"),
    [
        ("own", "us", 60, True, Stray.TRACK),
        ("own", "them", 60, True, Stray.WAIT),
        ("own", "them", -1, True, Stray.DELETE),
        ("other", "us", -1, True, Stray.LEAVE),
        ("other", "us", 60, False, Stray.WAIT),
        ("other", "us", -1, False, Stray.DELETE),
        ("", "", -1, False, Stray.REPORT),
    ],
)
def test_a_survey_deletes_only_what_nobody_can_be_using(
    of_source, holder, ends_in, has_other_source, decision
):
    source, account = healthy()
    key = source.key if of_source == "own" else of_source
    stray = found(account, source=key, holder=holder, token_end=NOW.wall + ends_in)
    assert decisions.judge_stray(stray, source, has_other_source, NOW.wall) is decision


def test_an_unbound_administrator_is_made_again_only_if_it_has_had_a_token():
    claim = CLAIM._replace(rights=ADMINISTRATOR)
    _, account = healthy(claim=claim)
    used, unused = found(account, holder="us", token_end=NOW.wall), found(account, holder="us")
    verdicts = [decisions.is_revoked(one, Rights(), claim, account.tracked[0]) for one in (used, unused)]
    assert verdicts == [True, False]
    assert not decisions.is_revoked(used, ADMINISTRATOR, claim, account.tracked[0])


@pytest.mark.parametrize(
    ("clusters", "tokens", "of_issued", "of_grants"),
    [(1, 1, 30, 30), (300, 1200, 30, 30), (1000, 1000, 100, 100), (10_000, 40_000, 119, 300)],
)
def test_tokens_are_checked_every_30_s_and_in_a_large_fleet_no_less_than_before(
    clusters, tokens, of_issued, of_grants
):
    checks = [decisions.timing(is_issued, clusters, tokens, 300).check for is_issued in (True, False)]
    assert checks == [of_issued, of_grants]


def test_only_the_providers_login_gives_and_any_administrators_takes_away():
    source, account = healthy(claim=CLAIM._replace(rights=ADMINISTRATOR))
    assert (source.provider_login(NOW), len(source.administrators(HERE, NOW))) == (None, 1)
    provider = with_provider(source, is_in_secret=False)
    assert source.provider_login(NOW) is provider.sign_in
    assert source.provider_login(later(580)) is None
    account.held.is_administrator = False
    assert source.administrators(HERE, NOW) == [provider.sign_in]


def test_tries_back_off_and_obey_retry_after():
    attempts, waits = Attempts(), []
    while sum(waits) < 180:
        attempts.fail(WorkloadError("refused", 403), NOW)
        waits.append(attempts.retry_at - NOW.monotonic)
    assert len(waits) == 6
    attempts.hurry()
    attempts.fail(WorkloadError("busy", 429, retry_after=45), NOW)
    assert attempts.retry_at - NOW.monotonic == 45


@pytest.mark.parametrize(
    ("holder", "is_paused", "needs_another"),
    [("them", False, True), ("them", True, False), ("us", False, False), ("", False, False)],
)
def test_an_account_that_was_taken_over_is_replaced_unless_its_cluster_is_being_moved(
    holder, is_paused, needs_another
):
    source, _ = healthy()
    source.subject = SimpleNamespace(is_paused=is_paused)
    assert decisions.has_been_taken_over(source, holder) == needs_another
