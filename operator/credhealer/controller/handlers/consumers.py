"""The consumers' workloads and pods, Cluster API's providers, and their agents' Leases."""

import posixpath

from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.consumers.deployments import is_active
from credhealer.core.consumers.providers import provider_of
from credhealer.kube.watch import WatchEvent, object_unless_deleted


async def on_deployment(event: WatchEvent, deployments: Deployments, prefix: str) -> None:
    deployments.put(prefix + key_of(event["object"]), object_unless_deleted(event))


async def on_provider(event: WatchEvent, deployments: Deployments) -> None:
    found = object_unless_deleted(event)
    await deployments.put_provider(key_of(event["object"]), provider_of(found) if found else None)


async def on_leader_lease(event: WatchEvent, deployments: Deployments) -> None:
    spec = (object_unless_deleted(event) or {}).get("spec", {})
    deployments.put_leader(event["object"]["metadata"]["namespace"], spec.get("holderIdentity", "")[:300])


async def on_pod(event: WatchEvent, deployments: Deployments) -> None:
    pod = object_unless_deleted(event)
    deployments.put_pod(key_of(event["object"]), pod if pod and is_active(pod) else None)


async def on_lease(event: WatchEvent, agents: Agents, token_dir: str) -> None:
    lease = object_unless_deleted(event)
    folder = lease and annotation(lease, names.AGENT_TOKEN_DIR_ANNOTATION, longest=None)
    if lease and folder and posixpath.normpath(folder) == token_dir:
        agents.put(lease)
    else:
        agents.remove(key_of(event["object"]))
