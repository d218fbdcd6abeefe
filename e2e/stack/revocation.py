"""One `credhealer revoke --all`, beside the real Cluster API, AWS provider and Flux."""

import time
from collections.abc import Iterator

from e2e.local import manifests
from e2e.local.hand_made import answer_to
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from e2e.stack import say
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.flux import Flux
from e2e.stack.install import Install
from e2e.stack.stack import Stack

_LONGEST = 30
# Seconds. An API server caches a good token for 10, and Cluster API probes each cluster as often.
_CACHE_AND_PROBE = 12


def play(stack: Stack, install: Install, flux: Flux, cluster: EksCluster, target: str) -> Iterator[Claim]:
    """The cluster has an issued token, and Flux's grant for the namespace `target`."""
    api, manager, granted = stack.site.api, stack.cluster_api, f"{cluster.name}-flux"

    def applies(revision: str) -> list[bool]:
        """Has Flux apply through the issued token, and through the grant."""
        results = []
        for name in ("by-issued-token", "by-grant"):
            metadata, data = {"namespace": target, "name": name}, {"revision": revision}
            settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            results.append(flux.push(cluster.namespace, name, [settings])["status"] == "True")
        return results

    for type_, reason in (("Issued", "TokenIssued"), ("Granted", "Granted")):
        wait_for_condition(api, cluster.namespace, cluster.secret_name, type_, reason)
    wait_for(lambda: install.operator.metric("credhealer_webhook_working") == 1, "the webhook to work")
    stack.connect_once_linked()  # with the issued token, and not with the provider's first one
    flux.add(cluster.namespace, "by-issued-token", cluster.secret_name)
    flux.add(cluster.namespace, "by-grant", granted)
    yield premise("Flux applies with both tokens", all(before := applies("before")), before)

    leaked = [api.get("Secret", cluster.namespace, name) for name in (cluster.secret_name, granted)]
    api.delete("Secret", cluster.namespace, granted)
    time.sleep(_CACHE_AND_PROBE)
    control = [answer_to(manifests.secret_value(one), "/api") for one in leaked]
    leaked.append(wait_for(lambda: api.find("Secret", cluster.namespace, granted), "the grant's Secret"))

    say("Revoking")
    started = time.monotonic()
    done = install.command("revoke", "--all", "--yes")
    seconds = round(time.monotonic() - started, 1)
    answers = [answer_to(manifests.secret_value(one), "/api") for one in leaked]
    yield premise(
        f"The command succeeds within {_LONGEST} s", done.returncode == 0 and seconds <= _LONGEST, seconds
    )
    yield claim(
        "By then every old token is refused",
        lambda found: set(found) == {401},
        answers,
        control,
        "after deleting the grant's Secret",
    )
    yield premise("Flux's next reconcile succeeds with both", all(after := applies("after")), after)
    manager.process.wait_for(lambda: manager.connects(cluster) > 1, "it connected again")
    time.sleep(2 * _CACHE_AND_PROBE)
    counts = stack.disconnects(cluster), manager.connects(cluster) - 1
    yield premise("Cluster API disconnects once, and reconnects once", counts == (1, 1), counts)
