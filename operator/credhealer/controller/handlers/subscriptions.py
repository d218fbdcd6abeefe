"""Every watch that the operator keeps, with its handler. kopf serves each that it can."""

from functools import partial

from credhealer.controller.consumers.agents import Agents
from credhealer.controller.consumers.deployments import Deployments
from credhealer.controller.credentials.services import Services
from credhealer.controller.handlers.clusters import on_cluster
from credhealer.controller.handlers.consumers import on_deployment, on_lease, on_pod
from credhealer.controller.handlers.readers import on_readers_object
from credhealer.controller.handlers.reports import on_credential_health
from credhealer.controller.handlers.secrets import on_mirror, on_secret
from credhealer.controller.settings import Settings
from credhealer.controller.watches import Watches
from credhealer.core import names
from credhealer.core.sources import selectors
from credhealer.kube import resources
from credhealer.kube.feed import Feed


def for_credentials(watches: Watches, namespace: str | None, services: Services) -> None:
    secrets = partial(on_secret, cache=services.cache)
    clusters_secrets, *other_sources = selectors()
    watches.with_kopf(Feed(resources.SECRETS, namespace, secrets, clusters_secrets))
    watches.with_kopf(Feed(resources.CLUSTERS, namespace, partial(on_cluster, cache=services.cache)))
    reports = partial(on_credential_health, reporter=services.reporter)
    watches.with_kopf(Feed(resources.CREDENTIAL_HEALTHS, namespace, reports))
    for resource, (kind, reader) in resources.READER_KINDS.items():
        objects = partial(on_readers_object, kind=kind, reader=reader, uses=services.uses)
        watches.with_kopf(Feed(resource, namespace, objects))

    # kopf takes one selector for a resource, and without one it would hold every Secret of the cluster.
    for selector in other_sources:
        watches.without_kopf(Feed(resources.SECRETS, namespace, secrets, selector))
    mirrors = partial(on_mirror, mirrors=services.mirrors)
    watches.without_kopf(Feed(resources.SECRETS, namespace, mirrors, names.MIRROR_SELECTOR))


def for_consumers(watches: Watches, settings: Settings, agents: Agents, deployments: Deployments) -> None:
    homes = {consumer.namespace for consumer in settings.consumers}
    leases = partial(on_lease, agents=agents, token_dir=settings.token_dir)
    for namespace in sorted({settings.own_namespace, *homes}):
        watches.with_kopf(Feed(resources.LEASES, namespace, leases, names.AGENT_SELECTOR))
    for namespace in sorted(homes):
        watches.with_kopf(Feed(resources.PODS, namespace, partial(on_pod, deployments=deployments)))

    # We may watch each Deployment only by its name, which is narrower than kopf's scope of a namespace.
    for namespace, name, _ in settings.consumers:
        handler = partial(on_deployment, deployments=deployments)
        watches.without_kopf(Feed(resources.DEPLOYMENTS, namespace, handler, fields=f"metadata.name={name}"))
