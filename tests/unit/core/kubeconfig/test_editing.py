"""A user's credential is replaced however the kubeconfig is written, and nothing else changes."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from credhealer.core.kubeconfig import editing, parse
from e2e.local.manifests import certificate_user
from tests.generated import content, written

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
TOKEN = "eyJhbGci.eyJzdWIi.c2ln"


def with_a_certificate(random):
    config = content(random)
    for entry in config["users"]:
        name = entry["name"].encode()  # values that differ, since the writer makes aliases of equal ones
        entry["user"] = certificate_user((name + b" certificate", name + b" key"))
    return parse(written(config, random))


def others(kubeconfig):
    users = {name: one for name, one in kubeconfig.config["users"].items() if one is not kubeconfig.user}
    return kubeconfig.config | {"users": users}


@seeded
@given(st.randoms(use_true_random=True))
def test_a_token_takes_the_place_of_a_certificate_and_its_key(random):
    before = with_a_certificate(random)
    try:
        after = parse(editing.with_token_for_certificate(before, TOKEN))
    except editing.CannotEdit:  # only if a field is written twice, so that removing one uncovers the other
        assert re.search(r"client-\w+-data: overwritten", editing.text_in(before))
        return
    assert (after.user, others(after)) == ({"token": TOKEN}, others(before))


@seeded
@given(st.randoms(use_true_random=True))
def test_a_new_certificate_keeps_its_key(random):
    before = with_a_certificate(random)
    after = parse(editing.with_certificate(before, b"new"))
    assert (after.user, others(after)) == (before.user | {"client-certificate-data": b"new"}, others(before))
