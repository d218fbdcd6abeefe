"""The services that act on credentials. Each owns its state, under the key "namespace/name" of the Secret."""

from credhealer.controller.credentials.copies import Copies
from credhealer.controller.credentials.duplicates import Duplicates
from credhealer.controller.credentials.linker import Linker
from credhealer.controller.credentials.metrics import CredentialMetrics
from credhealer.controller.credentials.mirrors import Mirrors
from credhealer.controller.credentials.other_installs import OtherInstalls
from credhealer.controller.credentials.probing import Probing
from credhealer.controller.credentials.renewer import Renewer
from credhealer.controller.credentials.reporter import Reporter
from credhealer.controller.credentials.scanner import Scanner
from credhealer.controller.credentials.suspensions import Suspensions
from credhealer.controller.credentials.withholding import Withholding
from credhealer.controller.credentials.witness import Witness
from credhealer.controller.settings import Settings
from credhealer.controller.state.admission import Admissions
from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.histories import Histories
from credhealer.controller.state.queue import WorkQueue
from credhealer.controller.state.retries import Retries
from credhealer.controller.state.sightings import Sightings
from credhealer.controller.state.uses import Uses
from credhealer.kube.client import Api


class Services:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.queue = WorkQueue()
        self.cache = cache = CredentialCache(api, self.queue, Uses(settings.namespaces), settings.discover)
        self.histories, self.retries = Histories(cache), Retries(cache)
        self.sightings = Sightings(cache, self.histories.on_trial)
        self.duplicates = Duplicates(cache)
        self.suspensions = Suspensions(api.with_own_throttle(), cache)
        self.scanner = Scanner(api.with_own_throttle(), cache)
        self.admissions = Admissions(cache, is_enabled=settings.webhook_listen is not None)
        self.linker = Linker(api, settings, cache, self.retries, self.admissions)
        self.copies, self.withholding = Copies(api, cache), Withholding(api, settings)
        self.witness = Witness(self.sightings, self.histories, self.linker)
        self.mirrors = Mirrors(api, settings, cache, self.retries)
        # These two do not queue behind a backlog of writes, nor it behind them.
        self.renewer = Renewer(api.with_own_throttle(), settings, cache, self.histories)
        self.probing = Probing(api.with_own_throttle(), settings, cache)
        self.reporter = Reporter(api, settings, cache)
        self.metrics = CredentialMetrics()
        self.other_installs = OtherInstalls(api, settings, self.reporter)

    def stand_down(self, key: str) -> None:
        """Drops our conclusions, because another replica or install reports on it now."""
        judges = (self.histories, self.witness, self.probing)
        for owner in (*judges, self.retries, self.mirrors, self.reporter, self.metrics):
            owner.forget(key)

    def forget(self, key: str) -> None:
        self.stand_down(key)
        for owner in (
            self.linker,
            self.copies,
            self.admissions,
            self.duplicates,
            self.suspensions,
            self.other_installs,
            self.cache,
        ):
            owner.forget(key)
