"""Reads Secrets into the store: a thread for each watch, and one that lists for them all.

A watch starts before its list, and wins over it. So a rotation never waits for a long list, and a Secret
deleted during one is not brought back.
"""

import random
import time
from collections.abc import Callable
from contextlib import closing

from credhealer.agent.api import Api, Failure, refusal
from credhealer.agent.backoff import Backoff
from credhealer.agent.store import Store, View
from credhealer.agent.stream import Manifest

PAGE_ITEMS = 64
REFILL_SECONDS = 1  # how often a full folder is tried again
RELIST_SECONDS = 2  # how often a namespace that is over its share may be listed again
RELIST_REST = 10  # after such a list, it waits this many times as long as the list took


def _path(namespace: str | None) -> str:
    return f"/api/v1/namespaces/{namespace}/secrets" if namespace else "/api/v1/secrets"


def _key(secret: Manifest) -> str:
    # Not `key_of`, which interns: Python 3.12 never frees an interned string, and tenants choose the names.
    return f"{secret['metadata']['namespace']}/{secret['metadata']['name']}"


class Follower:
    """Keeps one watch on Secrets running.

    It uses short watch requests, because the clean end of each proves that an idle watch is still alive.
    """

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
                self._watch(1 if backoff.failures else watch_seconds)  # prove a recovery quickly
                backoff.failures = 0
            except Failure as failure:
                if self._view and failure.status == 410:
                    self._store.lose(self._view, "the API server cannot resume it")
                backoff.wait(failure)

    def _present_version(self) -> str:
        """Returns the current resourceVersion, by listing a Secret name that does not exist.

        A name is a single look-up, whereas a label selector alone might make the server read every Secret.
        """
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
            next(events)  # no file is written until there is a watch to keep it current
            view = self._view = self._view or self._store.open_view(self._namespace, self._selector)
            for event in events:
                kind, secret = event["type"], event["object"]
                if kind == "ERROR":
                    delay = (secret.get("details") or {}).get("retryAfterSeconds", 0)
                    raise refusal(int(secret.get("code", 500)), delay)
                if not self._store.hear(view):
                    return
                if kind != "BOOKMARK":
                    self._store.apply(view, _key(secret), None if kind == "DELETED" else secret)
                self._version = secret["metadata"]["resourceVersion"]
        if time.monotonic() - started < seconds * 0.9:
            raise Failure("the watch was closed early")
        self._store.hear(view)


def fill(store: Store, api: Api) -> None:
    """Runs forever, doing the initial list for each new watch and refetching Secrets whose file is missing.

    They must be fetched again because the agent keeps no token in memory.
    """
    backoff = Backoff("list Secrets")
    relist_at = 0.0
    while True:
        api.close()  # a connection that sits idle for hours may be dropped without a word
        is_needed = store.needs_filling.wait(RELIST_SECONDS)
        if is_needed:
            store.needs_filling.clear()
        try:
            if is_needed:
                _fill_views(store, api)
                _check_copies(store, api)
            elif time.monotonic() >= relist_at and store.is_listed():
                began = time.monotonic()
                for namespace in store.may_fit_now():
                    _relist(store, api, namespace)
                relist_at = time.monotonic() + RELIST_REST * (time.monotonic() - began)
        except Failure as failure:
            store.needs_filling.set()
            backoff.wait(failure)
        else:
            backoff.failures = 0
            if any(view.missing for view in list(store.views)):
                time.sleep(REFILL_SECONDS)


def _fill_views(store: Store, api: Api) -> None:
    """Lists and refills every view. If any of them fails, it raises the last failure at the end."""
    failures = []
    for view in list(store.views):
        store.begin_list(view)
        try:
            view.listed = view.listed or _list(store, api, view, view.namespace)
            _refill(store, api, view)
        except Failure as failure:
            failures.append(failure)
            if failure.retry_after:
                break
        finally:
            store.end_list(view)
    if failures:
        raise failures[-1]


def _check_copies(store: Store, api: Api) -> None:
    """Lists again the namespaces in which a copy of a Secret was evicted, once all initial lists are done.

    Only then is every original known, so that each copy can be compared with it.
    """
    losses = store.losses
    if store.is_listed():
        for namespace in store.check_copies_in():
            _list_namespace(store, api, namespace, lambda: False)
        store.note_copies_checked(losses)


def _relist(store: Store, api: Api, namespace: str) -> None:
    """Lists again a namespace that is over its memory share, and stops early if other work arrives."""
    is_complete = False
    store.begin_relist(namespace)
    try:
        is_complete = _list_namespace(store, api, namespace, store.needs_filling.is_set)
    finally:
        store.end_relist(namespace, is_complete)


def _list_namespace(store: Store, api: Api, namespace: str, gives_way: Callable[[], bool]) -> bool:
    for view in list(store.views):
        if view.namespace in (None, namespace):
            store.begin_list(view)
            try:
                if not _list(store, api, view, namespace, gives_way):
                    return False
            finally:
                store.end_list(view)
    return True


def _list(
    store: Store, api: Api, view: View, namespace: str | None, gives_way: Callable[[], bool] = lambda: False
) -> bool:
    """Lists Secrets into the view, page by page. Returns whether it reached the end of the list."""
    backoff = Backoff("list Secrets")
    place: dict[str, str] = {}
    while view in store.views and not gives_way():
        page: Manifest = {}
        try:
            for secret in api.secrets(
                _path(namespace), page, labelSelector=view.selector, limit=PAGE_ITEMS, **place
            ):
                store.apply(view, _key(secret), secret, listed=True)
        except Failure as failure:
            if not place or failure.status == 410 or backoff.failures >= 5:
                raise
            backoff.wait(failure)  # starting over would only add to a busy server's load
            continue
        backoff.failures = 0
        if not page.get("continue"):
            return True
        place = {"continue": page["continue"]}
    return False


def _refill(store: Store, api: Api, view: View) -> None:
    keys = store.missing(view)
    random.shuffle(keys)  # one token that does not fit must not stand in front of the rest
    for key in keys:
        if view not in store.views:
            return
        namespace, _, name = key.partition("/")
        named = f"metadata.name={name}"
        found = list(api.secrets(_path(namespace), {}, labelSelector=view.selector, fieldSelector=named))
        failures = store.folder.failures
        store.apply(view, key, found[0] if found else None, listed=True)
        if store.folder.failures > failures:
            return
