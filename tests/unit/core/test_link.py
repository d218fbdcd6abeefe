"""Linking, unlinking and the name of the token file."""

import copy
import difflib
import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from credhealer.core.classify import classify
from credhealer.core.facts import ChangeType
from credhealer.core.kubeconfig import SECRET_LIMITS, parse
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.link import is_our_link, link, token_file_form, token_file_name, unlink
from credhealer.core.subjects.credential import read_kubeconfig
from e2e.local.manifests import encode, load
from tests.generated import content, written
from tests.samples import LINK, MARKER, kubeconfig

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
randoms = st.randoms(use_true_random=True)
folders = st.sampled_from(["/var/run/credhealer", "/tmp/with space", "/a: #b", '/é"🙂', "."])

HEAD = b"""\
current-context: a
contexts: [{name: a, context: {cluster: c, user: a}}, {name: b, context: {cluster: c, user: b}}]
clusters: [{name: c, cluster: {server: "https://api.example.test"}}]
"""
OTHER_LINK = "/elsewhere/credhealer-" + "f" * 32


def users(raw):
    return {entry["name"]: entry["user"] for entry in load(raw)["users"]}


@seeded
@given(randoms, folders)
def test_link_then_unlink_gives_back_the_same_bytes(random, folder):
    raw, path = written(content(random), random), f"{folder}/credhealer-{'a' * 32}"
    linked = parse(link(parse(raw), path))
    assert linked.user == parse(raw).user | {"tokenFile": path}
    assert unlink(linked) == raw


@seeded
@given(randoms)
def test_linking_twice_is_linking_once(random):
    raw = written(content(random), random)
    once = link(parse(raw), LINK)
    assert link(parse(once), LINK) == once
    assert link(parse(link(parse(raw), OTHER_LINK)), LINK) == once


@seeded
@given(randoms)
def test_a_link_is_removed_however_the_provider_wrote_it_again(random):
    config = content(random)
    rewritten = copy.deepcopy(config)
    rewritten["users"][random.randrange(len(config["users"]))]["user"]["tokenFile"] = LINK
    raw = written(rewritten, random)
    assume("tokenFile: overwritten" not in raw.decode("latin-1").replace("\0", ""))
    assert parse(unlink(parse(raw))).config == parse(written(config, random)).config


@seeded
@given(randoms)
def test_the_name_survives_a_new_token_a_link_and_reformatting(random):
    config = content(random)
    name = token_file_name("uid", parse(written(config, random)))
    config["users"][0]["user"] |= {"token": "another", "username": "", "as-uid": None}
    config["clusters"][0]["cluster"] |= {"insecure-skip-tls-verify": False}
    config["users"].append({"name": "a stranger", "user": {"token": "x"}})
    assert token_file_name("uid", parse(link(parse(written(config, random)), LINK))) == name


CHANGES = [
    ("cluster", "server", "https://other.test", ChangeType.ENDPOINT),
    ("cluster", "tls-server-name", "other.test", ChangeType.ENDPOINT),
    ("cluster", "proxy-url", "http://other.test", ChangeType.ENDPOINT),
    ("cluster", "certificate-authority-data", encode("other"), ChangeType.CERTIFICATE_AUTHORITY),
    ("cluster", "certificate-authority", "/ca.crt", ChangeType.CERTIFICATE_AUTHORITY),
    ("cluster", "insecure-skip-tls-verify", True, ChangeType.CERTIFICATE_AUTHORITY),
    ("user", "client-certificate-data", encode("other"), ChangeType.CLIENT_CERTIFICATE),
    ("user", "client-key-data", encode("other"), ChangeType.IDENTITY),
    ("user", "as", "somebody else", ChangeType.IDENTITY),
    ("user", "as-groups", ["system:masters"], ChangeType.IDENTITY),
    ("user", "tokenFile", "/somebody/elses", ChangeType.IDENTITY),
    ("user", "exec", {}, ChangeType.IDENTITY),
]


