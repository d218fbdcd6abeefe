"""A rotation that is recognised without parsing gives what parsing would."""

from collections import Counter
from random import Random

import pytest

from credhealer.core.kubeconfig import SECRET_LIMITS, parse
from credhealer.core.link import CannotEdit, link
from credhealer.core.stencil import inspect_rotation, link_text, stencil_of
from credhealer.core.subjects.inspection import read_kubeconfig
from e2e.local import manifests
from e2e.local.eks import eks_token
from tests.generated import content, damaged, written
from tests.samples import LINK, jwt, kubeconfig

OLD = "k8s.the-old-token"
NOT_SIMPLE = [
    "",
    "null",
    "false",
    "0x1234567",
    "1e100000",
    "two words",
    "token #comment",
    "*anchor",
    "tökenx",
]
NOT_SIMPLE += ["token1\n    as: admin", 'token1", "as": "admin', "token1, as: admin", "token1\\n", "token1:"]


def stencilled(raw, uid="uid"):
    inspection, read = read_kubeconfig(raw, uid)
    return read and stencil_of(read, uid, inspection), inspection


def outcome(edit, *arguments):
    try:
        return edit(*arguments)
    except CannotEdit as error:
        return error.message


def test_whatever_fits_a_stencil_is_inspected_and_linked_as_if_it_were_parsed():
    random, ways = Random(1), Counter()
    for _ in range(3000):
        config = content(random)
        config["users"][0]["user"] = {"token": OLD} | random.choice([{}, {}, {}, {"tokenFile": LINK}])
        config["users"][-1]["user"] |= random.choice([{}, {}, {"token": OLD}, {"tokenFile": LINK}])
        before = written(config, random)
        if random.random() < 0.6:
            before = before.decode("ascii", "ignore").encode()
        before = damaged(before, random) if random.random() < 0.1 else before
        stencil, last = stencilled(before)
        if stencil is None:
            continue
        token = random.choice(
            [eks_token(), jwt(exp=1), "opaque", "k8s-aws-v1.cut", random.choice(NOT_SIMPLE)]
        )
        after = before[: stencil.before] + token.encode() + before[len(before) - stencil.after :]
        after = damaged(after, random) if random.random() < 0.2 else after

        rotated = inspect_rotation(after, "uid", stencil, last)

        inspection, read = read_kubeconfig(after, "uid")
        assert rotated in (None, inspection)
        ways["parsed" if rotated is None else "slot" if stencil.slot else "no slot"] += 1
        if read:
            path = random.choice([LINK, "/with space" + LINK])
            assert outcome(link_text, after, path, "uid", stencil, inspection) == outcome(link, read, path)
        if rotated and stencil.slot:
            assert parse(link(read, LINK)).user == read.user | {"tokenFile": LINK}
    assert min(ways[way] for way in ("parsed", "slot", "no slot")) > 50


@pytest.mark.parametrize("kept", [{}, {"tokenFile": LINK}], ids=["link erased", "link kept"])
def test_a_providers_rotation_is_recognised_after_our_link(kept):
    before, after = (kubeconfig({"token": eks_token(marker=marker)} | kept) for marker in ("a", "longer"))
    stencil, _ = stencilled(before)
    linked, _ = read_kubeconfig(link(parse(before), LINK), "uid")
    assert inspect_rotation(after, "uid", stencil, linked) == read_kubeconfig(after, "uid")[0]


@pytest.mark.parametrize(
    "token", [*NOT_SIMPLE, "REDACTED", "a" * SECRET_LIMITS.size], ids=lambda text: text[:20]
)
def test_a_token_that_is_more_than_a_sound_token_is_parsed(token):
    stencil, last = stencilled(kubeconfig(OLD))
    assert (
        inspect_rotation(kubeconfig(OLD).replace(OLD.encode(), token.encode()), "uid", stencil, last) is None
    )


def test_a_new_server_a_new_secret_or_anothers_inspection_does_not_fit():
    raw, moved = kubeconfig(OLD, "https://a.test"), kubeconfig(OLD, "https://b.test")
    stencil, last = stencilled(raw)
    assert inspect_rotation(raw, "uid", stencil, last) == last
    assert inspect_rotation(moved, "uid", stencil, last) is None
    assert inspect_rotation(raw, "another uid", stencil, last) is None
    assert inspect_rotation(raw, "uid", stencil, stencilled(moved)[1]) is None


@pytest.mark.parametrize(
    "user", ["REDACTED", {"token": OLD, "client-certificate-data": manifests.encode("x")}]
)
def test_there_is_no_stencil_where_a_new_token_could_change_more_than_its_own_facts(user):
    assert stencilled(kubeconfig(user))[0] is None


def test_a_link_that_would_outgrow_the_limit_is_refused():
    raw = kubeconfig(OLD)
    stencil, last = stencilled(raw)
    full = raw.replace(OLD.encode(), b"a" * (SECRET_LIMITS.size - len(raw) + len(OLD)))
    with pytest.raises(CannotEdit, match="too large"):
        link_text(full, LINK, "uid", stencil, last)
