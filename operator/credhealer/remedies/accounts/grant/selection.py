"""Watches the Secrets that one grant's `spec.secrets` selects."""

import asyncio
import re
from collections.abc import Callable

from credhealer.controller.context import Context
from credhealer.core import names
from credhealer.core.api.metadata import key_of, label
from credhealer.core.api.selectors import Selector, matches
from credhealer.core.models import Verdict
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import by_content, is_exempt
from credhealer.kube.informer import Informer
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.kube.watch import WatchEvent, object_unless_deleted
from credhealer.remedies.accounts.grant import messages, origin
from credhealer.remedies.accounts.grant.origin import Origin

_DNS_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_LABEL_KEY = re.compile(
    rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII
)


class Selection:
    def __init__(
        self, context: Context, namespaces: tuple[str, ...], selector: Selector, on_change: Callable[[], None]
    ) -> None:
        """Starts the watch. `on_change` is called when the grant's status may be out of date."""
        self.spec = namespaces, selector
        self.origins: dict[str, Origin] = {}  # by the Secret's key
        self.without_credential: dict[str, Verdict] = {}  # those that get no report until they have one
        self._store, self._on_change = context.store, on_change
        self.watch = Informer(
            SECRETS, None if namespaces[1:] else namespaces[0], self._on_secret, _narrowing(selector)
        )
        self.watch.keeps, self.watch.on_change = self._selects, context.watches.changed.set
        api = context.unfenced_api
        self._tasks = [
            asyncio.create_task(one) for one in (self.watch.run(api), self.watch.redeliver_failed_events(api))
        ]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        for key in self.origins:
            self._store.deselect(self.watch, key)

    def _selects(self, secret: Manifest) -> bool:
        """A grant's own Secret and its copies are no sources, even if they have their source's labels."""
        (namespaces, selector), metadata = self.spec, secret["metadata"]
        is_ours = label(secret, names.GRANT_LABEL) is not None or is_exempt(secret)
        return (
            metadata["namespace"] in namespaces
            and matches(selector, metadata.get("labels", {}))
            and not is_ours
        )

    async def _on_secret(self, event: WatchEvent) -> None:
        key, secret = key_of(event["object"]), object_unless_deleted(event)
        before = self.origins.pop(key, None), self.without_credential.pop(key, None)
        if secret and self._selects(secret):
            self.origins[key] = origin.of_secret(secret)
            if key in self._store.records or not (verdict := _lacks_credential(secret)):
                self._store.select(self.watch, secret)
            else:
                self.without_credential[key] = verdict
        else:
            self._store.deselect(self.watch, key)
        if before != (self.origins.get(key), self.without_credential.get(key)):
            self._store.enqueue(key)  # another watch may have brought this version first
            self._on_change()


def _lacks_credential(secret: Manifest) -> Verdict | None:
    """A producer may create its Secret empty, or write some for other things with the same labels."""
    inspection, _ = inspect_secret(secret, by_content(secret))
    return (
        None if inspection.credential or inspection.parts else messages.no_credential(inspection.findings[0])
    )


def _narrowing(selector: Selector) -> str:
    """Returns the part of the selector that narrows the watch. A key that the server refuses would end it."""
    return ",".join(
        key if values is None else f"{key} in ({','.join(values)})"
        for key, values, is_negated in selector
        if not is_negated and _LABEL_KEY.fullmatch(key)
    )