@seeded
@given(randoms, st.none() | st.sampled_from(CHANGES), st.booleans())
def test_the_name_changes_exactly_when_something_besides_the_token_does(random, change, new_token):
    config = content(random)
    before = written(config, random)
    expected = ChangeType.TOKEN_ONLY if new_token else None
    if new_token:
        config["users"][0]["user"]["token"] += "x"
    if change:
        part, field, value, expected = change
        config[f"{part}s"][0][part][field] = value
    after = written(config, random)
    assert (token_file_name("uid", parse(before)) != token_file_name("uid", parse(after))) == bool(change)
    prints = [read_kubeconfig(raw, "uid")[0].credential.fingerprints for raw in (before, after)]
    assert classify(*prints) == expected


def test_the_name_is_a_stored_format():
    raw = b"""
    current-context: a
    contexts: [{name: a, context: {cluster: c, user: u}}]
    clusters:
    - name: c
      cluster: {server: "https://a.test", certificate-authority-data: Y2E=, disable-compression: true}
    users: [{name: u, user: {token: t, as: "\\u00e9", as-groups: [b, a], as-user-extra: {z: [y1], k: []}}}]
    """
    assert (
        token_file_name("6f1c1b0e-0000-4000-8000-000000000001", parse(raw))
        == "credhealer-77c7e9bb82c03daa2ad40958729e017b"
    )


def test_one_tenant_cannot_name_the_file_of_another():
    assert token_file_name("mine", parse(kubeconfig())) != token_file_name("yours", parse(kubeconfig()))


def test_a_link_adds_one_line():
    raw = kubeconfig()
    changes = difflib.ndiff(raw.decode().splitlines(), link(parse(raw), LINK).decode().splitlines())
    assert [line for line in changes if line[0] != " "] == [f"+     tokenFile: {LINK}"]


@pytest.mark.parametrize("indent", [None, 2])
def test_linked_json_is_still_json(indent):
    config = load(kubeconfig())
    linked = json.loads(link(parse(json.dumps(config, indent=indent).encode()), LINK))
    assert linked["users"][0]["user"].pop("tokenFile") == LINK
    assert linked == config


@pytest.mark.parametrize(
    "text",
    [
        b"users:\n- name: b\n  user: &shared\n    token: t\n- name: a\n  user: *shared\n",
        b"users:\n- name: b\n  user: &shared\n    token: t\n- name: a\n  user:\n    <<: *shared\n",
        b"users:\n- name: a\n  user:\n    token: &shared t\n- name: b\n  user:\n    token: *shared\n",
        b"users:\n- name: a\n  user: &unused\n    token: t\n- name: b\n  user: {token: t}\n",
    ],
)
def test_a_user_that_shares_its_token_with_another_is_linked_alone(text):
    linked = link(parse(HEAD + text), LINK)
    assert users(linked) == {"a": {"token": "t", "tokenFile": LINK}, "b": {"token": "t"}}
    assert unlink(parse(linked)) == HEAD + text


@pytest.mark.parametrize("other", [b"*shared", b"{<<: *shared, token: its-own}"])
def test_an_anchor_that_would_carry_the_link_to_another_user_is_left_alone(other):
    raw = HEAD + b"users:\n- name: a\n  user: &shared\n    token: t\n- name: b\n  user: " + other
    with pytest.raises(CannotEdit, match="anchor"):
        link(parse(raw), LINK)


def test_a_link_in_a_shared_anchor_is_removed_from_all_who_share_it():
    text = f"users:\n- name: a\n  user: &u\n    token: t\n    tokenFile: {LINK}\n- name: b\n  user: *u\n"
    assert users(unlink(parse(HEAD + text.encode()))) == {"a": {"token": "t"}, "b": {"token": "t"}}


