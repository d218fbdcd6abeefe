"""The faults. Each takes the rig, its own random numbers and a duration, and has ended when it returns.

A fault that credhealer must get out of by itself, such as a frozen watcher or a dropped watch, is not undone.
"""

import random
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import psutil

from e2e.chaos.fleet import APPLIED, MARKER, MIRRORED, MOVING
from e2e.chaos.invariants import ALLOWANCE
from e2e.chaos.proxy import Request, anything, watches
from e2e.chaos.rig import STALE_AFTER, SYSTEM, TENANT, WEBHOOK, BaseRig, Part, Rig, state_of
from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.eks import eks_token
from e2e.local.manifests import Manifest
from e2e.local.pki import Authority
from e2e.local.wait import wait_for

# Faults that share a lane take turns; all others overlap. A fault takes its lanes in this order.
LANES = ("supervisor", "watcher", "agent-link", "volume", "server", "operator-link", "leader", "standby")
OPERATOR_LANES = LANES[4:]

Inject = Callable[[Rig, random.Random, float], None]


class Fault(NamedTuple):
    inject: Inject
    lanes: tuple[str, ...]
    waits_for_operator: bool = False  # it holds the operator's lanes only to keep other faults off them


_choosing = threading.Lock()
_chosen: set[Part] = set()


@contextmanager
def _replica(rig: BaseRig, leader: bool) -> Iterator[Part]:
    """The replica in that role or, during an election, whichever is free."""
    with _choosing:
        free = [replica for replica in rig.replicas if replica not in _chosen]
        chosen = next((replica for replica in free if replica.leads() == leader), free[0])
        _chosen.add(chosen)
    try:
        yield chosen
    finally:
        _chosen.remove(chosen)


def kill_replica(leader: bool, rig: BaseRig, _: random.Random, seconds: float) -> None:
    with _replica(rig, leader) as replica:
        replica.service.close()
        time.sleep(seconds / 2)
        replica.start()


def freeze_replica(leader: bool, rig: BaseRig, _: random.Random, seconds: float) -> None:
    with _replica(rig, leader) as replica:
        replica.service.freeze()
        time.sleep(seconds)
        replica.service.thaw()


def signal_watcher(number: int, rig: Rig, _: random.Random, seconds: float) -> None:
    with suppress(psutil.Error):
        wait_for(rig.watcher, "a watcher").send_signal(number)
    time.sleep(seconds / 2)


def freeze_supervisor(rig: Rig, _: random.Random, seconds: float) -> None:
    wait_for(rig.watcher, "a watcher")
    rig.agent.service.signal(signal.SIGSTOP)
    time.sleep(seconds)
    rig.agent.service.signal(signal.SIGCONT)


def kill_supervisor(rig: Rig, _: random.Random, seconds: float) -> None:
    orphaned, orphan = rig.agent.service, rig.watcher()
    orphaned.kill()
    time.sleep(seconds / 2)
    rig.agent.start()

    def has_ended() -> bool:
        with suppress(ProcessLookupError):
            orphaned.thaw()  # a watcher that another fault froze wakes up beside its successor
        return orphan is None or state_of(orphan.pid) == psutil.STATUS_DEAD

    wait_for(has_ended, "the orphaned watcher to end by itself")
    orphaned.close()


@contextmanager
def _until_links_are_out(rig: Rig, seconds: float) -> Iterator[None]:
    """An outage that only the operator can make harmless. If it does not, the consumer is locked out."""

    def linked() -> set[str]:
        with rig.fleet.lock:
            return {provider.name for provider in rig.fleet.providers() if provider.link()}

    def is_at_work() -> bool:
        leases = rig.api.items("Lease", SYSTEM, labelSelector="credhealer.io/agent")
        return bool(leases and rig.agent.glance("/readyz") and linked())

    with suppress(TimeoutError):  # other faults may keep the agent from ever being at work
        wait_for(is_at_work, timeout=20)
    yield
    time.sleep(seconds)
    with suppress(TimeoutError):
        wait_for(lambda: not linked(), timeout=60)  # long enough for a lockout to pass its window
    if (left := linked()) and left <= set(APPLIED):  # they have no consumer that would show it
        rig.report("lockout", f"the operator took every link out but those of {sorted(left)}")


