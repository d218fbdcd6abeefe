"""What the remedies that call workload clusters share: the provider's login, back-off, and job lanes."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from credhealer.controller.jobs import Jobs
from credhealer.controller.record import LeaderState
from credhealer.controller.snapshot import Snapshot
from credhealer.controller.store import Store
from credhealer.core.facts import Subject
from credhealer.core.producers import secrets_producer
from credhealer.kube.throttle import Throttle
from credhealer.workload.client import WorkloadError
from credhealer.workload.login import Login, login_of

# Seconds before each further try. The last repeats.
_BACK_OFF = (5, 10, 20, 40, 80, 120)
# Seconds of life that a remembered token must have left, for the requests that follow.
_MARGIN = 30
# Seconds that a renewal may wait for the provider's token before it counts as failing: one slow resync.
PROVIDERS_PATIENCE = 15 * 60
# Seconds for which a refusal of the provider's token is a failure, and not just that token's age.
_STILL_NEW = 60
# A cluster that does not answer holds a worker for one timeout, and then moves to the second lane.
# Each busy worker's connection takes a third of a MiB.
_WORKERS, _WORKERS_FOR_FAILING = 32, 8
# Of the jobs that issue, change rights or revoke. Routine checks are not limited.
_JOBS_A_SECOND = 25

Binding = tuple[object, ...]


def renewal_time(start: float, life: float) -> float:
    """Returns a moment just before half of a token's life. The spread keeps a fleet from renewing at once."""
    return int(start + life * random.uniform(0.48, 0.5))


def binding_of(subject: Subject) -> Binding:
    """Returns a value that changes with the server, the CA, the Secret or the Cluster. No token outlives
    it."""
    secret, cluster, credential = subject.secret, subject.cluster, subject.credential
    return (secret and secret.uid, cluster and cluster.uid, credential and credential.destination)


class _Remembered(NamedTuple):
    """The provider's latest login. It is kept in memory, since an issued token replaces it in the Secret."""

    login: Login
    binding: Binding
    fingerprint: str
    end: float
    seen_at: float  # on the monotonic clock


class WaitsForProvider:
    """An extra by which a remedy asks for the provider's token to be let into the Secret again."""


def remember_provider(snapshot: Snapshot) -> Login:
    """Returns the login in the Secret, which must be the provider's, and remembers it. Raises Unsupported."""
    credential, known = snapshot.subject.credential, snapshot.leader.extras.of(_Remembered)
    assert credential
    identity = binding_of(snapshot.subject), credential.fingerprints.token
    if not (known and (known.binding, known.fingerprint) == identity):
        end = credential.validity.end or time.time() + secrets_producer(snapshot.subject).token_life
        known = _Remembered(login_of(snapshot.kubeconfig()), *identity, end, time.monotonic())
        snapshot.leader.extras[_Remembered] = known
    return known.login


def provider_login(snapshot: Snapshot) -> Login | None:
    """Returns the provider's login from the Secret, or else from memory. Raises Unsupported.

    It is never an issued token, so that taking away the provider's access also ends ours.
    """
    credential, known = snapshot.subject.credential, snapshot.leader.extras.of(_Remembered)
    if credential and not credential.issued_to:
        return login_of(snapshot.kubeconfig())
    if known and known.binding == binding_of(snapshot.subject):
        return known.login if known.end > time.time() + _MARGIN else None
    return None


def forget_provider(leader: LeaderState, only: Login | None = None) -> None:
    """Drops the remembered login, or with `only` that one."""
    if (known := leader.extras.of(_Remembered)) and only in (None, known.login):
        del leader.extras[_Remembered]


@dataclass(slots=True)
class Attempts:
    """How the last requests to one workload cluster went."""

    error: WorkloadError | None = None
    failures: int = 0
    retry_at: float = 0  # on the monotonic clock
    circumstances: object = None

    @property
    def failure(self) -> str:
        return str(self.error or "")

    def wait(self, subject: Subject) -> float:
        """Returns the seconds until the next try. There is no wait once the cluster has come up or moved."""
        cluster = subject.cluster
        present = (binding_of(subject), cluster and (cluster.provisioned, cluster.is_connected))
        if present != self.circumstances:
            self.circumstances, self.failures, self.retry_at = present, 0, 0
        return max(self.retry_at - time.monotonic(), 0)

    def fail(self, error: WorkloadError) -> None:
        delay = _BACK_OFF[min(self.failures, len(_BACK_OFF) - 1)] * random.uniform(0.8, 1)
        # Without its traceback and context, which would keep a connection's buffers alive.
        error.__context__ = None
        self.error, self.failures = error.with_traceback(None), self.failures + 1
        self.retry_at = time.monotonic() + delay


class Lanes:
    """Runs requests to workload clusters. Clusters that have failed have a lane of their own."""

    def __init__(self, store: Store) -> None:
        self._healthy, self._failing = Jobs(store, _WORKERS), Jobs(store, _WORKERS_FOR_FAILING)
        self._throttle = Throttle(_JOBS_A_SECOND)

    def __contains__(self, key: str) -> bool:
        return key in self._healthy or key in self._failing

    def submit(
        self,
        snapshot: Snapshot,
        attempts: Attempts,
        work: Callable[[], Awaitable[None]],
        provider: Login | None = None,
    ) -> None:
        """Runs `work` soon, unless the cluster has a job or is backing off. `provider` is the login it
        uses."""
        record, leader, binding = snapshot.record, snapshot.leader, binding_of(snapshot.subject)
        known = leader.extras.of(_Remembered) if snapshot.subject.holds_issued_token else None
        is_old = provider and known and time.monotonic() - known.seen_at > _STILL_NEW

        async def job() -> None:
            if provider:  # checks are not held back, or a large fleet's would take too long to go round
                await self._throttle.wait()
            if record.leader is not leader or binding_of(record.subject) != binding:
                return
            try:
                await work()
            except WorkloadError as error:
                if error.status == 401 and provider:
                    forget_provider(leader, provider)
                # A remembered EKS token often ends early, with its role session. The next will do.
                if not (error.status == 401 and is_old):
                    attempts.fail(error)
            else:
                attempts.error, attempts.failures = None, 0

        if wait := attempts.wait(snapshot.subject):
            snapshot.requeue.after(wait)
        elif snapshot.key not in self:
            (self._failing if attempts.failures else self._healthy).submit(snapshot.key, job)

    async def run(self) -> None:
        await asyncio.gather(self._healthy.run(), self._failing.run())
