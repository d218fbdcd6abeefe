"""A control plane of its own for one measurement, and the programs that run against it."""

import asyncio
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NoReturn

import aiohttp

from e2e.bench.fleet import Member, admin_session
from e2e.local.manifests import all_crds
from e2e.local.plane import ControlPlane
from e2e.local.services import Service, start_credhealer

OWN_NAMESPACE = "credhealer"
_ETCD_QUOTA = f"--quota-backend-bytes={8 * 2**30}"
# A backlog of 10,000 takes minutes on two cores, and is worked off in an order of its own.
PATIENCE = 900
_STARTED = time.monotonic()

When = Callable[[Member, float], float | None]


def say(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    print(f"{minutes:2}:{seconds:02}  {message}", file=sys.stderr, flush=True)


def run_to_end(work: Coroutine[None, None, int]) -> NoReturn:
    """Exits with its status. SIGTERM cleans up as Ctrl-C does: a large fleet leaves gigabytes."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    sys.exit(asyncio.run(work))


class Stage:
    def __init__(self, plane: ControlPlane, folder: Path, logs: Path, stack: AsyncExitStack) -> None:
        self.plane, self.folder, self.logs, self.stack = plane, folder, logs, stack
        self.session = admin_session(plane)
        self.token_dir = folder / "tokens"
        self.token_dir.mkdir()
        plane.api.new_namespace(OWN_NAMESPACE)
        self.accounts = {name: plane.account(OWN_NAMESPACE, name) for name in ("run", "agent", "floor")}

    async def start(
        self, subcommand: str, namespaces: Iterable[str] = (), flags: Iterable[str] = ()
    ) -> Service:
        """Starts "run" or "agent", and waits until it is ready."""
        service = start_credhealer(
            subcommand,
            self.accounts[subcommand].kubeconfig,
            self.logs / f"{subcommand}.log",
            *flags,
            own_namespace=OWN_NAMESPACE,
            token_dir=self.token_dir,
            namespaces=list(namespaces),
        )
        self.stack.enter_context(service)
        await asyncio.to_thread(service.wait_for, service.ready, "it was ready", PATIENCE)
        return service

    async def writes(self) -> int:
        """How many writes the operator and the agent have tried, Leases apart, by the audit log."""
        users = {self.accounts[name].user for name in ("run", "agent")}
        writes = await asyncio.to_thread(self.plane.writes, None, None)
        return sum(write.user in users and write.resource != "leases" for write in writes)


@asynccontextmanager
async def new_stage(logs: Path) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        # In a pod the token folder is in memory.
        memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="credhealer-", dir=memory)))
        plane = await asyncio.to_thread(ControlPlane, audit=True, etcd_args=[_ETCD_QUOTA])
        stack.enter_context(plane)
        await asyncio.to_thread(plane.api.install_crds, all_crds())
        stage = Stage(plane, folder, logs, stack)
        await stack.enter_async_context(stage.session)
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
