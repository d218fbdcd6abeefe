"""Watches the consumers' workloads and pods, Cluster API's providers, and their agents' Leases."""

import posixpath
from functools import partial

from credhealer.controller.context import Context
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.api.pods import is_active
from credhealer.kube.informer import Informer
from credhealer.kube.resources import DEPLOYMENTS, LEASES, PODS, Resource
from credhealer.kube.watch import Handler, WatchEvent, object_unless_deleted
from credhealer.remedies.token_file.consumers.deployments import PROVIDER_LABEL
from credhealer.remedies.token_file.consumers.providers import provider_of
from credhealer.remedies.token_file.settings import TokenFileSettings
from credhealer.remedies.token_file.sidecars.agents import Agents
from credhealer.remedies.token_file.sidecars.deployments import Deployments
from credhealer.remedies.token_file.sidecars.patches import WORKLOADS

# The Lease by which the replicas of Cluster API's core controller elect their leader.
_CORES_LEASE = "metadata.name=controller-leader-election-capi"


def watch_consumers(
    context: Context, settings: TokenFileSettings, agents: Agents, deployments: Deployments
) -> None:
    def add(
        resource: Resource, namespace: str | None, handler: Handler, labels: str = "", fields: str = ""
    ) -> None:
        async def handle(event: WatchEvent) -> None:
            await handler(event)
            context.watches.changed.set()  # a consumer or an agent bears on whole namespaces

        context.watches.add(
            Informer(resource, namespace, handle, labels, fields, is_optional=namespace is None)
        )

    homes = {consumer.namespace for consumer in settings.consumers}
    for namespace in sorted({context.settings.own_namespace, *homes}):
        add(
            LEASES,
            namespace,
            partial(on_lease, agents=agents, token_dir=settings.token_dir),
            names.AGENT_SELECTOR,
        )
    for namespace in sorted(homes):
        add(PODS, namespace, partial(on_pod, deployments=deployments))
        add(LEASES, namespace, partial(on_leader_lease, deployments=deployments), fields=_CORES_LEASE)
    for one in settings.consumers:  # we may watch each only by its name
        handler = partial(on_deployment, deployments=deployments, prefix=one.prefix)
        add(WORKLOADS[one.kind], one.namespace, handler, fields=f"metadata.name={one.name}")
    if settings.find_providers:
        add(DEPLOYMENTS, None, partial(on_provider, deployments=deployments), PROVIDER_LABEL)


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
