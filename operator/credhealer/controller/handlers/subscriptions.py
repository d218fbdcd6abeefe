"""Every watch that the operator keeps, with its handler."""

from collections.abc import Iterator
from functools import partial

from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments
from credhealer.controller.credentials.services import Services
from credhealer.controller.handlers.clusters import on_cluster
from credhealer.controller.handlers.consumers import on_deployment, on_lease, on_pod, on_provider
from credhealer.controller.handlers.readers import on_use
from credhealer.controller.handlers.reports import on_report
from credhealer.controller.handlers.secrets import on_mirror, on_other_secret, on_secret
from credhealer.controller.settings import Settings
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.consumers.deployments import PROVIDER_LABEL
from credhealer.core.readers import reader_kinds
from credhealer.core.sources import ALL_OTHERS, DISCOVERED, SELECTORS
from credhealer.core.subjects.secret import NO_HELM_RELEASES
from credhealer.kube import resources
from credhealer.kube.resources import Manifest
from credhealer.kube.watching.feed import Feed
from credhealer.kube.watching.sparse import SparseFeed
from credhealer.kube.wiring import WORKLOADS


def for_credentials(settings: Settings, services: Services) -> Iterator[Feed]:
    for scope in settings.scopes:
        for selector in SELECTORS:
            yield Feed(resources.SECRETS, scope, partial(on_secret, cache=services.cache), selector)
        yield Feed(
            resources.SECRETS, scope, partial(on_mirror, mirrors=services.mirrors), names.MIRROR_SELECTOR
        )
        clusters = partial(on_cluster, cache=services.cache, label_keys=settings.cluster_labels)
        yield Feed(resources.CLUSTERS, scope, clusters)
        yield Feed(resources.CREDENTIAL_HEALTHS, scope, partial(on_report, reporter=services.reporter))
        yield from _for_discovery(scope, services) if settings.discover else ()
    for kind, reader in reader_kinds(settings.discover, settings.kueue_namespace):
        is_elsewhere = reader.home and settings.namespaces and reader.home not in settings.namespaces
        handler = partial(on_use, kind=kind, reader=reader, cache=services.cache)
        for scope in () if is_elsewhere else settings.scopes if kind.is_namespaced else [None]:
            yield Feed(
                resources.resource_of(kind), scope, handler, is_optional=reader.is_optional, reader=reader
            )


def _for_discovery(scope: str | None, services: Services) -> Iterator[Feed]:
    """Metadata shows no type, so a source that goes by one has a watch of its own."""
    cache = services.cache
    handler = partial(on_other_secret, cache=cache)

    def matters(secret: Manifest) -> bool:
        if key_of(secret) in cache.credentials or cache.may_hold_credential(secret):
            return True
        services.scanner.consider(secret)
        return False

    others = SparseFeed(resources.SECRETS, scope, handler, ALL_OTHERS, NO_HELM_RELEASES, is_optional=True)
    others.matters = matters
    yield others
    for source in (one for one in DISCOVERED if one.type):
        typed = SparseFeed(
            resources.SECRETS, scope, handler, ALL_OTHERS, f"type={source.type}", is_optional=True
        )
        typed.matters, typed.only_metadata = source.holds, False
        yield typed


def for_consumers(settings: Settings, agents: Agents, deployments: Deployments) -> Iterator[Feed]:
    homes = {consumer.namespace for consumer in settings.consumers}
    leases = partial(on_lease, agents=agents, token_dir=settings.token_dir)
    for namespace in sorted({settings.own_namespace, *homes}):
        yield Feed(resources.LEASES, namespace, leases, names.AGENT_SELECTOR)
    for namespace in sorted(homes):
        yield Feed(resources.PODS, namespace, partial(on_pod, deployments=deployments))
    for one in settings.consumers:  # we may watch each only by its name
        handler = partial(on_deployment, deployments=deployments, prefix=one.prefix)
        yield Feed(WORKLOADS[one.kind], one.namespace, handler, fields=f"metadata.name={one.name}")
    if settings.find_providers:
        providers = partial(on_provider, deployments=deployments)
        yield Feed(resources.DEPLOYMENTS, None, providers, PROVIDER_LABEL, is_optional=True)
