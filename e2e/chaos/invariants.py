"""What must hold all through a run. Each check is called again and again, and reports to the rig."""

import base64
import errno
import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import urllib3

from e2e.chaos.fleet import MARKER
from e2e.chaos.rig import AGENT_TIMEOUT, STALE_AFTER, SYSTEM, Rig
from e2e.chaos.tokens import open_unseen
from e2e.local.api import ApiError, path_of
from e2e.local.consumers import Report
from e2e.local.eks import eks_token
from e2e.local.invariants import check_status

TICK = 0.1
# Added to each documented window, for a busy machine. A safeguard that is broken overruns any allowance.
ALLOWANCE = 8
_RECENT = 2  # a control that was served this recently is succeeding: it needs one try to reconnect


class Stopwatches:
    """Times unbroken spells. A stall of this process counts for little, since the product's shares it."""

    def __init__(self) -> None:
        self.spells: dict[str, float] = {}
        self.longest = 0.0
        self._last = time.monotonic()

    def tick(self, running: set[str]) -> None:
        step, self._last = min(time.monotonic() - self._last, 2 * TICK), time.monotonic()
        self.spells = {key: self.spells.get(key, -step) + step for key in running}
        self.longest = max(self.longest, *self.spells.values(), 0)

    def over(self, window: float) -> list[str]:
        return [key for key, seconds in self.spells.items() if seconds > window + ALLOWANCE]


class Tail:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def lines(self) -> list[str]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole)
        return whole.decode(errors="replace").splitlines()


class Files:
    """Each file holds one whole token, came by rename, serves one Secret and server, and is not stale."""

    def __init__(self, rig: Rig) -> None:
        self.stale = Stopwatches()
        self.reads = 0
        self._rig = rig
        self._last: dict[str, tuple[int, str]] = {}
        self._origins: dict[str, set[str]] = {}

    def check(self) -> None:
        rig, found = self._rig, dict(self._read())
        with_origin = {}
        for name, (inode, token) in found.items():
            self.reads += 1
            before = self._last.get(name)
            if before and before[0] == inode and before[1] != token:
                rig.report("partial-file", f"{name} was written in place")
            if token in rig.fleet.bad:
                rig.report("bad-token", f"{name} holds a token that is dead or malformed")
            elif token in rig.fleet.issued:
                with_origin[name] = token
                self._origins.setdefault(name, set()).add(token)
            elif rig.fleet.lock.acquire(blocking=False):  # else a new cluster's first token may be unlisted
                if token not in rig.fleet.issued:
                    rig.report("partial-file", f"{name} holds {len(token)} characters that are no token")
                rig.fleet.lock.release()
            if before and before[1] != token:
                self._check_origin(name)
        self._last = found
        stale = {token for token in with_origin.values() if token not in rig.fleet.live}
        self.stale.tick(set() if rig.agent_is_helpless() else stale)
        for token in self.stale.over(STALE_AFTER):
            rig.report(
                "stale-file", f"the file of {rig.fleet.issued[token][0]} kept a token that was replaced"
            )

    def _check_origin(self, name: str) -> None:
        origins = {self._rig.fleet.issued[token] for token in self._origins.get(name, ())}
        places = {(cluster, server) for cluster, _, server in origins}
        if len(places) > 1 or len({number for _, number, _ in origins} - {-1}) > 1:
            self._rig.report("wrong-file", f"{name} has held tokens of {sorted(origins)}")

    def _read(self) -> Iterator[tuple[str, tuple[int, str]]]:
        with suppress(FileNotFoundError):
            for name in os.listdir(self._rig.token_dir):
                if name.startswith("credhealer-"):
                    try:
                        with open_unseen(self._rig.token_dir / name) as file:
                            yield name, (os.fstat(file.fileno()).st_ino, file.read())
                    except OSError as error:
                        if error.errno not in (errno.ENOENT, errno.EROFS):
                            raise
                        if error.errno == errno.EROFS and name in self._last:  # then it cannot have changed
                            yield name, self._last[name]


