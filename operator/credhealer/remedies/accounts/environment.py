"""What a reconcile needs besides its source and its account."""

from collections import Counter
from typing import NamedTuple

from credhealer.kube.throttle import Throttle
from credhealer.remedies.accounts.decisions import Timing
from credhealer.workload.client import Connector


class Environment(NamedTuple):
    connect: Connector
    namespace: str  # of the ServiceAccounts
    drain: float  # seconds for which readers may go on using a token that has been replaced
    timing: Timing
    throttle: Throttle
    token_requests: Counter[str]