def kill_agent(rig: Rig, _: random.Random, seconds: float) -> None:
    with _until_links_are_out(rig, seconds):
        rig.agent.service.close()
    rig.agent.start()


def freeze_agent(rig: Rig, _: random.Random, seconds: float) -> None:
    with _until_links_are_out(rig, seconds):
        rig.agent.service.freeze()
    rig.agent.service.thaw()


def freeze_agent_and_operator(rig: Rig, _: random.Random, _seconds: float) -> None:
    """Only the kubelet still runs, and its probe must have the agent restarted before a lockout lasts."""
    wait_for(lambda: rig.agent.glance("/readyz") and token_files(rig.token_dir), "the agent to have files")
    for part in rig.parts:
        part.service.freeze()
    try:
        wait_for(rig.probe.calls_for_a_restart, timeout=2 * STALE_AFTER + ALLOWANCE)
    except TimeoutError:
        rig.report("lockout", "the liveness probe left a frozen agent's files in place")
    rig.agent.service.close()
    rig.agent.start()
    _await_healing(rig, "with the operator frozen")
    for replica in rig.replicas:
        replica.service.thaw()


def _await_healing(rig: Rig, when: str) -> None:
    rig.fleet.rotate(MOVING)
    token = rig.fleet.members[MOVING].provider.token
    try:
        wait_for(lambda: rig.agent.glance("/readyz") and token in token_files(rig.token_dir).values())
    except TimeoutError:
        rig.report("healing", f"{when}, a new token did not reach its file")


def bad_tokens(rig: Rig, chance: random.Random, seconds: float) -> None:
    bad = [eks_token(-60, MARKER), "${TOKEN}", eks_token(marker=MARKER)[: -chance.randint(1, 60)]]
    with ExitStack() as fault:
        for name, token in zip(("steady-a", "steady-b", MOVING), chance.sample(bad, 3), strict=True):
            fault.enter_context(rig.fleet.spoiled(name, token))
        time.sleep(seconds)


def oversized_tenant(rig: Rig, _: random.Random, _seconds: float) -> None:
    """Its Secrets come first by the watch, and then by the list of a new watcher."""
    labels = {manifests.CLUSTER_LABEL: "tenant", "credhealer.io/watch": "true"}
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "<" * 10**6, "uid": "1"}
    long_token = manifests.kubeconfig(rig.plane.server, rig.plane.ca, "t" * 255_000)
    rig.api.create(manifests.secret(TENANT, "long-owner", {}, labels=labels, ownerReferences=[owner]))
    for number, value in enumerate([long_token] * 8 + [bytes(10**6)] * 4):
        rig.api.create(manifests.secret(TENANT, f"large-{number}", {"value": value}, labels=labels))
    _await_healing(rig, "beside a tenant's oversized Secrets")
    watcher = wait_for(rig.watcher, "a watcher")
    watcher.kill()
    wait_for(lambda: rig.watcher() != watcher, "another watcher")
    _await_healing(rig, "after a list of a tenant's oversized Secrets")
    rig.api.request("DELETE", path_of("Secret", TENANT))


def read_only_folder(rig: Rig, _: random.Random, seconds: float) -> None:
    with ExitStack() as fault, _until_links_are_out(rig, seconds):
        rig.volume_is_read_only = True
        fault.callback(setattr, rig, "volume_is_read_only", False)
        fault.enter_context(rig.volume.read_only())


def full_folder(rig: Rig, _: random.Random, seconds: float) -> None:
    with rig.volume.full():
        time.sleep(seconds)


def deleted_folder(rig: Rig, chance: random.Random, seconds: float) -> None:
    for _ in range(chance.randint(1, 3)):
        shutil.rmtree(rig.token_dir, ignore_errors=True)
        time.sleep(seconds / 6)


