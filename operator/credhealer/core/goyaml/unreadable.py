"""The error for an unreadable kubeconfig, and detection of text that is encrypted, encoded or mangled."""

import binascii
import json
import re

from credhealer.core.api.reasons import Reason

SOPS_MARK = "ENC[AES256_GCM,"

_ENCRYPTION_MARKS = {
    SOPS_MARK.encode(): "SOPS",
    b"-----BEGIN AGE ENCRYPTED FILE-----": "age",
    b"age-encryption.org/v1\n": "age",
    b"-----BEGIN PGP MESSAGE-----": "PGP",
    b"$ANSIBLE_VAULT;": "Ansible Vault",
    b"\0GITCRYPT\0": "git-crypt",
}
_BASE64 = re.compile(rb"[A-Za-z0-9+/]++={0,2}")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
# Each layer is three quarters of the one before, and nobody encodes by mistake more often than this.
_MOST_LAYERS = 3

_TOP_KEY = r"(?:apiVersion|kind|clusters|contexts|users|current-context|preferences):"
_ESCAPED_BREAK = r"\\++(?:r\\++)?n"
_LEAD = rf"\s*+(?:---(?:\s|{_ESCAPED_BREAK})*+)?+"
# What a script may have done to a kubeconfig: how the text then starts, the cause, and the remedy.
_MANGLINGS = (
    (
        re.compile(rf"""\s*+b?["'](?:\s|{_ESCAPED_BREAK}|---)*+(?:{_TOP_KEY}|\{{|#)"""),
        "is a kubeconfig inside quotes, so it is read as one string",
        "Store the string's content instead, as jq -r or terraform output -raw prints it",
    ),
    (
        re.compile(r"\s*+<<-?EOT\b"),
        "is a kubeconfig between Terraform's <<EOT and EOT",
        "Store what terraform output -raw prints",
    ),
    (
        re.compile(rf"{_LEAD}(?:(?:{_TOP_KEY}|#)[^\n\\]*+|\{{){_ESCAPED_BREAK}(?:{_TOP_KEY}|[- #]|\\t)"),
        r"is a kubeconfig with a literal \n in place of each line break",
        "Write it with real line breaks, as jq -r or printf '%b' does",
    ),
    (
        re.compile(r'\s*+\{\s*+\\++"'),
        "is a JSON kubeconfig with a backslash before each quote",
        "Store it unescaped, as jq -r prints it",
    ),
    (
        # A shell turns each line feed into a space, and leaves a carriage return before it.
        re.compile(
            rf"{_LEAD}(?:{_TOP_KEY}(?:[^\n\r#]|\r )*?(?:{_TOP_KEY}|- (?:cluster|name):)"
            r"|#(?=[^\n\r]*+\s*+\Z).*?clusters: ?- )"
        ),
        "is a kubeconfig whose lines were joined into one",
        'Write it again from the original: quote the variable, as in echo "$KUBECONFIG", and in YAML put it '
        "in a `|` block",
    ),
)
# The start of the text shows each of those.
_ENOUGH_TO_TELL = 64 * 1024


class UnreadableKubeconfig(Exception):
    """The text is not a usable kubeconfig.

    `reason` becomes the finding's reason. `message` gives the cause and the remedy, and quotes no input.
    """

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message


def malformed(cause: str, remedy: str, line: int | None = None) -> UnreadableKubeconfig:
    place = f"Line {line}" if line else "The text"
    return UnreadableKubeconfig(Reason.MALFORMED, f"{place} {cause}. {remedy}.")


def in_units(size: int) -> str:
    return f"{size // 2**20} MiB" if size >= 2**20 else f"{size // 1024} KiB"


def too_large(excess: str) -> UnreadableKubeconfig:
    return UnreadableKubeconfig(
        Reason.TOO_LARGE,
        f"The text has {excess}, so it was not read. "
        "Keep only the context in use: kubectl config view --raw --minify.",
    )


def encrypted(tool: str) -> UnreadableKubeconfig:
    how = "sops --decrypt, or spec.decryption in its Flux Kustomization" if tool == "SOPS" else f"by {tool}"
    return UnreadableKubeconfig(
        Reason.ENCRYPTED, f"The kubeconfig is still encrypted with {tool}. Decrypt it before use ({how})."
    )


def mangled(raw: bytes, line: int | None = None) -> UnreadableKubeconfig | None:
    """Returns an error if unreadable bytes are a kubeconfig that was flattened, escaped or quoted."""
    text = raw[:_ENOUGH_TO_TELL].decode(json.detect_encoding(raw), "replace")
    for start, cause, remedy in _MANGLINGS if "clusters" in text else ():
        if start.match(text):
            return malformed(cause, remedy, line)
    return None


def disguise(raw: bytes) -> UnreadableKubeconfig | None:
    """Returns a more exact error if unreadable bytes are encrypted, gzipped, mangled or base64."""
    for mark, tool in _ENCRYPTION_MARKS.items():
        if mark in raw:
            return encrypted(tool)
    if raw.startswith(b"\x1f\x8b"):
        return malformed("is compressed with gzip", "Store the kubeconfig uncompressed")
    if error := mangled(raw):
        return error
    for _ in range(_MOST_LAYERS):
        packed = raw.removeprefix(b"\xef\xbb\xbf").translate(_URL_SAFE, b" \t\r\n\"'")
        if not _BASE64.fullmatch(packed):
            break
        try:
            raw = binascii.a2b_base64(packed + b"==")
        except binascii.Error:
            break
        if b"clusters" in raw or b"apiVersion" in raw:
            return UnreadableKubeconfig(
                Reason.DOUBLE_ENCODED,
                "The kubeconfig is still base64: it was encoded once too often. Store it as plain text "
                "in a file or under a Secret's stringData, or encoded once under data.",
            )
    return None
