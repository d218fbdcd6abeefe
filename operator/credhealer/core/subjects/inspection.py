"""Inspects every credential that a Secret holds, and whether its readers find the keys that they name."""

import math
import re
from collections.abc import Iterator, Sequence

from credhealer.core.api.metadata import Manifest
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.classify import combined
from credhealer.core.extension.reader import Use
from credhealer.core.extension.source import Source
from credhealer.core.facts import CredentialFacts, Finding, Inspection, Part, Severity
from credhealer.core.kubeconfig import Kubeconfig, UnreadableKubeconfig, load
from credhealer.core.limits import MOST_CREDENTIALS_IN_A_SECRET
from credhealer.core.names import LONGEST_NAME
from credhealer.core.sources.opted_in import USUAL_KEYS
from credhealer.core.subjects import secret
from credhealer.core.subjects.credential import Read, every_context, read_context, unreadable

_VALID_KEY = re.compile(r"[-._a-zA-Z0-9]{1,253}")
_MOST_KEYS_NAMED = 5


def inspect_secret(
    manifest: Manifest, source: Source | None = None, uses: Sequence[Use] = (), all_contexts: bool = False
) -> Read:
    """Inspects each credential in the Secret, and returns the result with the parsed kubeconfig or None.

    If there are several kubeconfigs, it returns the one that expires first.
    """
    source = source or secret.layout_of(manifest, uses)
    keys = secret.credential_keys(manifest, source, uses)
    found = list(_missed_keys(manifest, source, uses))
    faults = [Finding(reason, Severity.ERROR, message) for reason, message in source.faults(manifest)]
    if not keys:
        if source.keys(manifest) or not found:
            message = source.no_key.format(keys=_listed(source.keys(manifest)), found=_present(manifest))
            found = [Finding(Reason.KEY_MISSING, Severity.ERROR, message)]
        return Inspection(None, (*faults, *found)), None
    found += faults
    if left_out := len(keys[MOST_CREDENTIALS_IN_A_SECRET:]):
        message = f"{left_out:,} of its {len(keys):,} keys were not checked. Split the Secret."
        found.append(Finding(Reason.TOO_LARGE, Severity.ERROR, message))
    parts = [
        one
        for key in keys[:MOST_CREDENTIALS_IN_A_SECRET]
        for one in _parts(manifest, key, source, uses, all_contexts)
    ]
    if len(parts) == 1:
        (_, _, only), kubeconfig = parts[0]
        return only._replace(findings=(*only.findings, *found)), kubeconfig
    first, kubeconfig = min(parts, key=lambda one: _end(one[0].inspection.credential))
    every = [part.inspection.credential for part, _ in parts if part.inspection.credential]
    whole = first.inspection.credential and _combined(first.inspection.credential, every)
    return Inspection(whole, tuple(found), tuple(part for part, _ in parts)), kubeconfig


def read_key(manifest: Manifest, key: str, source: Source, uses: Sequence[Use] = ()) -> Read:
    """Inspects the credential under one key."""
    part, kubeconfig = next(_parts(manifest, key, source, uses, all_contexts=False))
    return part.inspection, kubeconfig


def _parts(
    manifest: Manifest, key: str, source: Source, uses: Sequence[Use], all_contexts: bool
) -> Iterator[tuple[Part, Kubeconfig | None]]:
    uid, shown = manifest["metadata"].get("uid", ""), _shown(key)
    try:
        loaded = load(secret.kubeconfig_bytes(manifest, key, source, uses))
    except UnreadableKubeconfig as error:
        yield Part(shown, "", unreadable(error.reason, error.message)), None
        return
    inspection, kubeconfig = read_context(loaded, uid)
    yield Part(shown, "", inspection), kubeconfig
    for name in every_context(loaded) if all_contexts else ():
        if name != loaded.current:
            inspection, kubeconfig = read_context(loaded.only(name), uid)
            yield Part(shown, printable(name[:LONGEST_NAME]), inspection), kubeconfig


def _end(credential: CredentialFacts | None) -> tuple[bool, float]:
    return credential is None, (credential and credential.validity.end) or math.inf


def _combined(first: CredentialFacts, every: list[CredentialFacts]) -> CredentialFacts:
    """Returns the facts of `first`, with the fingerprints of all credentials and the earliest CA expiry.

    That way no change is reported when a different credential becomes the first to expire.
    """
    return first._replace(
        fingerprints=combined([one.fingerprints for one in every]),
        ca_validity=min((one.ca_validity for one in every), key=lambda validity: validity.end or math.inf),
    )


def _missed_keys(manifest: Manifest, source: Source, uses: Sequence[Use]) -> Iterator[Finding]:
    # Where links are allowed, an Error would stop the link and the mirror that others depend on.
    severity = Severity.WARNING if source.allows_links else Severity.ERROR
    alike = {reference.keys: (use, reference) for use, reference in reversed(secret.references(uses))}
    for use, reference in list(alike.values())[:_MOST_KEYS_NAMED]:
        if (read := secret.key_read_by(reference, manifest)) is None:
            wanted = f"the key {_listed(reference.keys, ' or ')}" if reference.keys else "any key"
            message = (
                f"{use.by} reads {wanted}, but {_present(manifest)}. Name the right key there, or add it."
            )
            yield Finding(Reason.KEY_MISSING, severity, printable(message))
        elif source.allows_links and reference.keys and _differs(manifest, source, read):
            message = (
                f"{use.by} reads the key {_listed([read])}, which is not the one that is checked and "
                "mirrored. Keep that kubeconfig in a Secret of its own."
            )
            yield Finding(Reason.KEY_MISSING, Severity.WARNING, printable(message))
        elif not reference.keys and len(manifest["data"]) > 1:
            message = (
                f"{use.by} names no key, so it reads any one, and {_present(manifest)}. Name the key there."
            )
            yield Finding(Reason.KEY_MISSING, Severity.WARNING, printable(message))


def _differs(manifest: Manifest, source: Source, key: str) -> bool:
    return any(manifest["data"][own] != manifest["data"][key] for own in source.keys_in(manifest))


def _shown(key: str) -> str:
    return key if _VALID_KEY.fullmatch(key) else "an invalid name"


def _listed(keys: Sequence[str], joint: str = ", ") -> str:
    shown = [f"`{key}`" if _shown(key) == key else _shown(key) for key in keys[:_MOST_KEYS_NAMED]]
    return joint.join(shown) + (f" and {len(keys) - len(shown)} more" if len(keys) > len(shown) else "")


def _present(manifest: Manifest) -> str:
    keys = sorted(manifest.get("data") or (), key=lambda key: (key not in USUAL_KEYS, key))
    return f"it has {_listed(keys)}" if keys else "it is empty"
