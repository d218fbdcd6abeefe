"""Cluster API, the AWS provider and Flux share one Secret, with role sessions, no mirror and no sidecar."""

import re
from collections.abc import Iterator

from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.flux import Flux
from e2e.stack.install import Install
from e2e.stack.scenarios import EXPIRIES, SHORT_LIFETIME, SHORT_SYNC_PERIOD, TIME_TO_NOTICE, Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack


class IssuedToken(Scenario):
    title = "An issued token, beside Flux"

    def __init__(self, site: Site, flux: Flux) -> None:
        self._flux = flux
        self.issued = EksCluster("issued", "issued", site.plane, has_role=True, has_agent=False)
        # The control has no issued token, and its Flux object reads a mirror.
        self.unissued = EksCluster("unissued", "unissued", site.plane, has_role=True, has_agent=False)
        self.clusters = [self.issued, self.unissued]

    def prepare(self, stack: Stack) -> None:
        flags, values = ["--issue-tokens", "--probe-allow=127.0.0.1"], ["issuing.enabled=true"]
        self._installs = [
            Install(stack.site, "issued", ["issued"], flags, values, has_agent=False),
            Install(stack.site, "unissued", ["unissued"], has_agent=False),
        ]
        wait_for_condition(stack.site.api, "issued", self.issued.secret_name, "Issued", "TokenIssued")

    def play(self, stack: Stack) -> Iterator[Claim]:
        first = stack.secrets.latest(self.issued).token
        providers = []
        for cluster in self.clusters:
            stack.aws.shorten_sessions(cluster, SHORT_LIFETIME)
            # Not through `stack`, which would have the stand-in for EKS end the token that is in the Secret.
            start = stack.start_quick_provider if cluster is self.unissued else stack.aws.start_quick_provider
            providers.append(start(cluster.namespace, SHORT_SYNC_PERIOD, SHORT_LIFETIME))
        mirror = f"{self.unissued.secret_name}-mirror"
        self._flux.add("issued", "issued", self.issued.secret_name)
        self._flux.add("unissued", "unissued", mirror)
        wait_for(lambda: stack.site.api.find("Secret", "unissued", mirror), "the mirror")

        applied = 0
        for expiries in range(EXPIRIES + 1):
            stack.wait_until(expiries * SHORT_LIFETIME + TIME_TO_NOTICE, *providers)
            applied += self._applies(self.issued, expiries)
        yield claim(
            f"Cluster API never disconnects in {EXPIRIES} of the provider's expiries",
            lambda count: count == 0,
            stack.disconnects(self.issued),
            stack.disconnects(self.unissued),
            "with no issued token",
        )
        yield premise(
            f"Flux applies all {EXPIRIES + 1} revisions at the first try", applied == EXPIRIES + 1, applied
        )
        wait_for(
            lambda: stack.secrets.latest(self.issued).token == first, "the first issued token to be in place"
        )
        writes = self._installs[0].secret_writes(self.issued)
        yield premise(
            "The same token was put back after the provider's writes", writes > 2 * EXPIRIES, writes
        )
        errors = re.findall(r"^E\d{4} .*", providers[0].log, re.MULTILINE)
        # A token that it signs in the last moment of a role session is dead when it uses it.
        others = [error for error in errors if "asked for the client to provide credentials" not in error]
        text = "The provider logs no error, but for at most one refusal as each role session ends"
        yield premise(text, not others and len(errors) <= EXPIRIES, errors[:3])

        for install in self._installs:
            install.operator.kill()
        stack.wait_until(stack.elapsed + SHORT_LIFETIME + TIME_TO_NOTICE, *providers)
        yield claim(
            "With the operator killed for longer than a token lasts, Flux still applies",
            bool,
            self._applies(self.issued, EXPIRIES + 1),
            self._applies(self.unissued, EXPIRIES + 1),
            "through a mirror",
        )
        back = stack.secrets.latest(self.issued).token
        yield premise("By then the provider has put its own token back", back != first, back[:10])

    def _applies(self, cluster: EksCluster, revision: int) -> bool:
        metadata, data = {"namespace": "default", "name": cluster.name}, {"revision": str(revision)}
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self._flux.push(cluster.namespace, cluster.name, [settings])
        found = cluster.workload.api.find("ConfigMap", "default", cluster.name)
        return found is not None and found["data"] == data
