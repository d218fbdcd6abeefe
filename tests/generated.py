"""Kubeconfigs from a seed: their content, the many ways to write one down, and ways to damage the text."""

import json
import re

from e2e.local.manifests import encode

# Text that YAML could take for something else, or that is wider than a byte.
_AWKWARD = [
    *(
        "yes",
        "N",
        "off",
        "~",
        "null",
        "0o17",
        "1_000",
        "1e3",
        "0x1F",
        "1:30",
        "2026-01-01",
        ".inf",
        "<<",
        "=",
    ),
    *(
        "a: b",
        "a #b",
        "*a",
        "&a",
        "-",
        "[a]",
        "a,b",
        "it's",
        'say "x"',
        "back\\slash",
        "é",
        "日本",
        "🙂",
        " pad ",
    ),
]
_BARE = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/][\w./@=+-]*(?::[\w/.]+)*", re.ASCII)
_DAMAGE = [
    *"\t \n\r:-#&*!|>'\"%@`[]{},?\\\0\x85\u2028\xa0",
    *(": ", "- ", "\n  ", "\n---\n", "\n...\n", "<<: ", "&a ", "*a", "!!str ", "!!int ", "!!binary ", "!x "),
    *(
        "null",
        "true",
        "no",
        "12",
        "0x1",
        "1e3",
        "1e999",
        ".nan",
        "[]",
        "{}",
        '""',
        "[1, 2]",
        "2026-01-01",
        "\\/",
    ),
]


def _word(random):
    return "".join(random.choices("abcdefghkmnpqrstuvwxyzABCDEF0123456789", k=random.randint(3, 24)))


def _text(random):
    return random.choice(_AWKWARD) if random.random() < 0.25 else _word(random)


def _some(random, **fields):
    return {key.replace("_", "-"): value for key, value in fields.items() if random.random() < 0.3}


def content(random):
    """A valid kubeconfig whose users have inline tokens, and whose current context is the first."""
    names = [_text(random) + "-" * index for index in range(random.randint(1, 3))]
    names = list(dict.fromkeys(names))
    extensions = [{"name": "info", "extension": {"list": [1, 2.5, None, {"deep": _text(random)}]}}]
    clusters = [
        {"server": f"https://{_word(random)}.test:6443"}
        | {"certificate-authority-data": encode(random.randbytes(random.randint(1, 90)))}
        | _some(random, tls_server_name=_word(random), proxy_url="socks5://proxy.test", unknown=_text(random))
        | _some(random, disable_compression=True, extensions=extensions)
        for _ in names
    ]
    impersonation = {
        "as": _text(random),
        "as-groups": [_text(random)],
        "as-user-extra": {"k": [_text(random)]},
    }
    plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "x", "args": [_text(random)]}
    users = [
        {"token": _text(random)}
        | _some(random, client_key_data=encode(random.randbytes(30)), exec=plugin, Token=_word(random))
        | (impersonation if random.random() < 0.3 else {})
        for _ in names
    ]
    contexts = [{"cluster": name, "user": name} | _some(random, namespace="fleet") for name in names]
    lists = {"cluster": clusters, "user": users, "context": contexts}
    return {
        **{
            f"{kind}s": [{"name": name, kind: item} for name, item in zip(names, items, strict=True)]
            for kind, items in lists.items()
        },
        "current-context": names[0],
        **_some(random, apiVersion="v1", kind="Config", preferences={}, extensions=None),
    }


class _Writer:
    def __init__(self, random):
        self.random = random
        self.anchors = {}
        self.whimsy = random.choice([0, 0.1, 0.3])

    def sometimes(self):
        return self.random.random() < self.whimsy

    def items(self, mapping):
        return self.random.sample(list(mapping.items()), len(mapping))

    def key(self, key):
        return json.dumps(key) if self.sometimes() else key

    def inline(self, value):
        if isinstance(value, dict):
            members = [f"{self.key(key)}: {self.inline(item)}" for key, item in self.items(value)]
            return "{" + ", ".join(members) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.inline, value)) + "]"
        if not isinstance(value, str):
            return json.dumps(value)
        if value in self.anchors:
            return f"*{self.anchors[value]} "
        anchor = f"&{self.anchors.setdefault(value, f'a{len(self.anchors)}')} " if self.sometimes() else ""
        if _BARE.fullmatch(value) and not self.sometimes():
            return anchor + value
        single = "'" + value.replace("'", "''") + "'"
        return anchor + self.random.choice([single, json.dumps(value, ensure_ascii=False)])

    def block(self, value, indent):
        """What follows a key's colon or an item's dash, to the end of its last line."""
        inner = indent + " " * self.random.choice([1, 2, 2, 4])
        comment = " # tokenFile: é" if self.sometimes() else ""
        if isinstance(value, str) and value.isalnum() and self.sometimes():
            folded = f' "{value[:1]}\\\n{inner}{value[1:]}"\n'
            return self.random.choice([f" >-\n{inner}{value}\n", f" |-\n{inner}{value}\n", folded])
        if not (isinstance(value, dict | list) and value) or self.sometimes():
            return f" {self.inline(value)}{comment}\n"
        if isinstance(value, list):
            return f"{comment}\n" + "".join(f"{inner}-{self.block(item, inner)}" for item in value)
        return f"{comment}\n{self.members(value, inner)}"

    def members(self, mapping, indent):
        lines = ""
        for key, value in self.items(mapping):
            if self.sometimes():
                lines += self.random.choice(["\n", "# 🙂 token: no\n", f"{indent}{key}: overwritten\n"])
            if self.sometimes():
                lines += f"{indent}<<: {self.inline({key: value})}\n"
            else:
                lines += f"{indent}{self.key(key)}:{self.block(value, indent)}"
        return lines


def written(config, random):
    """The same meaning, in one of the many texts that have it."""
    form = random.random()
    if form < 0.2:
        layout = random.choice([{"indent": 2}, {"indent": "\t"}, {}, {"separators": (",", ":")}])
        text = json.dumps(config, ensure_ascii=False, sort_keys=random.random() < 0.5, **layout)
    elif form < 0.3:
        text = _Writer(random).inline(config)
    else:
        text = random.choice(["", "", "---\n", "%YAML 1.1\n---\n"]) + _Writer(random).members(config, "")
        text = random.choice([text, text, text.rstrip("\n"), text + "...\n", text + "---\nkind: Other\n"])
    text = text.replace("\n", random.choice(["\n", "\n", "\n", "\r\n", "\r"]))
    encoding = random.choice(["utf-8"] * 7 + ["utf-8-sig", "utf-8-sig", "utf-16"])
    return text.encode(encoding)


def damaged(raw, random):
    """A few slips of the hand, at the places where they change the most."""
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        start, end = random.choice([word.span() for word in re.finditer(rb"[\w.=+/-]+|\W|$", raw)])
        piece = random.choice(_DAMAGE).encode()
        lines = raw.splitlines(keepends=True) or [b""]
        line = random.randrange(len(lines))
        raw = random.choice(
            [
                raw[:start] + piece + raw[end:],
                raw[:start] + piece + raw[end:],
                raw[:start] + piece + raw[start:],
                raw[:start] + raw[end:],
                raw[:start] + raw[start:end].swapcase() + raw[end:],
                raw[:end],
                b"".join(lines[: line + 1] + lines[line:]),
                b"".join(lines[:line] + lines[line + 1 :]),
            ]
        )
    return raw
