"""The parts of the operator that a pass and its remedies share."""

from collections import Counter, defaultdict
from typing import NamedTuple

from credhealer.controller.consumers.namespaces import Namespaces
from credhealer.controller.settings import Settings
from credhealer.controller.store import Store
from credhealer.controller.watches import Watches
from credhealer.kube.client import Api
from credhealer.kube.leader import Election


class Context(NamedTuple):
    api: Api  # it writes only while this replica leads
    settings: Settings
    store: Store
    watches: Watches
    namespaces: Namespaces
    election: Election
    counters: defaultdict[str, Counter[str]]  # the metrics that count results, by name and then by result
