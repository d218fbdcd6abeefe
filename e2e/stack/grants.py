"""The real Flux and the real Argo CD with the grants of docs/examples, and a revocation beside Cluster API.

The real provider keeps one Cluster's Secret, and a stand-in those that must rotate on demand. An operator
with grants serves every namespace, so these cannot share the other scenarios' stack.
"""

import json
import time
from collections.abc import Iterator
from functools import partial

from credhealer.core.expiry import read_token
from e2e.cluster import EXAMPLES
from e2e.local import manifests
from e2e.local.hand_made import answer_to
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider, wait_for_condition
from e2e.local.wait import wait_for
from e2e.stack import revocation, say
from e2e.stack.argo_cd import APPLICATION, NAMESPACE, TARGET, ArgoCd
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.flux import Flux
from e2e.stack.install import Install
from e2e.stack.site import Site
from e2e.stack.stack import Stack

_ROTATIONS = 20
_SHORTEST_LIFE = 600  # that the TokenRequest API grants


def example(name: str) -> Manifest:
    return manifests.load((EXAMPLES / "grants" / f"{name}.yaml").read_text())


def _has(workload: ControlPlane, name: str, revision: int | None) -> bool:
    """Returns whether that ConfigMap is at that revision, or with None whether it is absent."""
    found = workload.api.find("ConfigMap", TARGET, name)
    return (found and int(found["data"]["revision"])) == revision


def _is_going(found: Manifest | None) -> bool:
    # No garbage collector runs here, so a deletion in the foreground never finishes.
    return found is None or "deletionTimestamp" in found["metadata"]


def _cluster(site: Site, name: str, workload: ControlPlane, labels: dict[str, str]) -> Provider:
    made = Provider(site.api, "fleet", name, workload.server, workload.ca).create()
    site.api.patch("Cluster", "fleet", name, {"metadata": {"labels": labels}})
    return made


def run(site: Site, with_argo_cd: bool) -> dict[str, list[Claim]]:
    workload, flux = site.new_plane("workload"), Flux(site)
    workload.api.new_namespace(TARGET)
    eks = EksCluster("fleet", "eks", workload, has_agent=False)
    stack = Stack(site, [eks])
    stack.aws.start_provider()
    flags = ["--grants", "--issue-tokens", "--probe-allow=127.0.0.1"]
    values = ["grants.enabled=true", "issuing.enabled=true"]
    install = Install(
        site, "grants", [], flags, values, has_webhook=True, has_default_rate_limit=True, has_agent=False
    )
    prod = _cluster(site, "prod", workload, {"env": "prod"})
    claims = {"Flux, through a grant for one namespace": list(_with_flux(site, flux, prod, workload))}
    revoking = revocation.play(stack, install, flux, eks, TARGET)
    if with_argo_cd:
        argo = ArgoCd(site)
        claims["Argo CD, through a grant"] = list(_with_argo_cd(site, argo, prod, workload))
        revoking = _beside_argo_cd(site, argo, workload, revoking)
    claims["credhealer revoke --all"] = list(revoking)
    if with_argo_cd:
        claims["Argo CD, as its grant goes on"] = [
            *_moving_and_deleting(site, argo),
            *_renewal(site, argo, install, workload),
        ]
    return claims


def _with_flux(site: Site, flux: Flux, prod: Provider, workload: ControlPlane) -> Iterator[Claim]:
    def apply(namespace: str) -> Manifest:
        metadata = {"namespace": namespace, "name": "by-flux"}
        return flux.push("fleet", "prod", [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}])

    site.api.create(example("flux"))
    prod.wait_for_condition("Granted", "Granted")
    flux.add("fleet", "prod", "prod-flux")
    _, refused = apply(TARGET), apply("default")["message"]
    inside, outside = (bool(workload.api.find("ConfigMap", one, "by-flux")) for one in (TARGET, "default"))
    yield claim("It applies in that namespace", bool, inside, outside, "in another")
    yield premise("There it is forbidden", "forbidden" in refused.lower(), refused)


def _argos_token(site: Site) -> str:
    config = manifests.secret_value(site.api.get("Secret", NAMESPACE, "fleet-prod"), "config")
    return str(json.loads(config)["bearerToken"])


def _with_argo_cd(site: Site, argo: ArgoCd, prod: Provider, workload: ControlPlane) -> Iterator[Claim]:
    def has_rebuilt_since(count: int) -> bool:
        return argo.rebuilds(copied) > count

    grant = example("argo-cd")
    site.api.create(grant | {"spec": grant["spec"] | {"tokenLife": f"{_SHORTEST_LIFE}s"}})
    wait_for(lambda: site.api.find("Secret", NAMESPACE, "fleet-prod"), "the grant's Secret")
    # Argo CD knows a cluster by its URL, so the control is the same server under another name.
    copied = workload.server.replace("127.0.0.1", "localhost")
    argo.register("copied", copied, workload.ca, prod.token, {"env": "copied"})
    for name in ("prod", "copied"):
        argo.deploy_to(name, {"env": name})
    synced = [comes_true(partial(_has, workload, name, 0), 120) for name in ("prod", "copied")]
    yield premise("It syncs an Application to the granted cluster, and to the control", all(synced), synced)

    say(f"The provider rotates {_ROTATIONS} times")
    for _ in range(_ROTATIONS):
        before = argo.rebuilds(copied)
        argo.register("copied", copied, workload.ca, prod.rotate(), {"env": "copied"})
        comes_true(partial(has_rebuilt_since, before), 10)
    yield claim(
        f"In {_ROTATIONS} rotations it never rebuilds that cluster's cache",
        lambda count: count == 0,
        argo.rebuilds(workload.server),
        argo.rebuilds(copied),
        "with a copied token",
    )


