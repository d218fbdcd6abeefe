"""A credential in separate keys can be what a grant starts from, and is never written."""

from e2e.local.hand_made import RENEW, HandMadeAccount, answer_to
from tests import fleets
from tests.integration.accounts.granting import SOURCE


def test_it_is_a_grants_source_and_self_renewal_says_that_it_cannot_write_it(fleet, site):
    workload = fleet.workload
    pair, token = workload.authority.client(), HandMadeAccount(workload).time_bound_token()
    by_certificate = {"ca.crt": workload.ca, "tls.crt": pair.certificate, "tls.key": pair.key}
    names = [
        fleet.store(
            "vela",
            by_certificate | {"endpoint": workload.server},
            SOURCE | RENEW | {fleets.KUBEVELA: "X509Certificate"},
        ),
        fleet.store("keys", {"host": workload.server, "ca": workload.ca, "token": token}, SOURCE | RENEW),
    ]
    before = [site.get("Secret", name)["data"] for name in names]
    fleet.grant_from_secrets()
    fleet.start("--self-renewal")

    fleet.status(matched=2, ready=2)
    assert [answer_to(site.value(f"{name}-tool")) for name in names] == [200, 200]
    for name in names:
        assert "does not write Secrets in" in site.becomes(name, "Renewed", "CannotRenew")["message"]
    assert [site.get("Secret", name)["data"] for name in names] == before