def dropped_watch(agent: bool, rig: BaseRig, _: random.Random, seconds: float) -> None:
    for part in rig.side(agent):
        part.proxy.swallow(watches)
    time.sleep(seconds / 2)


def partition(agent: bool, rig: BaseRig, chance: random.Random, seconds: float) -> None:
    match = chance.choice((anything, watches))
    with ExitStack() as fault:
        for part in rig.side(agent):
            fault.enter_context(part.proxy.partitioned(match))
        time.sleep(seconds * (2 if agent else 1))


def burst(status: int, agent: bool, rig: BaseRig, chance: random.Random, seconds: float) -> None:
    share, retry_after = chance.choice((0.5, 1, 1)), chance.choice((1, 2)) if status == 429 else None

    def match(request: Request) -> bool:
        return (status != 409 or request.method != "GET") and chance.random() < share

    with ExitStack() as fault:
        for part in rig.side(agent):
            fault.enter_context(part.proxy.refusing(status, match, retry_after))
            if status != 409:
                part.proxy.cut(watches)
        time.sleep(seconds)


def skewed_clock(agent: bool, rig: BaseRig, chance: random.Random, seconds: float) -> None:
    parts = rig.side(agent)
    for part in parts:
        part.clock.skew(chance.choice((-1, 1)) * chance.choice((90, 1200, 86400)))
    time.sleep(seconds)
    for part in parts:
        part.clock.skew(0)


def restart_server(rig: Rig, _: random.Random, seconds: float) -> None:
    with rig.fleet.lock:
        rig.plane.stop()
        time.sleep(seconds / 4)
        rig.plane.start()


def compaction(rig: Rig, _: random.Random, seconds: float) -> None:
    with ExitStack() as gap:
        for part in rig.parts:
            gap.enter_context(part.proxy.refusing(503, watches))
            part.proxy.cut(watches)
        rig.fleet.replace_passing()
        rig.fleet.rotate(MIRRORED)
        time.sleep(seconds / 3)
        for part in rig.parts:
            part.proxy.compact()


def rotate_accounts(rig: Rig, _: random.Random, _seconds: float) -> None:
    for part in rig.parts:
        part.account.rotate()


def move_secrets(rig: Rig, chance: random.Random, _seconds: float) -> None:
    for name in (MIRRORED, MOVING, chance.choice(("brief-b", "brief-c", "steady-b"))):
        rig.fleet.move(name)


def new_endpoint(rig: Rig, chance: random.Random, _seconds: float) -> None:
    rig.fleet.change_endpoint(chance.choice((MIRRORED, MOVING, "brief-b")))


def remove_crds(crds: Callable[[], list[Manifest]], rig: Rig, _: random.Random, seconds: float) -> None:
    kind, names = "CustomResourceDefinition", [crd["metadata"]["name"] for crd in crds()]
    for name in names:
        rig.api.delete(kind, None, name)
    wait_for(lambda: not any(rig.api.find(kind, None, name) for name in names), "the CRDs to go")
    time.sleep(seconds / 2)
    rig.api.install_crds(crds())
    with rig.fleet.lock:
        rig.fleet.create_clusters()
        rig.fleet.create_flux_reader()


@contextmanager
def _webhook_outage(rig: Rig, seconds: float) -> Iterator[None]:
    """The block takes the webhook out. A write at once shows that it has, and rotation then goes on."""
    with suppress(TimeoutError):  # other faults may keep it from ever being at work
        wait_for(rig.fleet.is_linked_at_admission, timeout=20)
    with rig.fleet.lock:
        yield
        began = time.monotonic()
        # The API server takes a moment to see a new configuration.
        wait_for(lambda: not rig.fleet.is_linked_at_admission(), "a write to miss the webhook", 20)
    time.sleep(max(began + seconds - time.monotonic(), 0))


def kill_webhook(rig: Rig, _: random.Random, seconds: float) -> None:
    with _webhook_outage(rig, seconds / 2):
        for replica in rig.replicas:
            replica.service.close()
    for replica in rig.replicas:
        replica.start()


