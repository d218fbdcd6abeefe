"""A control plane of its own for one measurement, and the programs that run against it."""

import asyncio
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, NoReturn

import aiohttp

from e2e.bench.fleet import Member, admin_session
from e2e.local.base import LocalCluster, LocalInstall, new_folder
from e2e.local.services import Service

_ETCD_QUOTA = f"--quota-backend-bytes={8 * 2**30}"
# A backlog of 10,000 takes minutes on two cores, and is worked off in an order of its own.
PATIENCE = 900
_STARTED = time.monotonic()

When = Callable[[Member, float], float | None]


class Options(NamedTuple):
    """The command line's settings: see `python -m e2e.bench --help`."""

    issued_fleets: Sequence[int]
    expiries: int
    rotations: int | None
    webhook_writes: int
    least_rate: float
    helm_secrets: int
    most_bootstrap_secrets: int


def say(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    print(f"{minutes:2}:{seconds:02}  {message}", file=sys.stderr, flush=True)


def run_to_end(work: Coroutine[None, None, int]) -> NoReturn:
    """Exits with its status. SIGTERM cleans up as Ctrl-C does: a large fleet leaves gigabytes."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    sys.exit(asyncio.run(work))


class Stage(LocalCluster):
    """A control plane with an audit log, and an install of credhealer in which nothing runs yet."""

    session: aiohttp.ClientSession  # the administrator's

    def __init__(self, folder: Path, cleanup: ExitStack, logs: Path, token_dir: Path) -> None:
        super().__init__(folder, cleanup, logs=logs, audit=True, etcd_args=[_ETCD_QUOTA])
        self.token_dir = token_dir
        self.token_dir.mkdir()
        self.install = LocalInstall(self, self.token_dir)
        self._users = {self.install.account(name).user for name in ("run", "agent")}

    async def start(self, subcommand: str, *flags: str, webhook_port: int | None = None) -> Service:
        """Starts "run" or "agent", and waits until it is ready."""
        service = self.install.start(subcommand, *flags, webhook_port=webhook_port)
        await asyncio.to_thread(service.wait_for, service.ready, "it was ready", PATIENCE)
        return service

    async def writes(self) -> int:
        """How many writes the operator and the agent have tried, Leases apart, by the audit log."""
        writes = await asyncio.to_thread(self.plane.writes, None, None)
        return sum(write.user in self._users and write.resource != "leases" for write in writes)


@asynccontextmanager
async def new_stage(logs: Path) -> AsyncIterator[Stage]:
    with ExitStack() as cleanup:
        # In a pod the token folder is in memory. The control plane's data is too large for that.
        memory = Path("/dev/shm") if Path("/dev/shm").is_dir() else None
        token_dir = new_folder("bench-tokens", cleanup, memory) / "tokens"
        stage = await asyncio.to_thread(Stage, new_folder("bench", cleanup), cleanup, logs, token_dir)
        async with admin_session(stage.plane) as stage.session:
            yield stage


async def delays(when: When, writes: Iterable[tuple[Member, float]], what: str) -> list[float]:
    """Waits until `when` has a time for each write, and returns how long after the write each was."""
    found = []
    for member, sent in writes:
        deadline = time.monotonic() + PATIENCE
        while (moment := when(member, sent)) is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{member.name} was never {what}")
            await asyncio.sleep(0.1)
        found.append(moment - sent)
    return found


async def scrape(service: Service) -> bytes:
    async with aiohttp.request("GET", f"{service.url}/metrics", raise_for_status=True) as response:
        return await response.read()


async def scrape_size(service: Service) -> int:
    """Keeps nothing: joining a fleet's series would stall this loop, which also times the links."""
    async with aiohttp.request("GET", f"{service.url}/metrics", raise_for_status=True) as response:
        return sum([len(chunk) async for chunk in response.content.iter_any()])
