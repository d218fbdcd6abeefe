"""The least that any operator must do to renew a Secret: get a successor, try it, write it, and report.

python -m e2e.bench.renewal_floor KUBECONFIG REPORT_FILE KIND
"""

import asyncio
import base64
import ssl
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import aiohttp
import orjson
import yaml

Object = dict[str, Any]

_MADE = {"bench": "floor"}  # the label on all that it makes in a workload cluster
_LABELLED = "/api/v1/secrets?labelSelector=credhealer.io/renew"
WORKERS = 32  # as many as the operator has
_PAUSE = 0.02
REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
EVERYTHING = {"spec": {"resourceAttributes": {"verb": "*", "group": "*", "resource": "*"}}}


def connect(config: Object) -> aiohttp.ClientSession:
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    if "token" not in user:
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(b"".join(map(base64.b64decode, user.values())))
            tls.load_cert_chain(pair.name)
    return aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {user['token']}"} if "token" in user else {},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    )


async def send(session: aiohttp.ClientSession, method: str, path: str, body: Object | None = None) -> Any:
    headers = {"Content-Type": "application/json"}
    async with session.request(method, path, data=body and orjson.dumps(body), headers=headers) as response:
        return orjson.loads(await response.read())


def account_of(config: Object) -> list[str]:
    """Returns the namespace and the name of the ServiceAccount whose token the kubeconfig has."""
    claims = config["users"][0]["user"]["token"].split(".")[1]
    return str(orjson.loads(base64.urlsafe_b64decode(claims + "=="))["sub"]).split(":")[2:]


async def request_token(session: aiohttp.ClientSession, namespace: str, name: str, life: int) -> str:
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
    return str((await send(session, "POST", path, {"spec": {"expirationSeconds": life}}))["status"]["token"])


async def try_token(session: aiohttp.ClientSession, token: str) -> None:
    while True:
        headers = {"Authorization": f"Bearer {token}"}
        async with session.get("/api", headers=headers, raise_for_status=False) as response:
            await response.read()
            if response.ok:
                return
        await asyncio.sleep(_PAUSE)


async def time_bound(config: Object, _name: str) -> str:
    namespace, account = account_of(config)
    async with connect(config) as session:
        token = await request_token(session, namespace, account, 86400)
        await try_token(session, token)
    return token


async def secret_based(config: Object, name: str) -> str:
    namespace, account = account_of(config)
    path = f"/api/v1/namespaces/{namespace}/secrets"
    metadata = {"name": name, "labels": _MADE, "annotations": {"kubernetes.io/service-account.name": account}}
    async with connect(config) as session:
        body = {"type": "kubernetes.io/service-account-token", "metadata": metadata}
        stored = await send(session, "POST", path, body)
        while "data" not in stored:
            await asyncio.sleep(_PAUSE)
            stored = await send(session, "GET", f"{path}/{name}")
        token = base64.b64decode(stored["data"]["token"]).decode()
        await try_token(session, token)
    return token


async def make_account(session: aiohttp.ClientSession, name: str, role: str, life: int) -> str:
    """Creates a ServiceAccount with that ClusterRole, and returns a token of it."""
    metadata = {"name": name, "labels": _MADE}
    binding = {
        "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": name}],
    }
    await send(session, "POST", "/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": metadata})
    await send(session, "POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    return await request_token(session, "kube-system", name, life)


async def certificate(config: Object, name: str) -> str:
    async with connect(config) as session:
        await send(session, "POST", REVIEWS, EVERYTHING)
        token = await make_account(session, name, "cluster-admin", 90 * 86400)
    # This takes a second connection, since a server goes by a client certificate even beside a token.
    async with connect(config | {"users": [{"user": {"token": token}}]}) as session:
        while not (await send(session, "POST", REVIEWS, EVERYTHING))["status"]["allowed"]:
            await asyncio.sleep(_PAUSE)
    return token


async def main(kubeconfig: Path, report: Object, successor: Callable[[Object, str], Awaitable[str]]) -> None:
    workers = asyncio.Semaphore(WORKERS)

    async def renew(secret: Object) -> None:
        namespace, name = secret["metadata"]["namespace"], secret["metadata"]["name"]
        reports = f"/apis/credhealer.io/v1alpha1/namespaces/{namespace}/credentialhealths"
        async with workers:
            config = yaml.load(base64.b64decode(secret["data"]["value"]), yaml.CSafeLoader)
            config["users"][0]["user"] = {"token": await successor(config, name)}
            secret["data"]["value"] = base64.b64encode(orjson.dumps(config)).decode()
            await send(session, "PUT", f"/api/v1/namespaces/{namespace}/secrets/{name}", secret)
            made = await send(session, "POST", reports, report | {"metadata": {"name": name}, "status": None})
            await send(session, "PUT", f"{reports}/{name}/status", made | {"status": report["status"]})

    async with connect(yaml.safe_load(kubeconfig.read_bytes())) as session, asyncio.TaskGroup() as tasks:
        version = (await send(session, "GET", f"{_LABELLED}&limit=1"))["metadata"]["resourceVersion"]
        async with session.get(f"{_LABELLED}&watch=true&resourceVersion={version}") as watch:
            print("watching", flush=True)
            async for line in watch.content:
                if (event := orjson.loads(line))["type"] == "ADDED":
                    tasks.create_task(renew(event["object"]))


if __name__ == "__main__":
    _successor = {one.__name__: one for one in (time_bound, secret_based, certificate)}[sys.argv[3]]
    asyncio.run(main(Path(sys.argv[1]), orjson.loads(Path(sys.argv[2]).read_bytes()), _successor))
