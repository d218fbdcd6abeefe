"""Secret-based tokens have no cap, and the operator enforces their life."""

import pytest

from credhealer.core.expiry import read_token
from e2e.chaos.clock import Clock
from e2e.local.invariants import condition
from e2e.local.wait import holds_for, wait_for
from tests.integration.accounts.granting import SOURCE
from tests.integration.hand_made import renewing
from tests.integration.hand_made.renewing import DAY, next_token
from tests.integration.issuing.fleet import token_in

SECRET_BASED = ("--issued-token-type=SecretBased", "--issued-token-life=90d")


def test_a_grants_token_is_replaced_at_half_and_deleted_at_its_end_unless_it_is_in_use(fleet, site, tmp_path):
    clock, names = Clock(tmp_path / "skew"), ("reloads", "stuck")
    for name in names:
        fleet.store(name, {"value": fleet.kubeconfig(fleet.workload.admin_token)}, SOURCE)
    fleet.grant_from_secrets(tokenType="SecretBased", tokenLife="90d")
    operator = fleet.start(env=clock.environment)
    fleet.status(matched=2, ready=2)
    first = {name: renewing.token_in(site, f"{name}-tool") for name in names}
    assert read_token(first["stuck"]).validity.end is None

    clock.skew(45.1 * DAY)
    second = {name: next_token(site, f"{name}-tool", first[name]) for name in names}
    clock.skew(89.1 * DAY)
    wait_for(lambda: all(renewing.is_watched(fleet, one) for one in first.values()), "both to be watched")
    renewing.use_until_recorded(fleet, first["stuck"])
    assert operator.stop() == 0
    clock.skew(90.2 * DAY)
    fleet.start(env=clock.environment)
    assert f"{site.namespace}/stuck-tool" in site.becomes("stuck", "Retired", "TokenInUse")["message"]
    wait_for(lambda: not renewing.token_secret(fleet, first["reloads"]), "the unused token to be deleted")
    wait_for(lambda: fleet.answer_to_token(first["reloads"]) == 401, "the unused token to be refused")
    assert [fleet.answer_to_token(one) for one in (first["stuck"], *second.values())] == [200] * 3
    assert condition(site.find("CredentialHealth", "reloads"), "Retired") == {}

    assert fleet.run("revoke", "stuck", "--yes").returncode == 0
    assert [fleet.answer_to_token(one) for one in (first["stuck"], second["stuck"])] == [401, 401]
    wait_for(lambda: not site.status("stuck").get("tokensInUse"), "the report to clear")


def test_changing_a_grants_type_leaves_no_gap(fleet, site):
    prod = fleet.cluster()
    fleet.grant()
    fleet.start()
    fleet.status(matched=1, ready=1)
    tokens = [renewing.token_in(site, f"{prod.name}-tool")]
    for token_type in ("SecretBased", "TimeBound"):
        fleet.change(tokenType=token_type)
        tokens.append(next_token(site, f"{prod.name}-tool", tokens[-1]))
        assert read_token(tokens[-1]).claims.token_type == token_type
        fleet.status(matched=1, ready=1)
    assert [fleet.answer_to_token(one) for one in tokens] == [200] * 3
    assert len({read_token(one).claims.uid for one in tokens}) == 1


@pytest.mark.parametrize("way", ["writes", "webhook"])
def test_an_issued_token_changes_its_type_and_stays_through_rotations(fleet, site, way):
    prod = fleet.cluster()
    operator = fleet.start(issuing=True)
    time_bound = fleet.issued(prod)
    assert operator.stop() == 0
    fleet.answer_renewal_requests(prod)
    fleet.start_issuing(way, *SECRET_BASED)
    lasting = fleet.issued(prod, other_than=time_bound)
    start, end = read_token(lasting).planned
    assert (end - start, fleet.answer_to_token(time_bound)) == (90 * DAY, 200)
    wait_for(lambda: "deletes it at" in condition(prod.health(), "Issued")["message"], "the status to follow")

    prod.rotate()
    if way == "webhook":
        assert token_in(prod) == lasting
    wait_for(lambda: token_in(prod) == lasting, "the token to be back")
    holds_for(lambda: token_in(prod) == lasting, 1)
    assert condition(prod.health(), "Reloadable")["reason"] == "NotNeeded"


def test_a_replaced_issued_token_is_deleted_at_its_end_even_if_it_is_in_use(fleet, site, tmp_path):
    clock, prod = Clock(tmp_path / "skew"), fleet.cluster()
    fleet.start(SECRET_BASED[0], "--issued-token-life=2h", issuing=True, env=clock.environment)
    first = fleet.issued(prod)
    fleet.rotate_at(clock, 3700, prod)
    second = fleet.issued(prod, other_than=first)
    assert fleet.answer_to_token(first) == 200
    clock.skew(7210)
    wait_for(lambda: not renewing.token_secret(fleet, first), "the first to be deleted")
    assert fleet.answer_to_token(second) == 200
