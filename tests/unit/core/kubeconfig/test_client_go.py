"""Our parser and our edits, held against client-go's own loader."""

import base64
import re
from random import Random

from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.link import link, token_file_form, token_file_name, unlink
from e2e.local.consumers import client_go_parse
from tests.generated import content, damaged, written
from tests.samples import LINK

HEAD = """\
current-context: a
contexts: [{name: a, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://api.example.test"}}]
"""
WORDS = r"""
    y Y yEs no On OFF null ~ Null nULL 0 -1 +1 007 08 0o17 0O17 0x1F 0X1f 0b11 -0b11 0b2 1_000 _1 1__ 0x_1
    1e3 1E+3 1e999 .5 ._5 .5_5 5. . - +. 1.2.3 1:30 .inf -.Inf .NaN .Nan 2026-01-01 2026-01-01T00:00:00Z = <<
    9223372036854775808 99999999999999999999999 0xFFFFFFFFFFFFFFFF 0x1FFFFFFFFFFFFFFFF -0xFFFFFFFFFFFFFFFF
    "\/" "\ud83d\ude00" "\U0001F600" "\x41" "\e" "\N" "\q" [] {} [1] [1,255] [256] [-1] [true] [null]
    QQ== QR== QQ= QQ QUJD QUJD= QUJD==== Q=== QQ==QQ== "QQ\n==" "Q\tQ==" QUI- =QQ=
"""
TAGGED = """!!str 12, !!int 12, !!int a, !!float 1, !!bool yes, !!null ~, !!null a, !!binary QQ==, !!binary !,
    !!timestamp 2026-01-01, !!timestamp a, !own 12, ! 12, !!map a, !!str [a]"""
SCALARS = [*WORDS.split(), *map(str.strip, TAGGED.split(","))]
USERS = [
    "{token: a, token: b}",
    "{token: a, <<: {token: b}}",
    "{<<: {token: b}, token: a}",
    "{<<: [{token: a}, {token: b, as: c}]}",
    "{<<: text}",
    '{"<<": {token: a}}',
    "{TOKEN: a, tokenfile: b}",
    "{1: a, true: b, 1.5: c}",
    "{~: a}",
    "{[a]: b}",
    "{exec: {}}",
    "{exec: null, auth-provider: {}}",
    "{exec: {env: [null, {name: a}], args: [null, '']}}",
    "{auth-provider: {name: a, config: {k: null, j: ''}}}",
    "{auth-provider: {config: {k: 1}}}",
    "{as-user-extra: {k: null, j: []}}",
    "{extensions: [{name: a}, {name: a}]}",
    "{extensions: [{name: a, extension: 1}, {name: a}]}",
    "{extensions: {}}",
    "{token: https://a:1/b}",
    "{token: a?b}",
    "{.nan: a}",
    "null",
    "[]",
]
ENDINGS = [
    *(
        "kind: config",
        "Kind: Secret",
        "KIND: Config",
        "kind: 1",
        "kind: ''",
        "apiVersion: v2",
        "apiVersion: /v1",
    ),
    *("users: [null]", "users: [null, null]", "users: {}", "users: ''", "preferences: {colors: 'true'}"),
    *("---\n[", "--- x", "...\nx: y", "unknown: .nan", "x: &a 1\ny: &a 2", "current-context: null"),
]
# As credhealer.core.goyaml lists them: the escape \', a colon that touches a comma or a bracket, and a second
# byte-order mark.
KNOWN_DIFFERENCES = re.compile(rb"""\\'|[^"]:[,?\[\]{}]|.\xef\xbb\xbf""", re.DOTALL)


def tidied(fields):
    """As Go writes them out, less what it writes for an empty field."""
    tidy = {}
    for key, value in fields.items():
        if key in ("exec", "auth-provider"):
            tidy[key] = {"command" if key == "exec" else "name": "", **tidied(value)}
        elif value and key.endswith("-data"):
            tidy[key] = base64.b64decode(value)
        elif value and key == "env":
            tidy[key] = [tidied(variable) for variable in value]
        elif value and key == "as-user-extra":
            tidy[key] = {name: items or [] for name, items in value.items()}
        elif value and key != "extensions":
            tidy[key] = value
    return tidy


def theirs(answer):
    if "cluster" not in answer:
        return None
    return [tidied(answer.get(part, {})) for part in ("context", "cluster", "user")]


def ours(raw):
    try:
        kubeconfig = parse(raw)
    except UnreadableKubeconfig:
        return None
    # With no context client-go falls back on a nameless cluster, which the Go program does not report.
    if kubeconfig.config.get("current-context", "") not in kubeconfig.config.get("contexts", {}):
        return None
    return [kubeconfig.context, kubeconfig.cluster, kubeconfig.user]


def disagreements(texts):
    answers = client_go_parse(texts)
    return [raw for raw, answer in zip(texts, answers, strict=True) if ours(raw) != theirs(answer)]


def generated(count):
    return [written(content(Random(seed)), Random(seed)) for seed in range(count)]


def test_every_way_of_writing_a_kubeconfig_means_what_it_does_to_client_go():
    texts = generated(1_000)
    assert all(map(ours, texts))
    assert disagreements(texts) == []


def test_a_damaged_kubeconfig_is_read_or_refused_as_client_go_does():
    texts = [damaged(raw, Random(seed)) for seed, raw in enumerate(generated(500) * 10)]
    texts = [raw for raw in texts if not KNOWN_DIFFERENCES.search(raw)]
    assert len(texts) > 4_500
    assert 0.1 < sum(ours(raw) is None for raw in texts) / len(texts) < 0.9
    assert disagreements(texts) == []


def test_the_corners_of_gos_yaml_are_read_as_client_go_does():
    fields = [f"\n    {field}: {value}" for field in ("token", "client-key-data") for value in SCALARS]
    users = [f"users:\n- name: u\n  user: {user}\n" for user in fields + USERS]
    texts = [HEAD + ending for ending in users + ENDINGS] + [f"%YAML 1.2\n---\n{HEAD}", f"---\n---\n{HEAD}"]
    assert disagreements([text.encode() for text in texts]) == []


def test_client_go_sees_the_link_and_no_other_change():
    texts = generated(500)
    linked = client_go_parse([link(parse(raw), LINK) for raw in texts])
    for before, after in zip(client_go_parse(texts), linked, strict=True):
        context, cluster, user = theirs(before)
        assert theirs(after) == [context, cluster, user | {"tokenFile": LINK}]


def test_after_client_go_writes_a_linked_kubeconfig_again_its_name_holds_and_it_can_be_unlinked():
    sources = [parse(raw) for raw in generated(500)]
    answers = client_go_parse([link(source, LINK) for source in sources])
    for source, answer in zip(sources, answers, strict=True):
        rewritten = parse(base64.b64decode(answer["serialized"]))
        assert token_file_name("uid", rewritten) == token_file_name("uid", source)
        assert parse(unlink(rewritten)).user == source.user


def test_client_go_reads_the_token_file_form_as_we_meant_it():
    forms = [token_file_form(parse(raw), "./token-file") for raw in generated(500)]
    assert all(map(ours, forms))
    assert disagreements(forms) == []
