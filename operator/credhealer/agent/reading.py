"""Reads what one Secret means for the token files: the file that it owns, and another's that it names."""

import posixpath
import re
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.expiry import read_token
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.limits import LONGEST_TOKEN
from credhealer.core.link import destination, is_linkable, token_file_name
from credhealer.core.sources import opted_in, source_of
from credhealer.core.subjects.secret import is_labelled_kubeconfig, kubeconfig_bytes

_FILE_NAME = re.compile(r"credhealer-[0-9a-f]{32}")
_DIGEST = re.compile(r"[0-9a-f]{12}")
# Servers accept a token whose issuer's clock is about this far ahead.
_CLOCK_TOLERANCE = 300


class Reading(NamedTuple):
    name: str = ""  # of the Secret's own token file
    token: str = ""
    borrowed: str = ""  # the name of another token file that its current user refers to, as a copy does
    destination: bytes = b""


class Treatment(NamedTuple):
    """Whether a token may go into its file."""

    refusal: str = ""  # why not, in words that are safe to log
    may_work: bool = False  # although it is refused, so an older token must not override it
    end: float | None = None
    usable_from: float | None = None  # if it is refused only because it is not valid yet


def read_secret(secret: Manifest) -> Reading:
    source = source_of(secret) if is_labelled_kubeconfig(secret) else None
    owns_a_file = bool(source and source.allows_links)
    # A copy under another name keeps the label that we watch, but gets no file of its own.
    layout = source if source and owns_a_file else opted_in.SOURCE
    if not (keys := layout.keys_in(secret)):
        return Reading()
    try:
        raw = kubeconfig_bytes(secret, keys[0], layout)
        if not owns_a_file and b"tokenFile" not in raw:  # most are keys and bootstrap data
            return Reading()
        kubeconfig = parse(raw)
    except UnreadableKubeconfig:
        return Reading()
    name = token = ""
    if owns_a_file and kubeconfig.token and is_linkable(kubeconfig):
        name, token = token_file_name(secret["metadata"].get("uid", ""), kubeconfig), kubeconfig.token
    named = posixpath.basename(kubeconfig.token_file or "")
    borrowed = named if named != name and _FILE_NAME.fullmatch(named) else ""
    return Reading(name, token, borrowed, destination(kubeconfig))


def marked_digest(marker: Manifest) -> bytes | None:
    """Returns the digest of the file that the operator's marker asks us to withhold."""
    value = label(marker, names.WITHHOLD_LABEL) or ""
    return bytes.fromhex(value) if _DIGEST.fullmatch(value) else None


def judge(token: str, now: float | None) -> Treatment:
    """Decides whether a token may be written to its file. If `now` is None, its dates are not checked."""
    if len(token.encode()) > LONGEST_TOKEN:
        return Treatment(f"is longer than {LONGEST_TOKEN:,} bytes", may_work=True)
    read = read_token(token)
    start, end = read.validity.start, read.validity.end
    if read.defect:
        return Treatment("is malformed")
    if now is not None and end is not None and end <= now:
        return Treatment("has expired")
    if now is not None and start is not None and start - _CLOCK_TOLERANCE > now:
        return Treatment("is not valid yet", usable_from=start - _CLOCK_TOLERANCE)
    return Treatment(end=end)
