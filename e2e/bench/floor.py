"""The least that any operator must do for a rotation: watch, write the link, write the status.

python -m e2e.bench.floor KUBECONFIG STATUS_FILE
"""

import asyncio
import base64
import ssl
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import yaml

SECRETS = "/api/v1/secrets?labelSelector=cluster.x-k8s.io/cluster-name"
MERGE_PATCH = {"Content-Type": "application/merge-patch+json"}
# In the form of a real link, or the agent would take it for somebody else's and stop keeping the file.
LINK = b"\n    tokenFile: /floor/credhealer-" + b"0" * 32


async def patch(session: aiohttp.ClientSession, path: str, body: dict[str, Any]) -> None:
    async with session.patch(path, data=orjson.dumps(body), headers=MERGE_PATCH) as response:
        await response.read()


async def heal(session: aiohttp.ClientSession, secret: dict[str, Any], status: dict[str, Any]) -> None:
    raw = base64.b64decode(secret["data"]["value"])
    if b"tokenFile" in raw:  # its own write, coming back
        return
    token = raw.rpartition(b" token: ")[2].split()[0]
    linked = base64.b64encode(raw.replace(token, token + LINK)).decode()
    metadata = secret["metadata"]
    namespace, name = metadata["namespace"], metadata["name"]
    body = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "data": {"value": linked}}
    await patch(session, f"/api/v1/namespaces/{namespace}/secrets/{name}", body)
    path = f"/apis/credhealer.io/v1alpha1/namespaces/{namespace}/credentialhealths/{name}/status"
    await patch(session, path, {"status": status | {"tokenRotations": time.time_ns() // 1_000_000}})


async def main(kubeconfig: Path, status_file: Path) -> None:
    config, status = yaml.safe_load(kubeconfig.read_bytes()), orjson.loads(status_file.read_bytes())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    session = aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {user['token']}"},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    )
    async with session, asyncio.TaskGroup() as tasks:
        async with session.get(f"{SECRETS}&limit=1") as listed:
            version = (await listed.json())["metadata"]["resourceVersion"]
        async with session.get(f"{SECRETS}&watch=true&resourceVersion={version}") as watch:
            print("watching", flush=True)
            async for line in watch.content:
                tasks.create_task(heal(session, orjson.loads(line)["object"], status))


if __name__ == "__main__":
    asyncio.run(main(*map(Path, sys.argv[1:])))