def _beside_argo_cd(
    site: Site, argo: ArgoCd, workload: ControlPlane, revoking: Iterator[Claim]
) -> Iterator[Claim]:
    leaked = manifests.kubeconfig(workload.server, workload.ca, _argos_token(site))
    yield from revoking
    answer = answer_to(leaked, "/api")
    argo.push("prod", 1)
    is_synced = comes_true(lambda: _has(workload, "prod", 1))
    yield premise(
        "Argo CD's old token is refused, and it still syncs", answer == 401 and is_synced, (answer, is_synced)
    )


def _renewal(site: Site, argo: ArgoCd, install: Install, workload: ControlPlane) -> Iterator[Claim]:
    first, before = _argos_token(site), argo.rebuilds(workload.server)
    first_ends = read_token(first).validity.end or 0
    say("Waiting for the renewal, and then for the first token to end")
    yield premise(
        "The token is renewed",
        comes_true(lambda: _argos_token(site) != first, _SHORTEST_LIFE),
        "at half of 600 s",
    )
    install.operator.kill()
    time.sleep(max(first_ends + 75 - time.time(), 0))  # an API server allows a minute for clocks
    argo.push("prod", 2)
    is_synced = comes_true(lambda: _has(workload, "prod", 2))
    yield premise("With the first token ended and the operator killed, it still syncs", is_synced, is_synced)
    rebuilds = argo.rebuilds(workload.server) - before
    yield premise("The renewal cost one rebuild", rebuilds == 1, rebuilds)


def _moving_and_deleting(site: Site, argo: ArgoCd) -> Iterator[Claim]:
    """Moves a copied Secret to a grant and deletes that grant, beside Secrets that are deleted or
    relabelled."""

    def application(name: str) -> str | None:
        found = site.api.find(APPLICATION, NAMESPACE, name)
        return found["metadata"]["uid"] if found else None

    def is_deleted(name: str) -> bool:
        return _is_going(site.api.find(APPLICATION, NAMESPACE, name))

    other = site.new_plane("other")
    other.api.new_namespace(TARGET)
    moving = _cluster(site, "moving", other, {"moves": "yes"})
    servers = {"moving": "127.0.0.1", "deleted": "localhost", "relabelled": "LOCALHOST"}
    for name, host in servers.items():
        argo.register(name, other.server.replace("127.0.0.1", host), other.ca, moving.token, {"case": name})
        argo.deploy_to(name, {"case": name})
    wait_for(lambda: all(_has(other, name, 0) for name in servers), "Argo CD to sync all three")
    before = application("moving")

    site.api.delete("Secret", NAMESPACE, "cluster-deleted")
    site.api.patch("Secret", NAMESPACE, "cluster-relabelled", {"metadata": {"labels": {"case": None}}})
    for name, what in (("deleted", "is deleted"), ("relabelled", "loses its label")):
        is_gone = comes_true(partial(is_deleted, name))
        is_emptied = _is_going(other.api.find("ConfigMap", TARGET, name))
        figure = f"Application deleted: {is_gone}; its ConfigMap deleted: {is_emptied}"
        yield premise(
            f"When a cluster's Secret {what}, the ApplicationSet deletes the Application", is_gone, figure
        )

    adoption = {"metadata": {"annotations": {"credhealer.io/adopt-by-grant": "moved"}}}
    site.api.patch("Secret", NAMESPACE, "cluster-moving", adoption)
    grant = example("argo-cd")
    grant["metadata"]["name"], grant["spec"]["clusters"]["selector"] = (
        "moved",
        {"matchLabels": {"moves": "yes"}},
    )
    grant["spec"]["secret"]["name"] = "cluster-{cluster}"
    site.api.create(grant)
    wait_for(lambda: site.api.get("CredentialGrant", None, "moved").get("status", {}).get("readyClusters"))
    other.tokens.allow(moving.token, 0)
    moving.rotate()
    time.sleep(12)  # for which the API server remembers that the copied token was good
    argo.push("moving", 1)
    is_synced = comes_true(lambda: _has(other, "moving", 1))
    yield premise(
        "A grant adopts a copied Secret. The same Application goes on syncing once the copied token is dead",
        is_synced and application("moving") == before,
        is_synced,
    )

    site.api.delete("CredentialGrant", None, "moved")
    wait_for_condition(site.api, NAMESPACE, "cluster-moving", "Ready", "GrantEnded")
    is_lost = comes_true(lambda: application("moving") != before or not _has(other, "moving", 1), 20)
    yield claim(
        "Deleting the grant deletes no Application",
        bool,
        not is_lost,
        bool(application("deleted")),
        "deleting the Secret",
    )
