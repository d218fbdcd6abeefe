"""No false alarm on what the real provider writes."""

from collections.abc import Iterator, Sequence

from e2e.local.invariants import condition
from e2e.local.manifests import Manifest
from e2e.local.wait import wait_for
from e2e.released import OLDEST
from e2e.stack.claims import Claim, claim
from e2e.stack.fleet import EksCluster
from e2e.stack.install import name_of
from e2e.stack.scenarios import Scenario
from e2e.stack.scenarios.expiries import Expiries
from e2e.stack.stack import Stack


class HealthyFleet(Scenario):
    title = "A healthy fleet"

    def __init__(self, expiries: Expiries, unserved: Sequence[EksCluster]) -> None:
        """`unserved` get their install only later."""
        self._expiries, self._unserved = expiries, unserved

    def prepare(self, stack: Stack) -> None:
        """Looks now, before the other scenarios break anything. It must be prepared last."""
        expected = {cluster.secret_name for cluster in stack.clusters if cluster not in self._unserved}
        wait_for(lambda: expected <= set(map(_name, _rows(stack))), "a report on every cluster")
        exits = [
            each.command("check", "-A").returncode
            for each in (self._expiries.install, self._expiries.oldest_install)
        ]
        rows, baseline = _rows(stack), self._expiries.under_oldest.namespace
        ours = [row for row in rows if row["metadata"]["namespace"] != baseline]
        controls = [row for row in rows if row not in ours]
        strays = [[name for name in map(_name, each) if name not in expected] for each in (ours, controls)]
        against = name_of(OLDEST)
        self._claims = [
            claim("No row is invented", lambda names: not names, strays[0], strays[1], against),
            claim(
                f"None of {len(ours)} rows has an Error",
                lambda found: not found,
                _errors(ours),
                _errors(controls),
                against,
            ),
            claim("`credhealer check -A` exits 0", lambda status: status == 0, exits[0], exits[1], against),
        ]

    def play(self, stack: Stack) -> Iterator[Claim]:
        yield from self._claims


def _rows(stack: Stack) -> list[Manifest]:
    return [row for row in stack.site.api.items("CredentialHealth") if "status" in row]


def _name(row: Manifest) -> str:
    return str(row["metadata"]["name"])


def _errors(rows: list[Manifest]) -> list[str]:
    return [
        f"{_name(row)}: {condition(row, 'Ready')['reason']}"
        for row in rows
        if condition(row, "Ready")["status"] != "True"
        or any(finding["severity"] == "Error" for finding in row["status"].get("findings", ()))
    ]
