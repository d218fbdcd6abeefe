"""A chaos run for issued tokens and grants, with a separate workload cluster and no agent.

One thread rotates each provider's token and judges its Secret, while another injects faults.
"""

import json
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import urllib3

from e2e.chaos import faults
from e2e.chaos.accounts import KIND, OURS, WORKLOAD_FLAGS, AccountsRig, grant
from e2e.chaos.rig import FLEET, OPERATOR_FLAGS, SYSTEM
from e2e.local import manifests
from e2e.local.api import Api, ApiError, path_of
from e2e.local.base import LocalInstall
from e2e.local.invariants import condition
from e2e.local.plane import ControlPlane
from e2e.local.producers import Applier
from e2e.local.provider import MANAGER, Provider
from e2e.local.wait import wait_for

_WORKLOAD_FLAGS = (*WORKLOAD_FLAGS, "--issued-token-drain=3")
_ROTATION_PERIOD = 2
# Seconds for which a Secret may hold a revoked token. A check comes 10 s after the last at the earliest.
_REVOCATION_ALLOWANCE = 25
_TOKEN = re.compile(r"eyJ[\w-]{8,}\.eyJ|k8s-aws-v1\.\w{8}")


def _token_in(kubeconfig: bytes) -> str:
    return str(manifests.user_of(kubeconfig)["token"])


class IssuingRig(AccountsRig):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.counts: Counter[str] = Counter()
        self.longest_refusal = 0.0
        self.lock = threading.RLock()  # held to change a provider, and while a server is down
        self._has_webhook, self._may_be_refused_until = True, 0.0
        self._server_of: dict[str, str] = {}  # of each issued token, where it was first seen
        with ExitStack() as cleanup:
            super().__init__(folder, cleanup, say)
            self.workload = cleanup.enter_context(ControlPlane(folder / "workload"))
            place = (self.workload.server, self.workload.ca)
            self.providers = [
                Provider(self.api, self.api.new_namespace(FLEET), "updating", *place, "aws").create(),
                Provider(self.api, FLEET, "editing", *place, "gcp").create(),
                Applier(self.api, FLEET, "applying", *place).create(),
            ]
            self.install = LocalInstall(self, folder / "tokens", SYSTEM)
            self.api.create(grant(FLEET, "cluster-admin"))
            self.start_replicas([*OPERATOR_FLAGS, *_WORKLOAD_FLAGS, "--issue-tokens", "--grants"])
            self.cleanup = cleanup.pop_all()

    @property
    def has_webhook(self) -> bool:
        return self._has_webhook

    def rotate_and_judge(self, is_rotating: bool) -> None:
        with self.lock:
            for provider in self.providers:
                if is_rotating:
                    provider.rotate()
                    self.counts["rotations"] += 1
                    self.counts["swapped in the write"] += _token_in(provider.written) != provider.token
                self._judge(provider)

    def _judge(self, provider: Provider) -> None:
        secret = provider.secret()
        value = manifests.secret_value(secret)
        token = _token_in(value)
        if value != provider.written.replace(_token_in(provider.written).encode(), token.encode()):
            self.report("lost-write", f"{provider.name} differs from its last write by more than the token")
        if token != provider.token and not token.startswith("eyJ"):
            self.report("lost-write", f"{provider.name} has an older token of its provider's")
        if token != provider.token and self._server_of.setdefault(token, provider.server) != provider.server:
            self.report("wrong-server", f"{provider.name} has a token that was issued for another server")
        owners = [one["manager"] for one in secret["metadata"]["managedFields"]]
        if isinstance(provider, Applier) and (provider.conflicts or owners != [MANAGER]):
            self.report("ownership", f"{provider.name} is owned by {owners}, or its apply met a conflict")
        try:
            Api.from_kubeconfig(value).request("GET", path_of("Secret", "kube-system"))
            self.counts["requests served"] += 1
        except ApiError as error:
            left = self._may_be_refused_until - time.monotonic()
            self.longest_refusal = max(self.longest_refusal, _REVOCATION_ALLOWANCE - left)
            if left < 0:
                self.report("lockout", f"the token in the Secret of {provider.name} gets {error.status}")
        except urllib3.exceptions.HTTPError:
            pass  # the workload cluster is down, for the provider's token too

    def converge(self) -> None:
        """Waits until each Secret that can have an issued token has one that works, and says so."""

        def has_converged(provider: Provider) -> bool:
            reason = condition(provider.health(), "Issued").get("reason")
            if isinstance(provider, Applier) and not self.has_webhook:
                return reason == "ManagedByApply"
            with self.lock, suppress(ApiError):
                Api.from_kubeconfig(value := provider.value()).request(
                    "GET", path_of("Secret", "kube-system")
                )
                return reason == "TokenIssued" and _token_in(value) != provider.token
            return False

        for provider in self.providers:
            try:
                wait_for(partial(has_converged, provider))
            except TimeoutError:
                self.report("convergence", f"{provider.name}: {condition(provider.health(), 'Issued')}")
            try:
                wait_for(partial(self._has_working_grant, provider))
            except TimeoutError:
                self.report("convergence", f"{provider.name}: {condition(provider.health(), 'Granted')}")

    def _has_working_grant(self, provider: Provider) -> bool:
        with self.lock, suppress(ApiError):
            secret = self.api.get("Secret", FLEET, f"{provider.name}-tool")
            Api.from_kubeconfig(manifests.secret_value(secret)).request(
                "GET", path_of("Secret", "kube-system")
            )
            return condition(provider.health(), "Granted").get("reason") == "Granted"
        return False

    def revoke(self, chance: random.Random) -> None:
        self.converge()
        kind, namespace = chance.choice((("ServiceAccount", "kube-system"), ("ClusterRoleBinding", None)))
        with self.lock:
            self._may_be_refused_until = time.monotonic() + _REVOCATION_ALLOWANCE
            before = {_token_in(provider.value()) for provider in self.providers} & self._server_of.keys()
            self.workload.api.request("DELETE", path_of(kind, namespace), **OURS)

        def issued_accounts() -> int:
            return sum(
                "-issued-" in one["metadata"]["name"]
                for one in self.workload.api.items(kind, namespace, **OURS)
            )

        with suppress(TimeoutError):  # the judge reports a dead token that stays
            wait_for(
                lambda: issued_accounts() >= max(len(before), 2),
                timeout=40,
            )

    def revert(self) -> None:
        """Reverts while the workload cluster is down, which must fail, and again once it is back."""
        with self.lock:
            for provider in self.providers:
                provider.rotate()
            self.revert_and_judge(*_WORKLOAD_FLAGS, is_workload_down=True)
        self._has_webhook = False
        if code := self.revert_and_judge(*_WORKLOAD_FLAGS):
            self.report("revert", f"it exited with {code}")

    def search_outputs(self) -> None:
        outputs = {replica.name: replica.log_file.read_text() for replica in self.replicas}
        outputs |= {kind: json.dumps(self.api.items(kind)) for kind in ("CredentialHealth", "Event")}
        for where, text in outputs.items():
            if _TOKEN.search(text):
                self.report("leak", f"a token is in {where}")
            if "Traceback" in text:
                self.report("crash", f"an unexpected error is in {where}")


