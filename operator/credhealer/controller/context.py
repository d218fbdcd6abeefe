"""The parts of the operator that a pass and its remedies share."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from credhealer.controller.namespaces import Namespaces
from credhealer.controller.settings import Settings
from credhealer.controller.store import Store
from credhealer.controller.watches import Watches
from credhealer.kube.client import Api
from credhealer.kube.leader import Election


class Context(NamedTuple):
    api: Api  # it writes only while this replica leads, and never in observe mode
    report_api: Api  # for CredentialHealths and their Events. It writes in observe mode too
    unfenced_api: Api  # for what a standby does too, such as access reviews
    settings: Settings
    flags: Mapping[str, Any]  # of `credhealer run`. Each remedy validates its own
    store: Store
    watches: Watches
    namespaces: Namespaces
    election: Election
    counters: defaultdict[str, Counter[str]]  # the metrics that count results, by name and then by result
