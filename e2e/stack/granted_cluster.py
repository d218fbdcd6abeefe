"""One workload cluster in the examples' namespace, beside an operator that serves grants."""

from collections.abc import Sequence

from e2e.local import manifests
from e2e.local.hand_made import answer_to
from e2e.local.manifests import Manifest
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from e2e.stack.install import Install
from e2e.stack.site import Site

NAMESPACE, NAME = "fleet", "prod"


class GrantedCluster:
    """A stand-in for the provider keeps its Secret. `args` go to its API server."""

    def __init__(self, site: Site, args: Sequence[str] = ()) -> None:
        self._api, self.workload = site.api, site.new_plane("workload", args=args)
        site.api.install_crds([manifests.cluster_crd()])
        site.api.new_namespace(NAMESPACE)
        # Setting the clock ahead would not shorten the drain.
        flags = ["--grants", "--probe-allow=127.0.0.1", "--issued-token-drain=0"]
        values = ["grants.enabled=true"]
        self._install = Install(
            site, "grants", [], flags, values, skew=0, has_default_rate_limit=True, has_agent=False
        )
        self.clock = self._install.clock
        # This token states no expiry, so the operator goes on using it when its clock is set ahead.
        server, ca, token = self.workload.server, self.workload.ca, self.workload.admin_token
        Provider(site.api, NAMESPACE, NAME, server, ca, issue=lambda _: token).create()

    def grant(self, *grants: Manifest) -> None:
        """Creates the grants, and waits until each is ready in this cluster."""

        def is_ready(grant: Manifest) -> bool:
            found = self._api.get("CredentialGrant", None, grant["metadata"]["name"])
            return bool(found.get("status", {}).get("readyClusters"))

        for grant in grants:
            self._api.create(grant)
        wait_for(lambda: all(map(is_ready, grants)), "the grants to be ready")

    def revoke(self, grant: str) -> None:
        """Returns once the grant's Secret has a new token."""
        done = self._install.command("revoke", "--grant", grant, "--yes")
        if done.returncode:
            raise ChildProcessError(f"credhealer revoke: {done.stdout}{done.stderr}")

    def cut_off(self, *revoked: bytes) -> list[int]:
        """Ends all watches, which outlive their tokens, and returns the status that each kubeconfig gets."""
        self.workload.restart()
        return [answer_to(kubeconfig, "/api") for kubeconfig in revoked]
