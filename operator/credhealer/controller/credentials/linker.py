"""The one write that is ever made to a source Secret: its link goes in or comes out."""

import base64
import logging
import time

from credhealer.controller.credentials.cache import Fleet, content_hash
from credhealer.controller.entry import Entry
from credhealer.core.health.link_rules import Action, Plan
from credhealer.core.kubeconfig import parse
from credhealer.core.link import unlink
from credhealer.core.stencil import link_text
from credhealer.core.writes.budget import Budget
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest

log = logging.getLogger(__name__)


async def write_kubeconfig(
    api: Api, key: str, namespace: str, name: str, version: str, encoded: str
) -> Manifest:
    """Under the resourceVersion that was read, so that a newer token is never overwritten."""
    patch = {"metadata": {"resourceVersion": version}, "data": {key: encoded}}
    return await api.patch(SECRETS, namespace, name, patch)


def needed_write(entry: Entry, plan: Plan) -> Action | None:
    credential, secret = entry.credential, entry.secret
    if not credential or not secret or secret.immutable:
        return None
    is_right = credential.token_file == plan.path
    if plan.action is Action.LINK:
        return None if is_right else Action.LINK
    is_kept = plan.action is Action.KEEP and is_right
    return Action.UNLINK if entry.has_link and not is_kept else None


class Linker:
    def __init__(self, api: Api, fleet: Fleet, budget: Budget) -> None:
        self._api, self._fleet, self._budget = api, fleet, budget

    def is_contested(self, entry: Entry) -> bool:
        return entry.pace.is_contested(self._budget, time.monotonic())

    def link_wait(self, entry: Entry) -> float:
        return entry.pace.wait(self._budget, time.monotonic())

    def hold(self, entry: Entry, action: Action) -> float:
        """Taking a link out has a budget of its own, so that it never waits for one that linking spent."""
        if action is Action.LINK:
            return entry.pace.hold(self._budget, time.monotonic())
        return self._budget.wait(entry.unlinks_repaid_at, time.monotonic())

    async def write(self, entry: Entry, raw: bytes, path: str | None) -> None:
        """Links to `path`, or with None unlinks. Raises CannotEdit."""
        secret, inspection = entry.secret, entry.inspection
        assert secret and secret.key and inspection and inspection.credential  # noqa: PT018
        edited = link_text(raw, path, secret.uid, entry.stencil, inspection) if path else unlink(parse(raw))
        encoded = base64.b64encode(edited).decode()
        if path:
            linked = inspection._replace(credential=inspection.credential._replace(token_file=path))
            entry.echo = (content_hash(secret.uid, secret.key, encoded), linked)
        is_charged = path and entry.pace.begin_link(time.monotonic())
        try:
            written = await write_kubeconfig(
                self._api, secret.key, secret.namespace, secret.name, secret.resource_version, encoded
            )
            self._fleet.put_secret(written)
        finally:
            entry.echo = None
        if is_charged:
            entry.pace.charge(self._budget, time.monotonic())
        if path:
            log.debug("linked %s", entry.key)
        else:
            entry.unlinks_repaid_at = self._budget.spend(entry.unlinks_repaid_at, time.monotonic())
            log.info("took the link out of %s", entry.key)
