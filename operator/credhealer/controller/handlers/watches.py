"""Lists every watch that the operator keeps, each with its handler. A remedy may add its own."""

from collections.abc import Callable
from functools import partial

from credhealer.controller.context import Context
from credhealer.controller.handlers.clusters import on_cluster
from credhealer.controller.handlers.memo import Memo
from credhealer.controller.handlers.readers import on_reader
from credhealer.controller.handlers.reports import on_report
from credhealer.controller.handlers.secrets import on_other_secret, on_secret
from credhealer.controller.scanner import Scanner
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.readers import reader_kinds
from credhealer.core.sources import ALL_OTHERS, DISCOVERED, SELECTORS
from credhealer.core.subjects.secret import NO_HELM_RELEASES
from credhealer.kube.informer import Informer
from credhealer.kube.resources import (
    CLUSTERS,
    CREDENTIAL_HEALTHS,
    SECRETS,
    Manifest,
    resource_of,
)
from credhealer.kube.watch import Watch


def watch_credentials(memo: Memo) -> None:
    settings, store, add = memo.context.settings, memo.context.store, memo.context.watches.add
    secrets, clusters = partial(on_secret, memo=memo), partial(on_cluster, memo=memo)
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
