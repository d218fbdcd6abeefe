"""What must hold of self-renewal. Each check reports to the rig."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from e2e.chaos.renewal import backups
from e2e.chaos.renewal.access import Access, end_of, token_secret_of
from e2e.chaos.renewal.backups import Backup
from e2e.chaos.renewal.readers import Credential, Kind, Reader, credential_in
from e2e.chaos.renewal.rig import RenewalRig
from e2e.local.invariants import condition
from e2e.local.manifests import Manifest
from e2e.local.wait import PATIENCE, wait_for

# Returns what the operator has yet to do for a reader, or "".
Goal = Callable[[Reader, Backup], str]

_MADE = ("Secret", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding")
_SIGNATURE = re.compile(r"[\w-]{86}")


def held(state: Backup, secret: str) -> Credential:
    return credential_in(state.secrets[secret]["data"]["value"])


def key_of(listed: Manifest | None) -> str | None:
    """Returns "namespace/name" of an object that a report lists."""
    return f"{listed['namespace']}/{listed['name']}" if listed else None


def renewal_of(state: Backup, reader: Reader) -> Manifest:
    renewals: list[Manifest] = state.reports.get(reader.secret, {}).get("status", {}).get("renewals", [{}])
    return renewals[0]


class Invariants:
    def __init__(self, rig: RenewalRig, readers: Sequence[Reader], patience: float = PATIENCE) -> None:
        self.comparisons = self.characters = 0
        self.access = Access(rig)
        self._rig, self._readers, self._patience = rig, readers, patience

    def look(self) -> Backup:
        state = backups.take(self._rig.api)
        for reader in self._readers:
            for secret in (reader.secret, reader.control):
                self.access.note(held(state, secret))
        return state

    def check_readers(self, must_work: Iterable[Reader] = ()) -> list[Reader]:
        """No reader is worse off than its control, and no original has gone without a revocation.

        Returns the readers that work while their control does not.
        """
        rig, state, needed = self._rig, self.look(), set(must_work)
        pairs = {one: (held(state, one.secret), held(state, one.control)) for one in self._readers}
        originals = {
            one: one.original for one in pairs if one.kind is Kind.SECRET_BASED and not one.is_revoked
        }
        working = self.access.working(
            {*(one for pair in pairs.values() for one in pair), *originals.values()}
        )
        self.comparisons += len(pairs)
        for reader, (own, controls) in pairs.items():
            if own not in working and controls in working:
                rig.report("lockout", f"{reader} is refused, and its control is not")
            elif own not in working and (reader in needed or own not in reader.outdated):
                rig.report("lockout", f"{reader} is refused, though it has been renewed")
            if reader in originals and reader.original not in working:
                rig.report("original", f"{reader} has lost its original token without a revocation")
        return [one for one, (own, controls) in pairs.items() if own in working and controls not in working]

    def renewed(self, reader: Reader, state: Backup) -> str:
        present, renewal = held(state, reader.secret), renewal_of(state, reader)
        if present in reader.outdated:
            return "its credential has not been replaced"
        reason = condition(state.reports.get(reader.secret), "Renewed").get("reason")
        # Without the status, nothing tells a certificate that we have signed from one of its producer's.
        if reason != "Renewed" and (reason != "Renewable" or present.token):
            return f"Renewed has the reason {reason}"
        end = end_of(present)
        is_described = (
            _seconds(renewal.get("expirationTime")) == end
            if end
            else key_of(renewal.get("tokenSecret")) == token_secret_of(present)
        )
        is_planned = _seconds(renewal.get("renewalTime")) > self._rig.now
        return "" if is_described and is_planned else "its status is not that of its credential"

    def reach(self, goal: Goal, readers: Sequence[Reader]) -> None:
        """Waits until each of those has reached the goal or its stop."""
        rig = self._rig

        def faults() -> Iterator[str]:
            state = self.look()
            for one in (one for one in readers if one.name not in rig.stops.taken):
                if left := goal(one, state) if one.name in rig.looked_at else "it has not been read":
                    yield f"{one}: {left}"

        self.eventually("convergence", faults)

    def check_listed(self) -> None:
        """The statuses list all that the operator has made in the workload cluster."""

        def faults() -> Iterator[str]:
            made = [one for kind in _MADE for one in self._rig.workload.api.items(kind)]
            state, listed = self.look(), set()
            for renewal in (renewal_of(state, one) for one in self._readers):
                fields = ("accounts", "otherAccounts", "replacedTokens")
                listed |= {one["name"] for field in fields for one in renewal.get(field, ())}
                listed.add(renewal.get("tokenSecret", {}).get("name"))
            for one in made:
                if (name := one["metadata"]["name"]).startswith("credhealer") and name not in listed:
                    marks = json.dumps(one["metadata"].get("annotations"))
                    owner = next((reader for reader in self._readers if reader.name in marks), None)
                    yield f"no status lists the {one['kind']} {name}" + (f" of {owner}" if owner else "")

        self.eventually("unlisted", faults)

    def check_refused(self, tokens: Sequence[tuple[Reader, Credential]]) -> None:
        self.eventually(
            "not-ended",
            lambda: (
                f"an ended token of {one} still works"
                for one, token in tokens
                if self.access.is_accepted(token)
            ),
        )

    def check_outputs(self) -> None:
        """No log, Event, status, metric or annotation has a credential, and no log an unexpected error."""
        rig, credentials = self._rig, self.access.skew_at_issue
        signatures = {one.token.rpartition(".")[2] for one in credentials}
        # Each token begins alike, so this finds one too that never reached a Secret.
        parts = {one.token[:40] or one.key[80:120] for one in credentials}
        parts |= {pem.split()[4] for pem in {_decode(one.key) for one in credentials if one.key}}
        parts.add(rig.workload.authority.key.decode().split()[4])
        needles = parts | {_encode(part[shift:])[:48] for part in parts for shift in range(3)}
        stored = [
            (f"a {kind}", json.dumps([one | {"data": None} for one in rig.api.items(kind)]))
            for kind in ("Event", "Secret")
        ]
        log = rig.operator.log
        for where, text in [("the log", log), *stored, *rig.outputs]:
            self.characters += len(text)
            if any(one in text for one in needles) or not signatures.isdisjoint(_SIGNATURE.findall(text)):
                rig.report("leak", f"a credential is in {where}")
        if '"CRITICAL"' in log or "Traceback" in log:
            rig.report("crash", "an unexpected error is in the log")

    def eventually(self, invariant: str, faults: Callable[[], Iterator[str]]) -> None:
        """It does not look while the operator is busy, since each look reads the whole fleet."""
        rig = self._rig
        known = set(rig.violations.get(invariant, ()))
        with suppress(TimeoutError):
            wait_for(lambda: rig.is_quiet() and known.issuperset(faults()), timeout=self._patience)
            return
        for fault in faults():
            rig.report(invariant, fault)


def _seconds(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _decode(text: str) -> str:
    return base64.b64decode(text).decode()
