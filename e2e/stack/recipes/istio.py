"""The real istiod, with a remote cluster that it reaches through docs/examples/grants/istio.yaml.

Each control is the same API server, which istiod knows under another cluster name. Days pass on the
operator's clock alone.
"""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import urllib3

from credhealer.core.names import WATCHED_SINCE_ANNOTATION
from e2e.local import manifests
from e2e.local.api import Api
from e2e.local.hand_made import ISTIO
from e2e.local.manifests import Manifest
from e2e.local.process import free_port
from e2e.local.wait import wait_for
from e2e.stack import say, upstream
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.granted_cluster import NAME, NAMESPACE, GrantedCluster
from e2e.stack.grants import example
from e2e.stack.hand_made.token_uses import secret_of
from e2e.stack.site import Site
from e2e.tools import module_folder, prefetch, tool

_SYSTEM, _SECRET = "istio-system", f"istio-remote-secret-{NAME}"
_COPIED = "copied"  # the control that keeps the grant's first token
_DAY = 86400
_NEEDED_TO_SYNC = (
    "secrets",
    "configmaps",
    "namespaces",
    "nodes",
    "pods",
    "services",
    "endpointslices",
    "customresourcedefinitions",
    "workloadentries",
    "gateways",
)
# A cluster of the mesh has these, and istiod lists some kinds only where their CRDs exist.
_CRD_FILES = (
    "manifests/charts/base/files/crd-all.gen.yaml",
    "tests/integration/pilot/testdata/gateway-api-crd.yaml",
)
_CRDS = ("workloadentries.networking.istio.io", "gateways.gateway.networking.k8s.io")


def download() -> None:
    prefetch(["istiod"])
    _module()


def run(site: Site) -> dict[str, list[Claim]]:
    def granted() -> bytes:
        return manifests.secret_value(site.api.get("Secret", _SYSTEM, _SECRET), NAME)

    cluster, istiod = GrantedCluster(site), Istiod(site)
    cluster.workload.start_token_controller()
    crds = [crd for file in _CRD_FILES for crd in upstream.documents((_module() / file).read_text())]
    cluster.workload.api.install_crds(crd for crd in crds if crd["metadata"]["name"] in _CRDS)
    _add_service(cluster.workload.api, "old")
    cluster.grant(example("istio"))
    istiod.register(_COPIED, first := granted())
    return {
        "istiod, through a grant": list(_syncing(site.api, cluster, istiod)),
        "istiod, when the token is renewed": list(_renewing(site.api, cluster, istiod, first)),
        "istiod, when the tokens are revoked": list(_revoking(cluster, istiod, first, granted())),
    }


def _module() -> Path:
    return module_folder("istio.io/istio", "istiod")


class Istiod:
    """Runs in the management cluster, and is read through its debug pages."""

    def __init__(self, site: Site) -> None:
        self._api, self._address = site.api, f"127.0.0.1:{free_port()}"
        account = site.plane.account(site.api.new_namespace(_SYSTEM), "istiod")
        command = [
            str(tool("istiod")),
            "discovery",
            f"--kubeconfig={account.kubeconfig}",
            f"--httpAddr={self._address}",
            f"--grpcAddr=127.0.0.1:{free_port()}",
            "--monitoringAddr=",
            "--httpsAddr=",
            "--secureGRPCAddr=",
            "--ctrlz_port=0",
        ]
        environment = {
            "POD_NAMESPACE": _SYSTEM,
            "POD_NAME": "istiod",
            "CLUSTER_ID": "management",
            "CLOUD_PLATFORM": "none",
            "INJECT_ENABLED": "false",
            "VALIDATION_WEBHOOK_CONFIG_NAME": "",
            "ENABLE_DEBUG_ENDPOINT_AUTH": "false",
        }
        (scratch := site.folder / "istiod").mkdir()
        self._process = site.run("istiod", command, environment, scratch)
        self._process.wait_for(self._is_ready, "it was ready")

    def register(self, cluster: str, kubeconfig: bytes) -> None:
        """Writes a remote Secret by hand."""
        # A grant does not register a server that istiod already has under another Secret.
        renamed = kubeconfig.replace(b"//127.0.0.1:", b"//localhost:")
        self._api.create(manifests.secret(_SYSTEM, cluster, {cluster: renamed}, labels=ISTIO))

    def sync_status(self, cluster: str) -> str | None:
        return next((one["syncStatus"] for one in self._debug("clusterz") if one["id"] == cluster), None)

    def has_endpoints(self, cluster: str, service: str) -> bool:
        """Returns whether it would send proxies to that Service's endpoints in that cluster."""
        found = self._debug("endpointShardz").get(f"{service}.default.svc.cluster.local", {})
        return bool(found.get("default", {}).get("Shards", {}).get(f"Kubernetes/{cluster}"))

    def takeovers(self, cluster: str) -> int:
        """Returns how often a new client for that cluster has synced and replaced the one before."""
        return self._process.log.count(f"cluster {cluster} synced, replacing registry")

    def forbidden(self, cluster: str) -> set[str]:
        """Returns the resources that the cluster has refused to list or watch for it."""
        return set(re.findall(rf'in cluster {cluster}: .* cannot \w+ resource "(\w+)"', self._process.log))

    def is_unauthorized(self, cluster: str) -> bool:
        """Returns whether the cluster has answered a request for its endpoints with a 401."""
        return bool(re.search(rf"in cluster {cluster}: .*EndpointSlice.*Unauthorized", self._process.log))

    def _debug(self, page: str) -> Any:
        return urllib3.request("GET", f"http://{self._address}/debug/{page}", retries=False).json()

    def _is_ready(self) -> bool:
        try:
            return urllib3.request("GET", f"http://{self._address}/ready", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False


def _add_service(api: Api, name: str) -> None:
    """Creates a Service with one endpoint, which nothing contacts."""
    metadata, ports = {"namespace": "default", "name": name}, [{"name": "http", "port": 80}]
    api.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}})
    api.create(
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": metadata | {"labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": ["192.0.2.1"]}],
            "ports": ports,
        }
    )


