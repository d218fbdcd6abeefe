"""Flux applies through the mirror, while Cluster API is healed on the source."""

import contextlib
from collections.abc import Iterator

from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.flux import Flux, readers_of
from e2e.stack.install import Install
from e2e.stack.scenarios import EXPIRIES, SHORT_LIFETIME, SHORT_SYNC_PERIOD, TIME_TO_NOTICE, Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack


class FluxMirror(Scenario):
    title = "Flux and Cluster API on one cluster"

    def __init__(self, site: Site, flux: Flux, unlinked: EksCluster) -> None:
        """`unlinked` is a control whose tokens another scenario has expire."""
        self._flux, self._unlinked = flux, unlinked
        self._outcomes: dict[EksCluster, str] = {}
        self.mirrored = EksCluster("mirrored", "mirrored", site.plane)
        # Flux reads its source, which would otherwise not be linked.
        self.forced = EksCluster("forced", "forced", site.plane, link="always")
        self.clusters = [self.mirrored, self.forced]

    def prepare(self, stack: Stack) -> None:
        Install(stack.site, "flux", [cluster.namespace for cluster in self.clusters])

    def play(self, stack: Stack) -> Iterator[Claim]:
        provider = stack.start_quick_provider(self.mirrored.namespace, SHORT_SYNC_PERIOD, SHORT_LIFETIME)
        mirror = f"{self.mirrored.secret_name}-mirror"
        self._flux.add(self.mirrored.namespace, self.mirrored.name, mirror)
        self._flux.add(self.forced.namespace, self.forced.name, self.forced.secret_name)
        wait_for(lambda: stack.site.api.find("Secret", self.mirrored.namespace, mirror), "the mirror")

        applied, applied_from_source = 0, 0
        for expiries in range(EXPIRIES + 1):
            stack.wait_until(expiries * SHORT_LIFETIME + TIME_TO_NOTICE, provider)
            applied += self._applies(self.mirrored, expiries)
            applied_from_source += self._applies(self.forced, expiries)
        with contextlib.suppress(TimeoutError):  # a claim below says so
            wait_for(
                lambda: (
                    "Mirror Ready"
                    in readers_of(stack.site.api, self.mirrored.namespace, self.mirrored.secret_name)
                ),
                timeout=20,
            )

        yield claim(
            f"Flux applies {EXPIRIES + 1} revisions at the first try, with an expiry between each two",
            lambda count: count == EXPIRIES + 1,
            applied,
            applied_from_source,
            "from a linked source",
        )
        refusal = self._outcomes[self.forced]
        yield premise(
            "It is the link that Flux refuses in the control", "tokenfile" in refusal.lower(), refusal
        )
        yield claim(
            "Its reader is reported as Ready, through the mirror",
            lambda readers: readers == ["Mirror Ready"],
            readers_of(stack.site.api, self.mirrored.namespace, self.mirrored.secret_name),
            refused := readers_of(stack.site.api, self.forced.namespace, self.forced.secret_name),
            "from a linked source",
        )
        yield premise("The control's is reported as Failing", refused == ["Secret Failing"], refused)
        yield claim(
            "Meanwhile Cluster API never disconnects",
            lambda count: count == 0,
            stack.disconnects(self.mirrored),
            stack.disconnects(self._unlinked),
            "with link: never",
        )

    def _applies(self, cluster: EksCluster, revision: int) -> bool:
        metadata, data = {"namespace": "default", "name": cluster.name}, {"revision": str(revision)}
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self._outcomes[cluster] = self._flux.push(cluster.namespace, cluster.name, [settings])["message"]
        found = cluster.workload.api.find("ConfigMap", "default", cluster.name)
        return found is not None and found["data"] == data
