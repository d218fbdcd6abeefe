"""Takes a fleet of labelled Secrets through their first renewal, a rotation, a deletion and a revocation.

Only the operator's clock can be set, and the server refuses a certificate that is signed in its future. So
the story begins in the past, and reaches the real time at the rotation.
"""

import itertools
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from e2e.chaos.killing import LEASE
from e2e.chaos.renewal import backups
from e2e.chaos.renewal.access import token_secret_of
from e2e.chaos.renewal.backups import Backup
from e2e.chaos.renewal.invariants import Goal, Invariants, held, key_of, renewal_of
from e2e.chaos.renewal.readers import LIFE, Kind, Reader, Readers
from e2e.chaos.renewal.rig import RenewalRig
from e2e.chaos.renewal.stops import Stops
from e2e.chaos.rig import FLEET
from e2e.local.hand_made import RENEW
from e2e.local.invariants import condition

# In LIFEs from the real time. The first successors end at 0.2, and the second are due at 0.48.
_OPT_IN, _AFTER_OUTAGE, _AFTER_FIRST_END, _AFTER_SILENCE = -0.8, 0, 0.3, 0.33
# More of each kind than a step has stops. The run fails if they are too few.
_TO_STOP = {
    Kind.TIME_BOUND: 14,
    Kind.SECRET_BASED: 36,
    Kind.ADMINISTRATORS: 52,
    Kind.OVERDUE: 12,
    Kind.EXPIRED: 12,
}
_ROTATED = [one for one in Kind if one is not Kind.OVERDUE]
_REVOCABLE = (Kind.SECRET_BASED, Kind.ADMINISTRATORS)
_WATCHED = "credhealer.io/watched-since"
_REQUEST = {"credhealer.io/revoke-requested-at": "2026-01-01T00:00:00Z"}


class Operator(StrEnum):
    RUNNING = "running"
    DOWN = "down"
    WITHOUT_LEASE = "down and its Lease lost"


class Restore(NamedTuple):
    operator: Operator
    with_report: bool
    before_opt_in: bool

    def __str__(self) -> str:
        what = "Secret and report" if self.with_report else "Secret"
        when = "opt-in" if self.before_opt_in else "rotation"
        return f"{what} restored from before the {when}, with the operator {self.operator}"


