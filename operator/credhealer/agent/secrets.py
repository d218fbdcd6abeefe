"""Reads Secrets into the store: a thread for each watch, and one that lists for them all.

A watch starts before its list, and wins over it. So a rotation never waits for a long list, and a Secret
deleted during one is not brought back.
"""

import random
import time
from contextlib import closing

from credhealer.agent.api import Api, Failure, Oversized, refusal
from credhealer.agent.backoff import Backoff
from credhealer.agent.store import Store, View
from credhealer.core.api.metadata import key_of

PAGE_ITEMS = 64
PAGE_BYTES = 3 * 2**19  # a page is in memory two or three times over while it is parsed
ONE_SECRET_BYTES = 2**22  # more than etcd stores
REFILL_SECONDS = 1  # how often a full folder is tried again


def _path(namespace: str | None) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets" if namespace else "/api/v1/secrets"


class Follower:
    """Watches in short requests, so that the orderly end of each shows an idle watch to be alive."""

    def __init__(self, store: Store, api: Api, namespace: str | None, selector: str) -> None:
        self._store, self._api, self._namespace, self._selector = store, api, namespace, selector
        self._view: View | None = None
        self._version = ""

    def run(self, watch_seconds: int) -> None:
        backoff = Backoff(f"list and watch Secrets in {self._namespace or 'all namespaces'}")
        while True:
            try:
                # The server would take a watch from a version yet to come, and send nothing.
                if self._view and backoff.failures and int(self._present_version()) < int(self._version):
                    self._store.lose(self._view, "etcd has been restored")
                if self._view not in self._store.views:
                    self._view = None
                    self._version = self._present_version()
                self._watch(1 if backoff.failures else watch_seconds)  # after a failure, proof is urgent
                backoff.failures = 0
            except Failure as failure:
                if self._view and failure.status == 410:
                    self._store.lose(self._view, "the API server cannot resume it")
                backoff.wait(failure)

    def _present_version(self) -> str:
        """By a name, which is one look-up. By the label alone, the server might read every Secret."""
        path, named = _path(self._namespace or "default"), "metadata.name=credhealer-none"
        page = self._api.call("GET", path, labelSelector=self._selector, fieldSelector=named, limit=1)
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, seconds: int) -> None:
        started = time.monotonic()
        events = self._api.watch(
            _path(self._namespace),
            labelSelector=self._selector,
            resourceVersion=self._version,
            allowWatchBookmarks="true",
            timeoutSeconds=seconds,
        )
        with closing(events):
            next(events)  # no file is written until there is a watch to keep it true
            view = self._view = self._view or self._store.open_view(self._namespace, self._selector)
            for event in events:
                kind, secret = event["type"], event["object"]
                if kind == "ERROR":
                    delay = (secret.get("details") or {}).get("retryAfterSeconds", 0)
                    raise refusal(int(secret.get("code", 500)), delay)
                if not self._store.hear(view):
                    return
                if kind != "BOOKMARK":
                    self._store.apply(view, key_of(secret), None if kind == "DELETED" else secret)
                self._version = secret["metadata"]["resourceVersion"]
        if time.monotonic() - started < seconds * 0.9:
            raise Failure("the watch was closed early")
        self._store.hear(view)


def fill(store: Store, api: Api) -> None:
    """Lists for each new watch, and reads again the Secrets whose files are missing: no token is kept."""
    backoff = Backoff("list Secrets")
    while True:
        api.close()  # a connection that sits idle for hours may be dropped without a word
        store.needs_filling.wait()
        store.needs_filling.clear()
        failures = []
        for view in list(store.views):
            store.begin_list(view)
            try:
                if not view.listed:
                    _list(store, api, view)
                _refill(store, api, view)
            except Failure as failure:
                failures.append(failure)
                if failure.retry_after:
                    break
            finally:
                view.overtaken = None
        if failures:
            store.needs_filling.set()
            backoff.wait(failures[-1])
        else:
            backoff.failures = 0
            if any(view.missing for view in list(store.views)):
                time.sleep(REFILL_SECONDS)


def _list(store: Store, api: Api, view: View) -> None:
    backoff = Backoff("list Secrets")
    limit = PAGE_ITEMS
    place: dict[str, str] = {}
    while view in store.views:
        try:
            page = api.call(
                "GET",
                _path(view.namespace),
                None,
                max_bytes=PAGE_BYTES if limit > 1 else ONE_SECRET_BYTES,
                labelSelector=view.selector,
                limit=limit,
                **place,
            )
        except Failure as failure:
            if isinstance(failure, Oversized) and limit > 1:
                limit = max(limit // 4, 1)
            elif place and failure.status != 410 and backoff.failures < 5:
                backoff.wait(failure)  # starting over would only add to a busy server's load
            else:
                raise
            continue
        backoff.failures = 0
        for secret in page.pop("items", None) or ():
            store.apply(view, key_of(secret), secret, listed=True)
        if not page["metadata"].get("continue"):
            view.listed = True
            return
        place = {"continue": page["metadata"]["continue"]}
        limit = min(limit + 1 + limit // 4, PAGE_ITEMS)


def _refill(store: Store, api: Api, view: View) -> None:
    keys = store.missing(view)
    random.shuffle(keys)  # one token that does not fit must not stand in front of the rest
    for key in keys:
        if view not in store.views:
            return
        namespace, _, name = key.partition("/")
        named = f"metadata.name={name}"
        found = api.call("GET", _path(namespace), labelSelector=view.selector, fieldSelector=named)["items"]
        failures = store.folder.failures
        store.apply(view, key, found[0] if found else None, listed=True)
        if store.folder.failures > failures:
            return
