"""Keeps the webhook served with a certificate that is trusted, and sees whether it works."""

import asyncio
import logging
import time

from credhealer.controller.context import Context
from credhealer.controller.webhook.certificates import Provided, SelfSigned
from credhealer.controller.webhook.self_test import SelfTest
from credhealer.core import names
from credhealer.core.writes.webhook import WebhookState
from credhealer.errors import CannotRun
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict
from credhealer.kube.tasks import pause_before_retry, until_one_ends

log = logging.getLogger(__name__)

_CERTIFICATE_INTERVAL = 3.0
_PROBE_INTERVAL, _SOONER, _WHILE_FAILING = 10.0, 1.0, 3.0
# Longer than a new pod takes to become ready and to be reached through its Service.
_PATIENCE = 20.0


class Webhook:
    def __init__(self, api: Api, context: Context, server: AdmissionServer) -> None:
        settings = self._settings = context.settings
        self._server, self._election, self._store = server, context.election, context.store
        self._self_test = SelfTest(api, context)
        name = names.webhook_configuration(settings.own_namespace, settings.install_name)
        self._certificate = (
            Provided(settings.webhook_cert_dir)
            if settings.webhook_cert_dir
            else SelfSigned(api, name, settings.webhook_cert_lifetime)
        )
        self._trouble: str | None = None  # with the certificate; None until it has been looked for

    @property
    def is_starting(self) -> bool:
        """Whether it cannot answer yet, so that its Service must not send it writes."""
        return self._trouble is None or not self._server.is_answering

    def problems(self) -> list[str]:
        if self._store.webhook_state is not WebhookState.FAILING:
            return []
        remedy = "See that the API server can reach its Service, and trusts its certificate."
        return [f"the webhook does not answer. {self._trouble or remedy}"]

    async def run(self) -> None:
        assert self._settings.webhook_listen
        async with self._server.listening(*self._settings.webhook_listen):
            await until_one_ends(self._keep_certificate(), self._keep_probing())

    async def _keep_certificate(self) -> None:
        while True:
            try:
                self._server.tls, self._trouble = await self._certificate.current(), ""
            except Conflict:  # another replica was adding its own
                await pause_before_retry()
                continue
            except CannotRun as error:
                if str(error) != self._trouble:
                    log.warning("cannot keep the webhook's certificate. %s", error)
                self._trouble = str(error)
            await asyncio.sleep(_CERTIFICATE_INTERVAL)

    async def _keep_probing(self) -> None:
        failing_since: float | None = None
        while True:
            found = await self._self_test.run() if self._election.leading else None
            has_failed = found not in (None, WebhookState.WORKING)
            failing_since = (failing_since or time.monotonic()) if has_failed else None
            pause = _SOONER
            if found is WebhookState.WORKING:
                self._conclude(found)
                pause = _PROBE_INTERVAL
            elif not self._election.leading:
                self._conclude(WebhookState.UNPROVEN)
            elif found and failing_since and time.monotonic() - failing_since >= _PATIENCE:
                self._give_up(found)
                pause = _WHILE_FAILING
            await asyncio.sleep(pause)

    def _give_up(self, found: WebhookState) -> None:
        """Stops relying on the webhook. Refused dry runs prove nothing, so they do not replace FAILING."""
        if self._store.webhook_state in (found, WebhookState.FAILING):
            return
        if found is WebhookState.FAILING:
            log.warning("the webhook does not answer, so the operator links by itself")
        else:
            log.warning("cannot test the webhook, because every dry run of a patch to a Secret fails")
        self._conclude(found)

    def _conclude(self, state: WebhookState) -> None:
        if state is not self._store.webhook_state:
            self._store.webhook_state = state
            self._store.enqueue_all()
