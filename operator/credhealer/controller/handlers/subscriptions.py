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
from credhealer.controller.handlers.secrets import on_mirror, on_secret
from credhealer.controller.settings import Settings
from credhealer.core import names
from credhealer.core.consumers.deployments import PROVIDER_LABEL
from credhealer.core.sources import selectors
from credhealer.kube import resources
from credhealer.kube.watching.feed import Feed
from credhealer.kube.wiring import WORKLOADS


def for_credentials(settings: Settings, services: Services) -> Iterator[Feed]:
    for scope in settings.scopes:
        for selector in selectors():
            yield Feed(resources.SECRETS, scope, partial(on_secret, cache=services.cache), selector)
        yield Feed(
            resources.SECRETS, scope, partial(on_mirror, mirrors=services.mirrors), names.MIRROR_SELECTOR
        )
        yield Feed(resources.CLUSTERS, scope, partial(on_cluster, cache=services.cache))
        yield Feed(resources.CREDENTIAL_HEALTHS, scope, partial(on_report, reporter=services.reporter))
    for resource, (kind, reader) in resources.READER_KINDS.items():
        for scope in settings.scopes if kind.is_namespaced else [None]:
            yield Feed(resource, scope, partial(on_use, kind=kind.name, reader=reader, uses=services.uses))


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
