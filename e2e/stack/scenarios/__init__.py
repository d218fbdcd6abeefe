"""One file for each scenario."""

from collections.abc import Iterator, Sequence

from e2e.stack.claims import Claim
from e2e.stack.fleet import EksCluster
from e2e.stack.stack import Stack

# A token must outlast client-go's 50 s and the provider's first two periods, with room for a busy machine.
SHORT_LIFETIME = 90
SHORT_SYNC_PERIOD = 10
EXPIRIES = 3
# The API server remembers a success for 10 s, and Cluster API probes every 10 s.
TIME_TO_NOTICE = 20


class Scenario:
    title: str
    clusters: Sequence[EksCluster] = ()

    def prepare(self, stack: Stack) -> None:
        """Runs when the clusters exist and all is well, before Cluster API connects for good."""

    def play(self, stack: Stack) -> Iterator[Claim]:
        """Runs beside the other scenarios."""
        raise NotImplementedError
