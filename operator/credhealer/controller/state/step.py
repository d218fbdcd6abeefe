"""What the reconciler hands to each service, in one pass over one credential."""

from typing import NamedTuple

from credhealer.core.consumers.expected import ExpectedConsumers
from credhealer.core.consumers.state import Coverage
from credhealer.core.extension.reader import Reader
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import Assessment
from credhealer.core.kubeconfig import Kubeconfig, parse


class NeedsKubeconfig(Exception):
    """A write is due, and the kubeconfig is no longer in memory."""


class NamespaceState(NamedTuple):
    is_settled: bool  # until it is, a verdict would be premature, and would be rewritten a moment later
    unlisted_reader: Reader | None  # one that rejects links, and whose objects have not been listed lately
    coverage: Coverage
    audience: ExpectedConsumers
    unwatched_reader: Reader | None  # any whose objects are not being watched at this moment


class Step(NamedTuple):
    key: str
    subject: Subject
    assessment: Assessment
    namespace: NamespaceState
    text: bytes | None

    def kubeconfig(self) -> Kubeconfig:
        if self.text is None:
            raise NeedsKubeconfig
        return parse(self.text)
