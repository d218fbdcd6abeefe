"""Keeps the webhook served with a certificate that is trusted, and sees whether it works."""

import asyncio
import logging
import time

from credhealer.controller.credentials.services import Services
from credhealer.controller.settings import Settings
from credhealer.controller.webhook.certificates import Provided, SelfSigned
from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.health.link_rules import Admission
from credhealer.errors import CannotRun
from credhealer.kube.admission import AdmissionServer
from credhealer.kube.client import Api
from credhealer.kube.errors import Conflict, KubeError, NotFound
from credhealer.kube.leader import Election
from credhealer.kube.resources import SECRETS
from credhealer.kube.watching.kopf_session import pause_before_retry
from credhealer.kube.watching.stopping import until_one_ends

log = logging.getLogger(__name__)

_CERTIFICATE_INTERVAL = 3.0
_PROBE_INTERVAL, _SOONER = 10.0, 1.0
# Longer than a new pod takes to become ready and to be reached through its Service.
_PATIENCE = 20.0


class Webhook:
    def __init__(
        self, api: Api, settings: Settings, server: AdmissionServer, services: Services, election: Election
    ) -> None:
        self._api, self._settings, self._server, self._election = api, settings, server, election
        self._cache, self._admissions = services.cache, services.admissions
        self._reporter = services.reporter
        name = names.webhook_configuration(settings.own_namespace, settings.install_name)
        self._certificate = (
            Provided(settings.webhook_cert_dir)
            if settings.webhook_cert_dir
            else SelfSigned(api, name, settings.webhook_cert_lifetime)
        )
        self._trouble: str | None = None  # with the certificate; None until it has been looked for

    @property
    def is_starting(self) -> bool:
        """Until then its Service must not send it writes. Lasting trouble is no reason to be unready."""
        return self._trouble is None or not self._server.is_answering

    def problems(self) -> list[str]:
        if self._admissions.state is not Admission.FAILING:
            return []
        remedy = "See that the API server can reach its Service, and trusts its certificate."
        return [f"the webhook does not answer. {self._trouble or remedy}"]

    async def run(self) -> None:
        assert self._settings.webhook_listen
        async with self._server.listening(*self._settings.webhook_listen):
            await until_one_ends(self._server.run(), self._keep_certificate(), self._keep_probing())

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
            works = await self._probe() if self._election.leading else None
            failing_since = (failing_since or time.monotonic()) if works is False else None
            if works:
                self._admissions.conclude(Admission.WORKING)
            elif not self._election.leading:
                self._admissions.conclude(Admission.UNPROVEN)
            elif failing_since and time.monotonic() - failing_since >= _PATIENCE:
                if self._admissions.state is not Admission.FAILING:
                    log.warning("the webhook does not answer, so the operator links by itself")
                self._admissions.conclude(Admission.FAILING)
            await asyncio.sleep(_PROBE_INTERVAL if works else _SOONER)

    async def _probe(self) -> bool | None:
        """A dry run, which goes the way of a producer's write. None if there is nothing to try it on."""
        key = next(filter(self._is_admitted, self._cache.credentials), None)
        if key is None:
            return None
        (namespace, _, name), manager = key.partition("/"), self._settings.prober
        try:
            seen = await self._api.patch(SECRETS, namespace, name, {}, manager=manager, dry_run=True)
        except NotFound:
            return None
        except KubeError as error:
            log.debug("cannot probe the webhook. %s", error)
            return False
        return annotation(seen, names.PROBE_ANNOTATION) == manager

    def _is_admitted(self, key: str) -> bool:
        claim, subject = self._reporter.claim(key), self._cache.credentials[key].subject
        is_ours = claim is None or claim.install == self._settings.stamp
        return is_ours and self._admissions.of(key, subject) is not Admission.OUT_OF_SCOPE
