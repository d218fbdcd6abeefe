"""The least that any operator must do for an account in a workload cluster, on one new connection each time.

python -m e2e.bench.account_floor KUBECONFIG new | keep

`new` gives every Cluster an account and a Secret with its token. `keep` does for every Cluster what one of
the provider's rotations takes with an issued token. Either prints its seconds and its CPU seconds, as JSON.
"""

import asyncio
import base64
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import aiohttp
import orjson
import yaml

from e2e.bench.floor import SECRETS, patch
from e2e.bench.renewal_floor import (
    EVERYTHING,
    REVIEWS,
    WORKERS,
    Object,
    connect,
    make_account,
    send,
    try_token,
)

Step = Callable[[aiohttp.ClientSession, Object, Object], Awaitable[None]]


async def new(session: aiohttp.ClientSession, metadata: Object, config: Object) -> None:
    name = f"floor-{metadata['name']}"
    async with connect(config) as there:
        token = await make_account(there, name, "view", 86400)
        await try_token(there, token)
    config["users"][0]["user"] = {"token": token}
    secret = {"metadata": {"name": name}, "stringData": {"value": orjson.dumps(config).decode()}}
    await send(session, "POST", f"/api/v1/namespaces/{metadata['namespace']}/secrets", secret)


async def keep(session: aiohttp.ClientSession, metadata: Object, config: Object) -> None:
    async with connect(config) as there:
        await send(there, "GET", "/api")
        await send(there, "POST", REVIEWS, EVERYTHING)
    reports = f"/apis/credhealer.io/v1alpha1/namespaces/{metadata['namespace']}/credentialhealths"
    await patch(session, f"{reports}/{metadata['name']}/status", {"status": {"tokenRotations": 1000}})


async def main(kubeconfig: Path, step: Step) -> None:
    workers = asyncio.Semaphore(WORKERS)

    async def take(secret: Object) -> None:
        async with workers:
            config = yaml.load(base64.b64decode(secret["data"]["value"]), yaml.CSafeLoader)
            await step(session, secret["metadata"], config)

    async with connect(yaml.safe_load(kubeconfig.read_bytes())) as session:
        started, cpu = time.monotonic(), time.process_time()
        listed = (await send(session, "GET", SECRETS))["items"]
        await asyncio.gather(*(take(one) for one in listed if "token-file" in one["data"]))
        print(orjson.dumps([time.monotonic() - started, time.process_time() - cpu]).decode())


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), {"new": new, "keep": keep}[sys.argv[2]]))
