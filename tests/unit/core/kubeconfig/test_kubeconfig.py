"""What the parser says of text that it refuses. What it accepts is held against client-go elsewhere."""

import base64
import gzip
import traceback

import pytest

from credhealer.core.kubeconfig import FILE_LIMITS, SECRET_LIMITS, UnreadableKubeconfig, parse
from tests.samples import MARKER

GOOD = f"""\
apiVersion: v1
kind: Config
current-context: a
contexts:
- name: a
  context: {{cluster: c, user: u, namespace: fleet}}
clusters:
- name: c
  cluster:
    server: https://api.example.test
users:
- name: u
  user:
    token: {MARKER}
""".encode()


def edited(old, new):
    assert old.encode() in GOOD
    return GOOD.replace(old.encode(), new.encode())


def alias_bomb(levels=12):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(levels)]
    return "\n".join(lines).encode()


REFUSED = {
    "nothing": (b"", "Malformed", "is empty"),
    "only a comment": (b"# nothing\n", "Malformed", "is empty"),
    "a bare token": (MARKER.encode(), "Malformed", "not made of keys and values"),
    "a list": (f"- {MARKER}".encode(), "Malformed", "not made of keys and values"),
    "other settings": (f"password: {MARKER}".encode(), "Malformed", "no clusters"),
    "another kind": (edited("Config", MARKER), "Malformed", "Line 2 has a `kind` other than Config"),
    "binary": (bytes(range(256)), "Malformed", "Line 1 has binary data"),
    "Latin-1": (GOOD + b"# caf\xe9\n", "Malformed", "Line 15 has binary data"),
    "gzip": (gzip.compress(GOOD, mtime=0), "Malformed", "gzip"),
    "UTF-16LE with no mark": (GOOD.decode().encode("utf-16-le"), "Malformed", "UTF-16"),
    "UTF-16BE with no mark": (GOOD.decode().encode("utf-16-be"), "Malformed", "UTF-16"),
    "UTF-32": (GOOD.decode().encode("utf-32"), "Malformed", "UTF-32"),
    "a tab for indentation": (edited("    token", "\ttoken"), "Malformed", "Line 14 has a tab"),
    "a tab after a value": (GOOD + b"\tas: x\n", "Malformed", "Line 15 has a tab"),
    "bad indentation": (GOOD + b"   as: x\n", "Malformed", "Line 15 is not indented"),
    "an open quote": (edited("token: ", 'token: "'), "Malformed", "Line 14 opens a quote"),
    "a wrapped token": (GOOD + f"{MARKER}\nx: y\n".encode(), "Malformed", "Line 15 is not a key and a value"),
    "a Windows path": (GOOD + b'    client-key: "C:\\Users"\n', "Malformed", "Line 15 has a backslash"),
    "a Markdown fence": (b"```yaml\n" + GOOD + b"```\n", "Malformed", "Line 1 is a Markdown fence"),
    "a comment in JSON": (b'{\n  // mine\n  "kind": "Config"\n}', "Malformed", "Line 2 is a // comment"),
    "a no-break space": (GOOD + "    as:\xa0x\n".encode(), "Malformed", "Line 15 has a no-break space"),
    "an escaped slash": (GOOD + b'    as: "a\\/b"\n', "Malformed", "Line 15 escapes a slash"),
    "a template": (edited(MARKER, "{{ .token }}"), "Malformed", "Line 14 has a key that is"),
    "an unknown alias": (edited("token: ", "token: *"), "Malformed", "Line 14 has an alias"),
    "an alias of itself": (GOOD + b"x: &x [*x]\n", "Malformed", "Line 15 has an alias"),
    "a duplicate name": (GOOD + b"- name: u\n", "Malformed", "Line 15 has a duplicate name among the users"),
    "a number for text": (edited(MARKER, "123456"), "Malformed", "Line 14 has a `token` that is not text"),
    "a mapping for a list": (
        edited("- name: u", "  name: u"),
        "Malformed",
        "Line 11 has a `users` that is not a list",
    ),
    "bad base64": (
        GOOD + f"    client-key-data: {MARKER}".encode(),
        "Malformed",
        "Line 15 has a `client-key-data`",
    ),
    "a Python tag": (b"!!python/object/apply:os.getpid []", "Malformed", "not made of keys and values"),
    "base64": (base64.b64encode(GOOD), "DoubleEncoded", "still base64"),
    "wrapped base64": (base64.encodebytes(GOOD), "DoubleEncoded", "still base64"),
    "base64 twice": (base64.b64encode(base64.b64encode(GOOD)), "DoubleEncoded", "still base64"),
    "age": (b"-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n", "Encrypted", "age"),
    "no current context": (edited("current-context: a\n", ""), "ContextMissing", "use-context"),
    "an unlisted context": (edited("context: a", f"context: {MARKER}"), "ContextMissing", "line 3"),
    "an unlisted cluster": (edited("cluster: c,", f"cluster: {MARKER},"), "ContextMissing", "no cluster"),
    "kubectl's empty file": (b"kind: Config\nclusters: null\nusers: null\n", "ContextMissing", "No current"),
    "too many bytes": (GOOD.ljust(SECRET_LIMITS.size + 1), "TooLarge", "256 KiB"),
    "too many values": (b"[" + b"a," * 50_000 + b"]", "TooLarge", "4,000 YAML values"),
    "deep brackets": (b"[" * 200_000, "TooLarge", "64 levels"),
    "deep dashes": (b"- " * 100_000, "TooLarge", "64 levels"),
    "an alias bomb": (alias_bomb(), "TooLarge", "aliases"),
    "aliases of long text": (b"- &a " + b"x" * 100_000 + b"\n- *a" * 9, "TooLarge", "aliases"),
    "many directives": (b"%TAG !a! x\n" * 20_000, "TooLarge", "directives"),
    "a long tag": (b"%TAG ! " + b"x" * 100_000 + b"\n---\n- !a b", "TooLarge", "tag"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause_and_the_line_and_quotes_nothing(name):
    raw, reason, words = REFUSED[name]
    with pytest.raises(UnreadableKubeconfig) as refusal:
        parse(raw)
    assert refusal.value.reason == reason
    assert words in refusal.value.message
    assert MARKER not in "".join(traceback.format_exception(refusal.value))


def test_the_current_context_is_followed():
    other = "- name: z\n  user: {token: wrong}\n"
    kubeconfig = parse(edited("users:\n", f"users:\n{other}"))
    assert (kubeconfig.token, kubeconfig.namespace, kubeconfig.token_file) == (MARKER, "fleet", None)
    assert kubeconfig.cluster == {"server": "https://api.example.test"}


def test_a_parsed_kubeconfig_shows_no_credential():
    assert MARKER not in f"{parse(GOOD)} {parse(GOOD)!r}"


def test_a_file_may_list_a_fleet_that_a_secret_may_not():
    fleet = GOOD + b"".join(b"- name: u%d\n  user: {token: t}\n" % number for number in range(2_000))
    assert parse(fleet, FILE_LIMITS).token == MARKER
    with pytest.raises(UnreadableKubeconfig, match="YAML values"):
        parse(fleet)
