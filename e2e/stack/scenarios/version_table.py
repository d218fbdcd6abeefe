"""credhealer's table of versions says of this Cluster API what its manager really does with a `tokenFile`."""

from collections.abc import Iterator

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.invariants import condition
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, premise
from e2e.stack.install import Install
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack

_NAMESPACE = "versions"


class VersionTable(Scenario):
    title = "The table of versions that accept a link"

    def play(self, stack: Stack) -> Iterator[Claim]:
        site, plane, manager = stack.site, stack.site.plane, stack.cluster_api
        site.api.new_namespace(_NAMESPACE)
        Install(site, _NAMESPACE, [_NAMESPACE])
        served = Provider(site.api, _NAMESPACE, "served", plane.server, plane.ca).create()
        by_hand = Provider(site.api, _NAMESPACE, "linked-by-hand", plane.server, plane.ca)
        user = {"token": eks_token(), "tokenFile": str(site.token_root / "missing")}
        value = manifests.kubeconfig(plane.server, plane.ca, user)
        site.api.create(manifests.cluster_secret(_NAMESPACE, by_hand.name, value))
        site.api.create(by_hand.cluster())

        wait_for(lambda: manager.connects(served), "the manager to connect with the provider's kubeconfig")
        # A first attempt may fail before the manager's cache has the Secret, and the next comes 30 s later.
        wait_for(lambda: manager.connects(by_hand) or len(manager.times_of("Connect failed", by_hand)) > 1)
        accepts, reason = (
            bool(manager.connects(by_hand)),
            condition(served.health(), "Reloadable").get("reason"),
        )
        yield premise(
            "credhealer links a Secret exactly if this Cluster API accepts a tokenFile",
            reason == ("Linked" if accepts else "UnsupportedConsumer"),
            f"{site.release.version} {'accepts' if accepts else 'refuses'} it, and Reloadable is {reason}",
        )
