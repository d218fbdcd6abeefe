"""One run of `credhealer revert`: what it covers, and the helpers that remedies use to undo their work."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from credhealer.core.api.pods import has_ended, selects
from credhealer.core.facts import SecretFacts, Subject
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, KubeError, NotFound
from credhealer.kube.resources import PODS, Manifest, Resource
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


class Reverter:
    """What a remedy does in `credhealer revert`. That runs without an operator, so these are class methods.

    Each of the first three is called on all remedies before the next is. Each respects `reversal.dry_run`.
    """

    @classmethod
    async def revert_blockers(cls, reversal: "Reversal") -> list[Blocker]:
        """Returns whatever works now, and would be locked out by a revert. It only reads."""
        return []

    @classmethod
    async def withdraw(cls, reversal: "Reversal") -> None:
        """Takes back credentials, while the other remedies still pass on those that replace them."""

    @classmethod
    async def revert(cls, reversal: "Reversal") -> None:
        """Undoes the rest of the remedy's work."""

    @classmethod
    async def ask_provider(cls, reversal: "Reversal", subject: Subject) -> None:
        """Makes that Secret's provider write a new token, if this remedy can. Raises KubeError."""

    @classmethod
    async def follow_secret(cls, reversal: "Reversal", secret: SecretFacts, kubeconfig: Kubeconfig) -> None:
        """Passes on a token that a provider has written during the revert. Raises KubeError."""


@dataclass
class Reversal:
    """`credhealer revert --help` describes the fields that are flags."""

    api: Api
    say: Callable[[str], None]
    remedies: Sequence[type[Reverter]]
    namespaces: tuple[str, ...]
    consumers: tuple[str, ...]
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
    # The keys of credentials that keep something of ours outside this cluster. Their reports are its record.
    unfinished: set[str] = field(default_factory=set)
    kept_reports: set[str] = field(default_factory=set)  # of others, which are the only record of something
    is_worth_repeating: bool = False  # nothing is known to remain, but some place could not be searched

    @property
    def stamp(self) -> str | None:
        """The mark of the install that is being undone, or None for every install."""
        return f"{self.own_namespace}/{self.install_name}" if self.install_name else None

    def covers(self, key: str) -> bool:
        """Returns whether that credential is in a namespace that is being reverted."""
        return not self.namespaces or key.partition("/")[0] in self.namespaces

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
