"""One run of `credhealer revert`: what it covers, and the helpers that remedies use to undo their work."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from credhealer.core.api.metadata import key_of
from credhealer.core.consumers.deployments import Consumer, has_ended, selects
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, Forbidden, KubeError, NotFound
from credhealer.kube.resources import CREDENTIAL_HEALTHS, PODS, Manifest, Resource
from credhealer.probe.guard import Network

# Each conflict means that somebody else's write came between our read and ours.
_ATTEMPTS = 10
# A pod's default grace period, and time for the kubelet to report.
_STOP_TIMEOUT = 90.0

Item = TypeVar("Item")


class Blocker(NamedTuple):
    """Something that works now, and that a revert would lock out."""

    problem: str
    remedies: tuple[str, ...]

    def __str__(self) -> str:
        return "\n  ".join((self.problem, *self.remedies))


async def in_parallel(
    items: Iterable[Item], act: Callable[[Item], Awaitable[None]], workers: int = 8
) -> None:
    pending = iter(items)

    async def work() -> None:
        for item in pending:
            await act(item)

    await asyncio.gather(*(work() for _ in range(workers)))


async def pods_end_in_time(find_pods: Callable[[], Awaitable[list[Manifest]]]) -> bool:
    """Waits until no pod is found, and returns False if that takes longer than pods take to stop."""
    deadline = time.monotonic() + _STOP_TIMEOUT
    while await find_pods():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.5)
    return True


@dataclass
class Reversal:
    """`credhealer revert --help` describes the fields that are flags."""

    api: Api
    say: Callable[[str], None]
    namespaces: tuple[str, ...]
    consumers: tuple[Consumer, ...]
    token_dir: str | None
    own_namespace: str
    install_name: str | None
    observe: bool
    keep_wiring: bool
    keep_webhook: bool
    dry_run: bool
    still_healed: tuple[str, ...]
    discover: bool
    kueue_namespace: str
    probe_allow: Sequence[Network]
    issued_token_drain: float
    failures: int = 0
    of_other_installs: set[str] = field(default_factory=set)  # the keys of credentials to leave alone
    unfinished: set[str] = field(default_factory=set)  # the keys whose workload cluster keeps an account
    _has_said_forbidden: bool = False

    @property
    def stamp(self) -> str | None:
        """The mark of the install that is being undone, or None for every install."""
        return f"{self.own_namespace}/{self.install_name}" if self.install_name else None

    def is_abandoned(self, key: str) -> bool:
        """Returns whether no operator will look after that credential once the revert is over."""
        return key not in self.of_other_installs and key.partition("/")[0] not in self.still_healed

    async def objects(
        self, resource: Resource, labels: str = "", fields: str = ""
    ) -> AsyncIterator[Manifest]:
        """Yields the matching objects in the namespaces that are being reverted."""
        for namespace in self.namespaces or (None,):
            async for item in self.api.list(resource, namespace, labels, fields):
                yield item

    async def statuses(self) -> AsyncIterator[tuple[str, Manifest]]:
        """Yields each CredentialHealth's key and status. These are the record of our ServiceAccounts."""
        try:
            async for health in self.objects(CREDENTIAL_HEALTHS):
                yield key_of(health), health.get("status", {})
        except Forbidden:
            if not self._has_said_forbidden:
                self.say("There is no right to list CredentialHealths, so no ServiceAccount is deleted.")
            self._has_said_forbidden = True

    async def running_pods(self, workload: Manifest) -> list[Manifest]:
        pods = self.api.list(PODS, workload["metadata"]["namespace"])
        return [pod async for pod in pods if selects(workload, pod) and not has_ended(pod)]

    async def change(self, resource: Resource, key: str, edit: Callable[[Manifest], Awaitable[None]]) -> None:
        """Reads and edits until no other write comes between. One failure does not stop the rest."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                if manifest := await self.api.get(resource, *key.split("/", 1)):
                    await edit(manifest)
                return
            except NotFound:
                return
            except KubeError as error:
                if not (isinstance(error, Conflict) and attempts_left):
                    self.failures += 1
                    self.say(f"{key} was not reverted. {error}")
                    return

    def tell(self, verb: str, done: str, what: str) -> None:
        """Prints what was done, or in a dry run what would be."""
        self.say(f"would {verb} {what}" if self.dry_run else f"{done} {what}")
