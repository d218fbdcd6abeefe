"""Accounts and tokens of release 0.3.0 carry over, and go back to it."""

from e2e import released
from e2e.local.hand_made import answer_to
from e2e.local.wait import wait_for
from tests.integration.accounts.granting import ADMIN, KIND, READ_PODS
from tests.integration.issuing.fleet import token_in


def test_an_upgrade_and_a_rollback_make_no_token_no_account_and_no_401(fleet, site):
    prod, old = fleet.cluster(), released.LATEST.program()
    fleet.grant(tokenFileKeys=True)
    fleet.grant("admin", access=ADMIN)
    in_default = {"rules": [READ_PODS], "namespaces": ["default"]}
    fleet.grant("argo", access=in_default, format="ArgoCD", secret_name="{cluster}-argo")
    grants, operator = ("tool", "admin", "argo"), fleet.start(issuing=True, program=old)
    token = fleet.issued(prod)
    for name in grants:
        fleet.status(matched=1, ready=1, name=name)
    prod.wait_for_condition("Granted", "Granted")

    def state():
        for name in ("tool", "admin"):
            assert answer_to(site.value(f"{prod.name}-{name}"), "/api/v1/secrets") == 200
        assert answer_to(prod.value()) == 200
        accounts = fleet.uids()
        secrets = [site.get("Secret", f"{prod.name}-{name}") for name in grants]
        return accounts, secrets, token_in(prod), sum(map(fleet.token_requests, accounts))

    def roll_to(former, **program):
        """As in a rolling update, the new one stands by until the former has gone."""
        successor = fleet.start(issuing=True, **program)
        assert former.stop() == 0
        wait_for(lambda: successor.metric("credhealer_leader") == 1, "it to lead")
        site.settle()
        return successor

    def are_marked():
        assert state() == before
        accounts = fleet.our_objects("ServiceAccount")
        return all("credhealer.io/holder" in one["metadata"].get("annotations", ()) for one in accounts)

    before, events = state(), site.events(prod.secret_name)
    assert before[2:] == (token, 4)
    operator = roll_to(operator)
    wait_for(are_marked, "the accounts to be marked")
    wait_for(lambda: len(site.status(prod.secret_name).get("accounts", ())) == 4, "them to be on record")
    assert (state(), site.events(prod.secret_name)) == (before, events)

    operator = roll_to(operator, program=old)
    assert state() == before

    operator = roll_to(operator)
    site.api.delete(KIND, None, "admin")
    wait_for(lambda: len(fleet.uids()) == 3, "a grant of the old release to be revoked")
    assert operator.stop() == 0
    prod.rotate()
    assert (fleet.revert("--force").returncode, fleet.ours()) == (0, [])
