"""Tests the webhook with dry runs, which go the way of a producer's write.

They have to be made on users' Secrets, and any one of those may be unfit for it. So one success proves that
the webhook works, and it counts as failing only when Secrets from across the fleet all show that.
"""

import asyncio
import itertools
import logging
import random
from collections import defaultdict

from credhealer.controller.context import Context
from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.writes.webhook import WebhookState
from credhealer.kube.client import Api
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import SECRETS

log = logging.getLogger(__name__)

_SAMPLE_SIZE = 6
# Removes the mark first, so that one stored on a Secret cannot pass for the webhook's answer.
_PATCH = {"metadata": {"annotations": {names.PROBE_ANNOTATION: None}}}


class SelfTest:
    def __init__(self, api: Api, context: Context) -> None:
        self._api, self._settings, self._store = api, context.settings, context.store
        self._last_good: str | None = None

    async def run(self) -> WebhookState | None:
        """Returns WORKING, FAILING, UNPROVEN if every dry run was refused, or None with no Secret to try."""
        if self._last_good and self._is_fit(self._last_good) and await self._try(self._last_good):
            return WebhookState.WORKING
        keys = self._sample()
        answers = await asyncio.gather(*map(self._try, keys))
        self._last_good = next(itertools.compress(keys, answers), None)
        if self._last_good:
            return WebhookState.WORKING
        if False in answers:
            return WebhookState.FAILING
        return WebhookState.UNPROVEN if keys else None

    async def _try(self, key: str) -> bool | None:
        """Returns whether the webhook marked a dry run on that Secret, or None if the dry run failed.

        The webhook cannot refuse a write, so a failure says nothing about it.
        """
        (namespace, _, name), manager = key.partition("/"), self._settings.prober
        try:
            seen = await self._api.patch(SECRETS, namespace, name, _PATCH, manager=manager, dry_run=True)
        except KubeError as error:
            log.debug("cannot test the webhook on %s. %s", key, error)
            return None
        return annotation(seen, names.PROBE_ANNOTATION) == manager

    def _sample(self) -> list[str]:
        """Picks Secrets at random, from as many different namespaces as it can."""
        keys = list(filter(self._is_fit, self._store.records))
        random.shuffle(keys)
        by_namespace = defaultdict(list)
        for key in keys:
            by_namespace[key.partition("/")[0]].append(key)
        chosen = random.sample(list(by_namespace.values()), min(len(by_namespace), _SAMPLE_SIZE))
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*chosen))
        return list(itertools.islice(filter(None, in_turn), _SAMPLE_SIZE))

    def _is_fit(self, key: str) -> bool:
        record = self._store.records.get(key)
        if not record or (record.report and record.report.install != self._settings.stamp):
            return False
        return record.webhook_state(self._store.webhook_state) is not WebhookState.OUT_OF_SCOPE