def test_links_are_removed_from_every_user():
    plain = HEAD + b"users:\n- name: a\n  user: {token: t}\n- name: b\n  user: {token: u}\n"
    assert unlink(parse(plain.replace(b"{token", f"{{tokenFile: {LINK}, token".encode()))) == plain


def test_a_link_follows_the_current_context_to_another_user():
    raw = HEAD + b"users:\n- name: a\n  user: {token: t}\n- name: b\n  user: {token: u}\n"
    switched = link(parse(raw), OTHER_LINK).replace(b"current-context: a", b"current-context: b")
    assert users(link(parse(switched), LINK)) == {"a": {"token": "t"}, "b": {"token": "u", "tokenFile": LINK}}


@pytest.mark.parametrize("empty", [b"tokenFile:", b'tokenFile: ""', b'"tokenFile": null # none'])
def test_an_empty_token_file_comes_back_after_a_link(empty):
    raw = HEAD + b"users:\n- name: a\n  user:\n    token: t\n    " + empty + b"\n"
    linked = link(parse(raw), LINK)
    assert parse(linked).token_file == LINK
    assert unlink(parse(linked)) == raw


def test_an_empty_token_file_in_json_is_replaced_and_not_doubled():
    raw = json.dumps(load(kubeconfig({"token": "t", "tokenFile": ""}))).encode()
    linked = link(parse(raw), LINK)
    assert (linked.count(b"tokenFile"), parse(linked).token_file) == (1, LINK)


def test_a_link_is_not_removed_where_that_would_uncover_somebody_elses_file():
    text = f"users:\n- name: a\n  user:\n    tokenFile: /theirs\n    tokenFile: {LINK}\n"
    with pytest.raises(CannotEdit):
        unlink(parse(HEAD + text.encode()))


@pytest.mark.parametrize("style", [">-\n      {}\n", "|-\n      {}\n", "\n      {}\n", "'{}' # ours\n"])
def test_a_link_that_was_folded_or_annotated_is_removed_whole(style):
    text = f"users:\n- name: a\n  user:\n    tokenFile: {style.format(LINK)}    token: t\n"
    assert unlink(parse(HEAD + text.encode())) == HEAD + b"users:\n- name: a\n  user:\n    token: t\n"


@pytest.mark.parametrize("user", [{"token": "t", "tokenFile": "/theirs"}, {"username": "u"}, {}])
def test_only_an_inline_token_with_no_file_of_anothers_is_linked(user):
    raw = kubeconfig(user)
    with pytest.raises(CannotEdit):
        link(parse(raw), LINK)
    assert unlink(parse(raw)) == raw


def test_a_link_never_takes_a_kubeconfig_over_the_size_limit():
    raw = kubeconfig().ljust(SECRET_LIMITS.size, b"#")
    with pytest.raises(CannotEdit, match="too large"):
        link(parse(raw), LINK)


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        (LINK, True),
        (OTHER_LINK, True),
        ("credhealer-" + "a" * 32, True),
        (LINK + "\n", False),
        (LINK + "/token", False),
        ("/var/run/credhealer/token", False),
        ("/x/my-credhealer-" + "a" * 32, False),
        ("/x/credhealer-ca", False),
    ],
)
def test_our_link_is_known_by_its_name_in_any_folder(path, ours):
    assert is_our_link(path) is ours


@seeded
@given(randoms)
def test_the_token_file_form_is_the_current_context_and_the_same_across_rotations(random):
    config = content(random)
    config["users"][0]["user"]["token"] = MARKER
    source = parse(written(config, random))
    form = token_file_form(source, "./token-file")
    assert MARKER.encode() not in form
    assert len(load(form)["users"]) == 1
    assert (parse(form).cluster, parse(form).context) == (source.cluster, source.context)
    assert parse(form).user | {"token": MARKER} == source.user | {"tokenFile": "./token-file"}
    config["users"][0]["user"]["token"] = "rotated"
    assert token_file_form(parse(link(parse(written(config, random)), LINK)), "./token-file") == form
