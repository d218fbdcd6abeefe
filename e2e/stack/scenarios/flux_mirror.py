"""Flux applies through the mirror, while Cluster API is healed on the source."""

from collections.abc import Iterator

from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.flux import Flux
from e2e.stack.install import Install
from e2e.stack.scenarios import EXPIRIES, SHORT_LIFETIME, SHORT_SYNC_PERIOD, TIME_TO_NOTICE, Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack

_PROVIDER = _NAMESPACE = "flux"


class FluxMirror(Scenario):
    title = "Flux and Cluster API on one cluster"

    def __init__(self, site: Site, flux: Flux) -> None:
        self._flux = flux
        self._outcomes: dict[EksCluster, str] = {}
        self.mirrored = EksCluster(_NAMESPACE, "mirrored", site.plane, _PROVIDER)
        self.forced = EksCluster(_NAMESPACE, "forced", site.plane, link="always")
        self.unlinked = EksCluster(_NAMESPACE, "flux-unlinked", site.plane, _PROVIDER, link="never")
        self.clusters = [self.mirrored, self.forced, self.unlinked]

    def prepare(self, stack: Stack) -> None:
        Install(stack.site, "flux", [_NAMESPACE])

    def play(self, stack: Stack) -> Iterator[Claim]:
        provider = stack.start_provider(_PROVIDER, SHORT_SYNC_PERIOD, SHORT_LIFETIME)
        mirror = f"{self.mirrored.secret_name}-mirror"
        self._flux.add(_NAMESPACE, self.mirrored.name, mirror)
        self._flux.add(_NAMESPACE, self.forced.name, self.forced.secret_name)
        wait_for(lambda: stack.site.api.find("Secret", _NAMESPACE, mirror), "the mirror")

        applied, applied_from_source = 0, 0
        for expiries in range(EXPIRIES + 1):
            stack.wait_until(expiries * SHORT_LIFETIME + TIME_TO_NOTICE, provider)
            applied += self._applies(self.mirrored, expiries)
            applied_from_source += self._applies(self.forced, expiries)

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
            "Meanwhile Cluster API never disconnects",
            lambda count: count == 0,
            stack.disconnects(self.mirrored),
            stack.disconnects(self.unlinked),
            "with link: never",
        )
        provider.close()

    def _applies(self, cluster: EksCluster, revision: int) -> bool:
        metadata, data = {"namespace": "default", "name": cluster.name}, {"revision": str(revision)}
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self._outcomes[cluster] = self._flux.push(_NAMESPACE, cluster.name, [settings])["message"]
        found = cluster.workload.api.find("ConfigMap", "default", cluster.name)
        return found is not None and found["data"] == data