def freeze_webhook(rig: Rig, _: random.Random, seconds: float) -> None:
    with _webhook_outage(rig, seconds):
        for replica in rig.replicas:
            replica.service.freeze()
    for replica in rig.replicas:
        replica.service.thaw()


def spoil_certificate(rig: Rig, _: random.Random, seconds: float) -> None:
    """The replicas would mend the caBundle before any write met it, so for a while they may not."""

    def mends(request: Request) -> bool:
        return request.method != "GET" and "mutatingwebhookconfigurations" in request.path

    foreign = manifests.encode(Authority().certificate)
    patch = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": foreign}]
    with ExitStack() as fault, _webhook_outage(rig, seconds):
        for replica in rig.replicas:
            fault.enter_context(replica.proxy.refusing(503, mends))
        rig.api.patch(*WEBHOOK, patch, content_type="application/json-patch+json")


def _on_both_sides(name: str, inject: Callable[[bool, Rig, random.Random, float], None]) -> dict[str, Fault]:
    return {
        f"agent-{name}": Fault(partial(inject, True), ("agent-link",)),
        f"operator-{name}": Fault(partial(inject, False), ("operator-link",)),
    }


FAULTS: dict[str, Fault] = {
    "kill-leader": Fault(partial(kill_replica, True), ("leader",)),
    "kill-standby": Fault(partial(kill_replica, False), ("standby",)),
    "freeze-leader": Fault(partial(freeze_replica, True), ("leader",)),
    "freeze-standby": Fault(partial(freeze_replica, False), ("standby",)),
    "kill-watcher": Fault(partial(signal_watcher, signal.SIGKILL), ("watcher",)),
    "freeze-watcher": Fault(partial(signal_watcher, signal.SIGSTOP), ("watcher",)),
    "kill-supervisor": Fault(kill_supervisor, ("supervisor",)),
    "freeze-supervisor": Fault(freeze_supervisor, ("supervisor",)),
    "kill-agent": Fault(kill_agent, ("supervisor", "watcher", *OPERATOR_LANES), True),
    "freeze-agent": Fault(freeze_agent, ("supervisor", "watcher", *OPERATOR_LANES), True),
    "freeze-agent-and-operator": Fault(freeze_agent_and_operator, LANES),
    "bad-tokens": Fault(bad_tokens, ("server",)),
    "oversized-tenant": Fault(oversized_tenant, LANES[:5]),
    "read-only-folder": Fault(read_only_folder, ("volume", *OPERATOR_LANES), True),
    "full-folder": Fault(full_folder, ("volume",)),
    "deleted-folder": Fault(deleted_folder, ("volume",)),
    "restart-server": Fault(restart_server, ("server",)),
    "compaction": Fault(compaction, ("server",)),
    "rotate-accounts": Fault(rotate_accounts, ("server",)),
    "move-secrets": Fault(move_secrets, ("server",)),
    "new-endpoint": Fault(new_endpoint, ("server",)),
    "remove-cluster-crd": Fault(partial(remove_crds, lambda: [manifests.cluster_crd()]), ("server",)),
    "remove-flux-crds": Fault(partial(remove_crds, manifests.flux_crds), ("server",)),
    "remove-own-crd": Fault(partial(remove_crds, manifests.credhealer_crds), ("server",)),
    **_on_both_sides("dropped-watch", dropped_watch),
    **_on_both_sides("partition", partition),
    **_on_both_sides("skewed-clock", skewed_clock),
}
for _status in (401, 403, 409, 429, 503):
    FAULTS |= _on_both_sides(str(_status), partial(burst, _status))

WEBHOOK_FAULTS = {
    "spoil-certificate": Fault(spoil_certificate, ("leader", "standby")),
    "freeze-webhook": Fault(freeze_webhook, ("leader", "standby")),
    "kill-webhook": Fault(kill_webhook, ("leader", "standby")),
}
EVERY_FAULT = FAULTS | WEBHOOK_FAULTS