class Liveness:
    """The liveness probe does not go on failing while the agent is able to look after its files."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._failures = 0

    def check(self) -> None:
        rig = self._rig
        is_wrong = not (rig.agent_is_helpless() or rig.probe.passes() or rig.agent_is_helpless())
        self._failures = self._failures + 1 if is_wrong else 0
        if self._failures > rig.probe.failure_threshold:
            rig.report("liveness", "the probe would restart an agent that is not frozen")


class Consumers:
    """A consumer that reconnects does not fail, where its control succeeds, for longer than the window."""

    def __init__(self, rig: Rig, operator_is_able: Callable[[], bool]) -> None:
        self.up_to_agent, self.up_to_operator, self.overall = Stopwatches(), Stopwatches(), Stopwatches()
        self.latest: dict[str, Report] = {}
        self.counts: Counter[str] = Counter()
        self._rig, self._operator_is_able = rig, operator_is_able
        self._tail = Tail(rig.folder / "consumer.log")
        self._served: dict[str, float] = {}
        self.on_link_at: dict[str, float] = {}  # when each last made a request with a token file

    def check(self) -> None:
        rig = self._rig
        if rig.consumer is None:
            return
        for line in self._tail.lines():
            if line.startswith('{"time"'):
                report = json.loads(line)
                self.latest[report["source"]] = report
                if report["linked"]:
                    self.on_link_at[report["source"]] = report["time"]
                self.counts["linked"] += report["linked"] and report["status"] == 200
                self.counts["requests"] += report["source"] in rig.pairs
                if report["status"] == 200:
                    self._served[report["source"]] = report["time"]
        failing = {
            source
            for source, control in rig.pairs.items()
            if source in self.latest
            and self.latest[source]["status"] != 200
            and self._served.get(control, 0) > self.latest[source]["time"] - _RECENT
        }
        helpless = rig.agent_is_helpless()
        self.overall.tick(failing)
        self.up_to_agent.tick(set() if helpless else failing)
        self.up_to_operator.tick(failing if helpless and self._operator_is_able() else set())
        for source in self.up_to_agent.over(STALE_AFTER):
            rig.report("lockout", f"{source} failed, and the agent did not withdraw its file")
        for source in self.up_to_operator.over(AGENT_TIMEOUT):
            rig.report("lockout", f"{source} failed, and the operator did not take its link out")
        if not rig.consumer.alive:
            raise ChildProcessError("the consumer exited")


class Outputs:
    """No log, metric, status, Event or Lease holds a credential, and no log an unexpected error."""

    def __init__(self, rig: Rig) -> None:
        self.characters = 0
        self._rig = rig
        self._tails = {part.log_file.name: Tail(part.log_file) for part in rig.parts}
        # What all marked tokens share: as it is, decoded, and encoded again in a Secret at any offset.
        encoded = re.search(r"(.{8})\1{7}", eks_token(marker=MARKER))
        assert encoded
        twice = (base64.b64encode(encoded[0][shift:].encode()).decode()[:48] for shift in range(3))
        self._needles = [MARKER, encoded[0], *twice]

    def check(self) -> None:
        rig = self._rig
        accounts = [token[-40:] for part in rig.parts for token in part.account.issued]
        for where, text in self._outputs():
            self.characters += len(text)
            if any(needle in text for needle in (*self._needles, *accounts)):
                rig.report("leak", f"a credential is in {where}")
            if where in self._tails and ('"CRITICAL"' in text or "Traceback" in text):
                rig.report("crash", f"an unexpected error is in {where}")

    def _outputs(self) -> Iterator[tuple[str, str]]:
        rig = self._rig
        for name, tail in self._tails.items():
            yield name, "\n".join(tail.lines())
        for part in rig.parts:
            yield f"the metrics of {part.name}", part.glance("/metrics") or ""
        for kind in ("CredentialHealth", "Event", "Lease", "Secret"):
            with suppress(ApiError, urllib3.exceptions.HTTPError):  # a fault may have taken it away
                items = rig.api.request("GET", path_of(kind, SYSTEM if kind == "Lease" else None))["items"]
                yield f"a {kind}", json.dumps([item | {"data": None} for item in items])
                for health in items if kind == "CredentialHealth" else ():
                    try:
                        check_status(health)
                    except AssertionError as broken:
                        rig.report("status", str(broken).partition("\n")[0])