def _restart_workload(rig: IssuingRig, _: random.Random, seconds: float) -> None:
    with rig.lock:
        rig.workload.stop()
    time.sleep(seconds)
    with rig.lock:
        rig.workload.start()


def _change_server(rig: IssuingRig, _: random.Random, _seconds: float) -> None:
    with rig.lock:
        for provider in rig.providers:
            is_named = "localhost" in provider.server
            provider.server = rig.workload.server if is_named else f"https://localhost:{rig.workload.port}"
            provider.rotate()


def _opt_out_and_in(rig: IssuingRig, chance: random.Random, seconds: float) -> None:
    name = chance.choice(rig.providers).name
    for policy in ("never", None):
        rig.api.patch("Cluster", FLEET, name, {"metadata": {"annotations": {"credhealer.io/link": policy}}})
        time.sleep(seconds if policy else 0)


def _narrow_and_remake_grant(rig: IssuingRig, _: random.Random, seconds: float) -> None:
    rig.api.patch(KIND, None, "tool", {"spec": {"access": {"clusterRole": "view"}}})
    time.sleep(seconds / 2)
    rig.api.delete(KIND, None, "tool")
    rig.api.create(grant(FLEET, "cluster-admin"))


def _lose_reports(rig: IssuingRig, chance: random.Random, seconds: float) -> None:
    """Deletes every report, and the leader with them, which would otherwise write them again."""
    rig.api.request("DELETE", path_of("CredentialHealth", FLEET))
    faults.kill_replica(True, rig, chance, seconds)


FAULTS: dict[str, Callable[[IssuingRig, random.Random, float], None]] = {
    "revoke": lambda rig, chance, _: rig.revoke(chance),
    "restart-workload": _restart_workload,
    "change-server": _change_server,
    "opt-out-and-in": _opt_out_and_in,
    "narrow-and-remake-grant": _narrow_and_remake_grant,
    "lose-reports": _lose_reports,
    "kill-leader": partial(faults.kill_replica, True),
    "freeze-leader": partial(faults.freeze_replica, True),
    "partition": partial(faults.partition, False),
    "skewed-clock": partial(faults.skewed_clock, False),
    "conflicts": partial(faults.burst, 409, False),
}


def play(rig: IssuingRig, seed: int) -> None:
    """Injects each fault once with the webhook, reverts, and injects each again without it."""
    chance, done = random.Random(seed), threading.Event()

    def watch() -> None:
        turn = 0
        while not done.wait(_ROTATION_PERIOD / 4):
            try:
                rig.rotate_and_judge(is_rotating=(turn := turn + 1) % 4 == 0)
            except Exception as error:
                rig.report("failed-write", repr(error))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    for has_webhook in (True, False):
        for replica in () if has_webhook else rig.replicas:
            replica.start()
        rig.converge()
        for kind in chance.sample(list(FAULTS), len(FAULTS)):
            rig.say(f"{kind}, {'with' if has_webhook else 'without'} the webhook")
            FAULTS[kind](rig, chance, chance.uniform(2, 8))
            rig.counts["faults"] += 1
        rig.converge()
        rig.search_outputs()
        rig.revert()
    done.set()
    watcher.join()
    if not rig.counts["swapped in the write"]:
        rig.report("convergence", "the webhook swapped no token")
