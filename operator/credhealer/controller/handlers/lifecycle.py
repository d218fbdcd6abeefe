"""Configures kopf, and logs it in. kopf is given no way to write: no annotations, finalizers or Events."""

import itertools
from typing import Any

import kopf

from credhealer.controller.handlers.memo import Memo
from credhealer.core import names
from credhealer.kube.client import SCAN_TIMEOUT
from credhealer.kube.tasks import RETRY_DELAY
from credhealer.kube.watch import WATCH_SECONDS, WATCH_TIMEOUT


class _NoDiffs(kopf.MultiDiffBaseStorage):
    """Stops kopf from copying each object, Secrets too, for change handlers, of which there are none."""

    def build(self, **_: Any) -> Any:
        return None


@kopf.on.startup()
async def configure(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    assert isinstance(memo, Memo)
    # The API server filters by this. A handler's `labels=` would have every Secret sent to us.
    settings.watching.label_selectors["", "v1", "secrets"] = names.CLUSTER_SECRET_SELECTOR
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_TIMEOUT
    settings.networking.request_timeout = SCAN_TIMEOUT
    settings.networking.error_backoffs = itertools.repeat(RETRY_DELAY)
    settings.queueing.idle_timeout = 0.1  # an idle worker holds its last object
    settings.scanning.disabled = True  # it needs cluster-wide rights; `run_kopf` notices a late CRD
    settings.posting.enabled = False
    settings.persistence.finalizer = "credhealer.io/unused"  # or it strips other kopf operators' finalizer
    settings.persistence.diffbase_storage = _NoDiffs([])
    settings.process.ultimate_exiting_timeout = None  # or restarting kopf would kill the process
    settings.admission.server = memo.admission_server.attach


@kopf.on.login()
async def login(memo: Any, **_: Any) -> kopf.AiohttpSession:
    assert isinstance(memo, Memo)
    return memo.session.open()