class Story:
    def __init__(self, rig: RenewalRig) -> None:
        self._rig, readers = rig, Readers(rig)
        self._figures: dict[str, str] = {}
        rig.set_clock(_OPT_IN * LIFE)
        self._stopped = [readers.add(kind) for kind, count in _TO_STOP.items() for _ in range(count)]
        restores = itertools.starmap(Restore, itertools.product(Operator, (False, True), (False, True)))
        self._restored = {readers.add(kind): one for one in restores for kind in _ROTATED}
        self._all = readers.all
        self._check = Invariants(rig, self._all)
        self._before_opt_in = self._before_rotation = self._check.look()

    def play(self) -> dict[str, str]:
        """Returns the figures. It ends at the first step that breaks an invariant."""
        rig, check = self._rig, self._check
        for step in (
            self._renew,
            self._rotate_after_outage,
            self._restore,
            self._delete_replaced,
            self._revoke,
        ):
            if not rig.violations:
                step()
        rig.kill()
        check.check_outputs()
        return self._figures | {
            "Readers, each with a control": f"{len(self._all)}, in {check.comparisons} comparisons",
            "Credentials seen": str(len(check.access.skew_at_issue)),
            "Output searched": f"{check.characters / 1e6:.1f} MB",
        }

    def _renew(self) -> None:
        self._opt_in(self._all)
        self._kill_at_each_request("first renewal", self._rig.start, self._check.renewed, self._stopped)

    def _rotate_after_outage(self) -> None:
        rig = self._rig
        rig.kill()
        self._before_rotation = self._check.look()
        self._move_on(_AFTER_OUTAGE)
        rig.say(f"the operator has been down for {_AFTER_OUTAGE - _OPT_IN:.0%} of a token's life")
        self._check.check_readers(must_work=self._all)
        stopped = [one for one in self._stopped if one.kind in _ROTATED]
        self._kill_at_each_request("rotation", rig.start, self._check.renewed, stopped)

    def _restore(self) -> None:
        rig = self._rig
        for operator in Operator:
            chosen = {reader: one for reader, one in self._restored.items() if one.operator is operator}
            rig.say(f"restoring {len(chosen)} Secrets and their controls, with the operator {operator}")
            if operator is not Operator.RUNNING:
                rig.kill()
            if operator is Operator.WITHOUT_LEASE:
                rig.api.delete(*LEASE)
            for reader, one in chosen.items():
                reader.history.append(str(one))
                backup = self._before_opt_in if one.before_opt_in else self._before_rotation
                for name in (reader.secret, reader.control):
                    backups.restore(rig.api, backup, name, one.with_report, operator is Operator.RUNNING)
            self._check.check_readers()
            if operator is not Operator.RUNNING:
                rig.start()
            # A backup from before the opt-in has no label, so its owner opts in again.
            unlabelled = [reader for reader, one in chosen.items() if one.before_opt_in]
            self._check.reach(self._check.renewed, [one for one in self._all if one not in unlabelled])
            self._check.check_readers()
            self._opt_in(unlabelled)
            self._settle(self._check.renewed)
        self._figures["Restores"] = str(len(self._restored))

    def _delete_replaced(self) -> None:
        stopped = [one for one in self._stopped if one.kind is Kind.SECRET_BASED]
        replaced = {one: held(self._before_rotation, one.secret) for one in stopped}

        def watched(reader: Reader, state: Backup) -> str:
            key = token_secret_of(replaced[reader]) if reader in replaced else None
            namespace, _, name = (key or "").partition("/")
            stored = self._rig.workload.api.find("Secret", namespace, name) if key else None
            is_left = stored and _WATCHED not in stored["metadata"]["annotations"]
            return "its replaced token is not watched" if is_left else self._check.renewed(reader, state)

        def deleted(reader: Reader, state: Backup) -> str:
            listed = map(key_of, renewal_of(state, reader).get("replacedTokens", ()))
            is_left = reader in replaced and token_secret_of(replaced[reader]) in listed
            return (
                "its replaced token has not been deleted" if is_left else self._check.renewed(reader, state)
            )

        # A replaced token is deleted only after it has been watched for a day, and not used.
        self._kill_at_each_request("watch", lambda: self._move_on(_AFTER_FIRST_END), watched, stopped)
        self._kill_at_each_request("deletion", lambda: self._move_on(_AFTER_SILENCE), deleted, stopped)
        self._check.check_refused(list(replaced.items()))
        healed = self._check.check_readers(must_work=self._all)
        self._figures["Readers that outlast their control"] = str(len(healed))
        for one in self._all:
            if one not in healed and one.kind is not Kind.SECRET_BASED:
                self._rig.report("control", f"{one} has not outlasted its control")

    def _revoke(self) -> None:
        before = self._check.look()
        revoked = [one for one in self._stopped if one.kind in _REVOCABLE]
        ended = [(one, held(before, one.secret)) for one in revoked]
        for one, token in ended:
            one.is_revoked = True
            one.outdated.add(token)

        def ask() -> None:
            for one in revoked:
                self._rig.api.patch("Secret", FLEET, one.secret, {"metadata": {"annotations": _REQUEST}})

        def done(reader: Reader, state: Backup) -> str:
            reason = condition(state.reports.get(reader.secret), "Revoked").get("reason")
            is_left = reader.is_revoked and reason != "Revoked"
            return f"Revoked has the reason {reason}" if is_left else self._check.renewed(reader, state)

        self._kill_at_each_request("revocation", ask, done, revoked)
        self._check.check_refused(ended + [(one, one.original) for one in revoked if one.original.token])

    def _kill_at_each_request(
        self, step: str, begin: Callable[[], None], goal: Goal, readers: Sequence[Reader]
    ) -> None:
        """Stops each of those readers at another request, kills the operator, and lets a new one go on."""
        rig = self._rig
        stops = rig.stops = Stops({one.name: one.kind for one in readers})
        begin()
        self._check.reach(goal, self._all)
        rig.kill()
        rig.stops = Stops({})
        for one in (one for one in readers if one.name in stops.taken):
            one.history.append(f"{step} killed {stops.taken[one.name]}")
        for kind in (kind for kind in Kind if any(one.kind is kind for one in readers)):
            taken = [one for one in stops.taken.values() if one.kind == kind]
            rig.say(f"{step}, {kind}: killed at {len(taken)} places")
            with (rig.folder / "kills.txt").open("a") as file:
                file.writelines(f"{step}, {kind}: {one}\n" for one in taken)
            if not taken or kind in stops.uncovered():
                rig.report("harness", f"the kills do not cover the {step} of a {kind}")
        served = sum(one.is_served for one in stops.taken.values())
        self._figures[f"Kills in the {step}"] = (
            f"{len(stops.taken) - served} before a request, {served} after"
        )
        self._check.check_readers()
        rig.start()
        self._settle(goal)

    def _move_on(self, moment: float) -> None:
        """Sets the clock. Each credential that is then past half of its life has to be replaced."""
        state = self._check.look()
        self._rig.set_clock(moment * LIFE)
        for one in self._all:
            one.outdated.update(filter(self._check.access.is_past_half, [held(state, one.secret)]))

    def _settle(self, goal: Goal) -> None:
        self._check.reach(goal, self._all)
        self._check.check_listed()
        self._check.check_readers(must_work=self._all)

    def _opt_in(self, readers: Sequence[Reader]) -> None:
        for one in readers:
            self._rig.api.patch("Secret", FLEET, one.secret, {"metadata": {"labels": RENEW}})
