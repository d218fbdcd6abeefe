"""A fleet of Clusters with Secrets as the AWS provider writes them, loaded and rotated in parallel."""

import asyncio
import os
import ssl
import time
import uuid
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeVar

import aiohttp
import orjson

from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.eks import LIFETIME, eks_token
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane

Item = TypeVar("Item")

HELM_SECRET_BYTES = 100_000
BOOTSTRAP_SECRET_BYTES = 15_000
_CLUSTERS_PER_NAMESPACE = 100
_WRITERS = 16
_UNRELATED = {"bench": "unrelated"}


class Member(NamedTuple):
    namespace: str
    name: str

    @property
    def secret_name(self) -> str:
        return f"{self.name}-kubeconfig"


def admin_session(plane: ControlPlane) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        plane.server,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=plane.ca.decode())),
        headers={"Authorization": f"Bearer {plane.admin_token}", "Content-Type": "application/json"},
        timeout=aiohttp.ClientTimeout(),
    )


async def in_parallel(action: Callable[[Item], Awaitable[object]], items: Iterable[Item]) -> None:
    shared = iter(items)

    async def work() -> None:
        for item in shared:
            await action(item)

    await asyncio.gather(*(work() for _ in range(_WRITERS)))


class Fleet:
    def __init__(
        self,
        plane: ControlPlane,
        session: aiohttp.ClientSession,
        size: int,
        prefix: str = "fleet",
        lifetime: float = LIFETIME,
        server: str | None = None,
    ) -> None:
        self.members = [Member(f"{prefix}-{n // _CLUSTERS_PER_NAMESPACE}", f"c{n}") for n in range(size)]
        self.namespaces = sorted({member.namespace for member in self.members})
        self._server, self._session, self._lifetime = server or plane.server, session, lifetime
        self.issued_at: dict[Member, float] = {}  # of each present token, on the monotonic clock
        # Filling in a template is far cheaper than writing YAML, and leaves the cores to what is measured.
        self._value = manifests.kubeconfig(self._server, plane.ca, "$token", "$name").decode()
        relative = {"tokenFile": "./token-file"}
        self._relative = manifests.kubeconfig(self._server, plane.ca, relative, "$name").decode()

    async def create_namespaces(self) -> None:
        for namespace in self.namespaces:
            await self.create({"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": namespace}})

    async def create_clusters(self) -> None:
        await self.create_namespaces()
        await in_parallel(self._create_cluster, self.members)

    async def create_secrets(self) -> None:
        await in_parallel(self.create, map(self._secret, self.members))

    async def create_unrelated(self, helm_secrets: int, bootstrap_secrets_each: int) -> None:
        async def create(namespace: str, name: str, size: int, type_: str, labels: dict[str, str]) -> None:
            secret = manifests.secret(
                namespace, name, {"value": os.urandom(size)}, labels=labels | _UNRELATED
            )
            await self.create(secret | {"type": type_})

        async def release(number: int) -> None:
            namespace, name = (
                self.namespaces[number % len(self.namespaces)],
                f"sh.helm.release.v1.r{number}.v1",
            )
            await create(namespace, name, HELM_SECRET_BYTES, "helm.sh/release.v1", {"owner": "helm"})
            await create(namespace, f"app-{number}", BOOTSTRAP_SECRET_BYTES, "Opaque", {})

        async def machines(member: Member) -> None:
            labels, type_ = {manifests.CLUSTER_LABEL: member.name}, "cluster.x-k8s.io/secret"
            for number in range(bootstrap_secrets_each):
                await create(
                    member.namespace, f"{member.name}-{number}", BOOTSTRAP_SECRET_BYTES, type_, labels
                )

        await in_parallel(release, range(helm_secrets))
        await in_parallel(machines, self.members)

    async def delete_unrelated(self) -> None:
        paths = (f"{path_of('Secret', each)}?labelSelector=bench=unrelated" for each in self.namespaces)
        await in_parallel(lambda path: self._send("DELETE", path), paths)

    async def rotate(self, member: Member) -> float:
        """Writes a new token, which erases the link. Returns when the write was sent."""
        return (await self.write_token(member))[0]

    async def write_token(self, member: Member, query: str = "") -> tuple[float, bytes]:
        """Returns when the write was sent, and the Secret as it was stored."""
        secret, path = self._secret(member), path_of("Secret", member.namespace, member.secret_name)
        return time.monotonic(), await self._send("PUT", path + query, secret)

    async def rotate_steadily(self, members: Iterable[Member], rate: float) -> list[tuple[Member, float]]:
        """On a fixed schedule, whether or not earlier writes have returned, so that a stall is not hidden."""
        start, writes = time.monotonic(), []
        async with asyncio.TaskGroup() as tasks:
            for number, member in enumerate(members):
                await asyncio.sleep(start + number / rate - time.monotonic())
                writes.append((member, tasks.create_task(self.rotate(member))))
        return [(member, write.result()) for member, write in writes]

    async def replace(self, position: int, name: str) -> None:
        """Deletes one Cluster with its Secret, and creates another."""
        old = self.members[position]
        new = self.members[position] = old._replace(name=name)
        del self.issued_at[old]
        await self._send("DELETE", path_of("Cluster", *old))
        await self._send("DELETE", path_of("Secret", old.namespace, old.secret_name))
        await self.create(self._secret(new))
        await self._create_cluster(new)

    async def create(self, manifest: Manifest) -> None:
        await self._send("POST", path_of(manifest["kind"], manifest["metadata"].get("namespace")), manifest)

    async def _create_cluster(self, member: Member) -> None:
        cluster = manifests.cluster(*member, self._server)
        created = orjson.loads(await self._send("POST", path_of("Cluster", member.namespace), cluster))
        await self._send(
            "PUT", path_of("Cluster", *member, "status"), created | {"status": cluster["status"]}
        )

    def _secret(self, member: Member) -> Manifest:
        token, self.issued_at[member] = eks_token(self._lifetime), time.monotonic()
        data = {
            "value": self._value.replace("$name", member.name).replace("$token", token),
            "relative": self._relative.replace("$name", member.name),
            "token-file": token,
        }
        owner = manifests.control_plane_owner(
            member.name, uid=str(uuid.uuid5(uuid.NAMESPACE_DNS, member.name))
        )
        return manifests.cluster_secret(*member, data, ownerReferences=[owner])

    async def _send(self, method: str, path: str, body: Manifest | None = None) -> bytes:
        async with self._session.request(method, path, data=body and orjson.dumps(body)) as response:
            answer = await response.read()
            if not response.ok:
                raise ConnectionError(f"{method} {path}: {response.status} {answer[:300]!r}")
            return answer
