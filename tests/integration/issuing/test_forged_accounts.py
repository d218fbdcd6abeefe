"""With issuing, grants and probing off, no Secret can make credhealer contact its server."""

import time
from types import SimpleNamespace

import pytest

from credhealer.core import names
from credhealer.core.facts import GrantMarks
from credhealer.core.subjects.grant_marks import annotation_for
from e2e import released
from e2e.chaos.proxy import Proxy
from e2e.local import manifests
from e2e.local.services import CREDHEALER
from e2e.local.wait import holds_for, wait_for
from tests import samples
from tests.integration.issuing.fleet import ALLOW


@pytest.fixture
def server(workload, cleanup):
    return cleanup.enter_context(Proxy(workload))


@pytest.fixture
def prod(fleet, server):
    return fleet.cluster(at=SimpleNamespace(server=server.server, ca=fleet.workload.ca))


def unsigned_token_of(account):
    return samples.jwt(
        sub=f"system:serviceaccount:kube-system:{account}", iat=time.time(), exp=time.time() + 86400
    )


def forge_issued_token(site, prod):
    prod.rotate(
        unsigned_token_of(
            names.issued_account(f"{site.namespace}/credhealer", f"{site.namespace}/{prod.secret_name}")
        )
    )


def test_the_operator_does_not_take_a_token_for_a_record(fleet, site, prod, server):
    def play(program):
        forge_issued_token(site, prod)
        operator = fleet.start(issuing=False, program=program)
        prod.wait_for_condition("Issued", "Withdrawing")
        prod.rotate()
        return operator

    operator = play(CREDHEALER)
    holds_for(lambda: not server.requests, 6, "its server is left alone")
    assert "no record of issuing it" in operator.log
    assert "issuedToken" not in site.status(prod.secret_name)
    assert operator.stop() == 0

    play(released.LATEST.program())
    wait_for(lambda: server.requests, "the control's request")


def test_nor_does_a_revert(fleet, site, prod, server):
    def revert(program):
        forge_issued_token(site, prod)
        return site.revert(ALLOW, "--issued-token-drain=0", program=program)

    fleet.answer_renewal_requests(prod)
    assert "was not contacted" in revert(CREDHEALER).stdout
    assert not server.requests
    revert(released.LATEST.program())
    assert server.requests


def test_nor_is_a_secret_that_claims_to_be_a_grants_a_record(fleet, site, prod, server):
    source = f"{site.namespace}/{prod.secret_name}"
    value = samples.kubeconfig(unsigned_token_of(names.grant_account("any/install", source, "made-up")))
    marks = GrantMarks("made-up", source, "digest", 0, ("value",), ())
    metadata = {
        "labels": {names.GRANT_LABEL: "made-up"},
        "annotations": annotation_for(f"{site.namespace}/forged", marks),
    }
    site.api.create(manifests.secret(site.namespace, "forged", {"value": value}, **metadata))

    assert "was not contacted" in site.revert(ALLOW, "--force").stdout
    assert not server.requests
    site.revert(ALLOW, "--force", program=released.LATEST.program())
    assert server.requests
