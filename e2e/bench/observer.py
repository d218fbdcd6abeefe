"""Notes when links, statuses and token files change, from outside the programs that are measured."""

import asyncio
import base64
import ctypes
import os
import re
import struct
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import orjson

from e2e.bench.fleet import Member
from e2e.local.api import path_of
from e2e.local.invariants import condition
from e2e.local.manifests import CLUSTER_LABEL, Manifest

_IN_MOVED_TO = 0x80
_INOTIFY_EVENT = struct.Struct("iIII")
_LINK = re.compile(rb"tokenFile: [\"']?([^\s\"']+)")

Times = defaultdict[str, list[float]]


class Observer:
    """Times are monotonic. A fleet's Secrets have distinct names, so names serve as keys."""

    def __init__(self) -> None:
        self.links: Times = defaultdict(list)
        self.statuses: Times = defaultdict(list)  # only those that say Linked
        self.healths: set[str] = set()
        self.in_use: set[str] = set()
        self._renames: Times = defaultdict(list)
        self._file_of: dict[str, str] = {}

    def linked_at(self, member: Member, since: float) -> float | None:
        return _first(self.links[member.secret_name], since)

    def reported_at(self, member: Member, since: float) -> float | None:
        return _first(self.statuses[member.secret_name], since)

    def file_written_at(self, member: Member, since: float) -> float | None:
        return _first(self._renames[self._file_of.get(member.secret_name, "")], since)

    def on_secret(self, _type: str, secret: Manifest) -> None:
        name = secret["metadata"]["name"]
        if name.endswith("-kubeconfig") and (link := _LINK.search(base64.b64decode(secret["data"]["value"]))):
            self.links[name].append(time.monotonic())
            self._file_of.setdefault(name, os.path.basename(link[1].decode()))

    def on_health(self, type_: str, health: Manifest) -> None:
        name = health["metadata"]["name"]
        if type_ == "DELETED":
            self.healths.discard(name)
            return
        self.healths.add(name)
        if condition(health, "InUse").get("status") == "True":
            self.in_use.add(name)
        if condition(health, "Reloadable").get("reason") == "Linked":
            self.statuses[name].append(time.monotonic())

    def on_renames(self, events: bytes) -> None:
        now, offset = time.monotonic(), 0
        while offset < len(events):
            length = _INOTIFY_EVENT.unpack_from(events, offset)[3]
            offset += _INOTIFY_EVENT.size + length
            self._renames[events[offset - length : offset].rstrip(b"\0").decode()].append(now)


def _first(times: list[float], since: float) -> float | None:
    return next((moment for moment in times if moment >= since), None)


@asynccontextmanager
async def observing(session: aiohttp.ClientSession, token_dir: Path) -> AsyncIterator[Observer]:
    observer, loop, libc = Observer(), asyncio.get_running_loop(), ctypes.CDLL(None, use_errno=True)
    inotify = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if libc.inotify_add_watch(inotify, bytes(token_dir), _IN_MOVED_TO) < 0:
        raise OSError(ctypes.get_errno(), f"cannot watch {token_dir}")
    loop.add_reader(inotify, lambda: observer.on_renames(os.read(inotify, 1 << 20)))
    try:
        async with (
            watching(session, path_of("Secret"), CLUSTER_LABEL, observer.on_secret),
            watching(session, path_of("CredentialHealth"), "", observer.on_health),
        ):
            yield observer
    finally:
        loop.remove_reader(inotify)
        os.close(inotify)


@asynccontextmanager
async def watching(
    session: aiohttp.ClientSession, path: str, selector: str, handle: Callable[[str, Manifest], None]
) -> AsyncIterator[None]:
    """Passes each event from now on to `handle`."""
    async with session.get(path, params={"limit": 1}, raise_for_status=True) as listed:
        version = (await listed.json())["metadata"]["resourceVersion"]
    async with asyncio.TaskGroup() as tasks:
        watch = tasks.create_task(_watch(session, path, selector, version, handle))
        yield
        watch.cancel()


async def _watch(
    session: aiohttp.ClientSession,
    path: str,
    selector: str,
    version: str,
    handle: Callable[[str, Manifest], None],
) -> None:
    while True:
        query = {"watch": "true", "labelSelector": selector, "resourceVersion": version}
        async with session.get(path, params=query, raise_for_status=True) as response:
            async for line in response.content:
                event = orjson.loads(line)
                if event["type"] == "ERROR":
                    raise ConnectionError(
                        f"the benchmark lost its watch of {path}: {event['object']['message']}"
                    )
                version = event["object"]["metadata"]["resourceVersion"]
                handle(event["type"], event["object"])
