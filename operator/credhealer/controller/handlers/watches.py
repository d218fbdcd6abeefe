"""Lists every watch that the operator keeps, each with its handler. A remedy may add its own."""

import inspect
from collections.abc import Callable
from functools import partial

from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments
from credhealer.controller.context import Context
from credhealer.controller.handlers.clusters import on_cluster
from credhealer.controller.handlers.consumers import (
    on_deployment,
    on_leader_lease,
    on_lease,
    on_pod,
    on_provider,
)
from credhealer.controller.handlers.memo import Memo
from credhealer.controller.handlers.readers import on_reader
from credhealer.controller.handlers.reports import on_report
from credhealer.controller.handlers.secrets import on_other_secret, on_secret
from credhealer.controller.scanner import Scanner
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.consumers.deployments import PROVIDER_LABEL
from credhealer.core.readers import reader_kinds
from credhealer.core.sources import ALL_OTHERS, DISCOVERED, SELECTORS
from credhealer.core.subjects.secret import NO_HELM_RELEASES
from credhealer.kube.informer import Informer
from credhealer.kube.resources import (
    CLUSTERS,
    CREDENTIAL_HEALTHS,
    DEPLOYMENTS,
    LEASES,
    PODS,
    SECRETS,
    Manifest,
    Resource,
    resource_of,
)
from credhealer.kube.watch import Handler, Watch, WatchEvent
from credhealer.kube.wiring import WORKLOADS

# The Lease by which the replicas of Cluster API's core controller elect their leader.
_CORES_LEASE = "metadata.name=controller-leader-election-capi"


def watch_credentials(memo: Memo) -> None:
    settings, store, add = memo.context.settings, memo.context.store, memo.context.watches.add
    # kopf calls the decorator, which passes the event to the Watch. So the Watch needs the bare handler.
    secrets, clusters = (partial(inspect.unwrap(handler), memo=memo) for handler in (on_secret, on_cluster))
    for scope in settings.scopes:
        # kopf makes the requests of a plain Watch, and an Informer makes its own.
        add(Watch(CLUSTERS, scope, clusters))
        for selector in SELECTORS:
            add(
                (Watch if selector == names.CLUSTER_SECRET_SELECTOR else Informer)(
                    SECRETS, scope, secrets, selector
                )
            )
        add(Informer(CREDENTIAL_HEALTHS, scope, partial(on_report, store=store)))
    for kind, reader in reader_kinds(settings.discover, settings.kueue_namespace):
        is_elsewhere = reader.home and settings.namespaces and reader.home not in settings.namespaces
        handler = partial(on_reader, kind=kind, reader=reader, store=store)
        for scope in () if is_elsewhere else settings.scopes if kind.is_namespaced else [None]:
            add(Informer(resource_of(kind), scope, handler, is_optional=reader.is_optional), reader)


def watch_other_secrets(context: Context, scanner: Scanner) -> None:
    """Watches the metadata of all unlabelled Secrets, and remembers only those that may hold a credential."""
    store = context.store

    def is_of_interest(secret: Manifest) -> bool:
        if key_of(secret) in store.records or store.may_hold_credential(secret):
            return True
        scanner.consider(secret)
        return False

    def add(scope: str | None, fields: str, keeps: Callable[[Manifest], bool], only_metadata: bool) -> None:
        informer = Informer(
            SECRETS, scope, partial(on_other_secret, store=store), ALL_OTHERS, fields, is_optional=True
        )
        informer.keeps, informer.only_metadata = keeps, only_metadata
        context.watches.add(informer)

    for scope in context.settings.scopes:
        add(scope, NO_HELM_RELEASES, is_of_interest, only_metadata=True)
        # Metadata shows no type, so a source that goes by one has a watch of its own.
        for source in (one for one in DISCOVERED if one.type):
            add(scope, f"type={source.type}", source.holds, only_metadata=False)


def watch_consumers(context: Context, agents: Agents, deployments: Deployments) -> None:
    settings = context.settings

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
    for namespace in sorted({settings.own_namespace, *homes}):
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