def _without(resource: str) -> Manifest:
    """Returns the example without that resource, and with a Secret that istiod does not read."""
    grant = example("istio")
    grant["metadata"]["name"], grant["spec"]["secret"] = f"no-{resource}", {"format": "Kubeconfig"}
    rules = [
        rule | {"resources": [one for one in rule["resources"] if one != resource]}
        for rule in grant["spec"]["access"]["rules"]
    ]
    grant["spec"]["access"]["rules"] = [rule for rule in rules if rule["resources"]]
    return grant


def _syncing(api: Api, cluster: GrantedCluster, istiod: Istiod) -> Iterator[Claim]:
    def has_given_up_or_synced(name: str) -> bool:
        return istiod.sync_status(name) in ("timeout", "synced")

    cluster.grant(*map(_without, _NEEDED_TO_SYNC))
    # These stay to the end. When the Secret of a cluster that never synced is deleted, istiod can hang.
    controls = [f"no-{resource}" for resource in _NEEDED_TO_SYNC]
    for control in controls:
        istiod.register(control, manifests.secret_value(api.get("Secret", NAMESPACE, f"{NAME}-{control}")))
    say("Waiting for istiod to sync each cluster, or to give up after its 30 s")
    comes_true(lambda: all(map(has_given_up_or_synced, [NAME, _COPIED, *controls])), 120)
    for resource, control in zip(_NEEDED_TO_SYNC, controls, strict=True):
        yield claim(
            f"It syncs the cluster, for which it needs {resource}",
            lambda status: status == "synced",
            istiod.sync_status(NAME),
            istiod.sync_status(control),
            "without that right",
        )
    refused = {one: istiod.forbidden(f"no-{one}") for one in _NEEDED_TO_SYNC}
    yield premise(
        "Each control is refused that right alone",
        all(found == {one} for one, found in refused.items()),
        refused,
    )


def _keeps_endpoints(istiod: Istiod, replace_token: Callable[[], None]) -> Iterator[Claim]:
    """Has the token replaced, and looks at istiod's endpoints until it has changed over."""
    before, looks = istiod.takeovers(NAME), []

    def has_taken_over() -> bool:
        has = istiod.takeovers(NAME) > before
        looks.append(istiod.has_endpoints(NAME, "old"))
        return has

    with ThreadPoolExecutor(1) as pool:
        replacing = pool.submit(replace_token)
        is_synced = comes_true(has_taken_over, 120)
        replacing.result()
    yield premise("It syncs again with the new token", is_synced, is_synced)
    yield premise(
        "It keeps a Service's endpoints meanwhile", all(looks), f"in {sum(looks)} of {len(looks)} looks"
    )


def _renewing(api: Api, cluster: GrantedCluster, istiod: Istiod, first: bytes) -> Iterator[Claim]:
    """The copy stands for an istiod that has missed the new token."""

    def marks() -> Manifest:
        name = secret_of(manifests.user_of(first)["token"])
        metadata = cluster.workload.api.get("Secret", "kube-system", name)["metadata"]
        return {**metadata.get("labels", {}), **metadata["annotations"]}

    def readers_to_restart() -> list[str]:
        status = api.get("CredentialHealth", NAMESPACE, f"{NAME}-kubeconfig")["status"]
        return [
            one["readers"] for one in status.get("tokensInUse", []) if one["secret"] == f"{_SYSTEM}/{_SECRET}"
        ]

    say("Letting 46 days pass, and then 90")
    yield from _keeps_endpoints(istiod, partial(cluster.clock.skew, 46 * _DAY))
    cluster.clock.skew(89.1 * _DAY)
    wait_for(lambda: WATCHED_SINCE_ANNOTATION in marks(), "the operator to watch the first token's use")
    cluster.workload.restart()  # in place of the minutes after which istiod renews its watches
    wait_for(lambda: "kubernetes.io/legacy-token-last-used" in marks(), "istiod to use the first token")
    cluster.clock.skew(90.2 * _DAY)
    is_reported = comes_true(readers_to_restart, 120)
    yield premise(
        "A token that it still uses at the end of its life is reported", is_reported, readers_to_restart()
    )
    _add_service(cluster.workload.api, "renewed")
    seen = [comes_true(partial(istiod.has_endpoints, one, "renewed"), 120) for one in (NAME, _COPIED)]
    yield premise("It sees a new Service, through the grant and through that token", all(seen), seen)


def _revoking(cluster: GrantedCluster, istiod: Istiod, first: bytes, last: bytes) -> Iterator[Claim]:
    say("Revoking")
    yield from _keeps_endpoints(istiod, partial(cluster.revoke, "istio"))
    answers = cluster.cut_off(first, last)
    yield premise("The earlier tokens are refused", set(answers) == {401}, answers)
    _add_service(cluster.workload.api, "new")
    is_seen = comes_true(lambda: istiod.has_endpoints(NAME, "new"), 120)
    is_refused = comes_true(lambda: istiod.is_unauthorized(_COPIED), 120)
    yield premise("Through the copy, istiod has tried again and got a 401", is_refused, is_refused)
    yield claim(
        "It sees a new Service", bool, is_seen, istiod.has_endpoints(_COPIED, "new"), "through the copy"
    )
    is_kept = istiod.has_endpoints(NAME, "old")
    yield premise("It still has the first Service's endpoints", is_kept, is_kept)
    yield premise("It was never refused a right", not istiod.forbidden(NAME), sorted(istiod.forbidden(NAME)))
