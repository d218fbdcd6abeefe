"""Cluster API's providers that keep connections to workload clusters, and the values that wire them."""

import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from credhealer.core.api.metadata import label
from credhealer.remedies.token_file.consumers import wiring
from credhealer.remedies.token_file.consumers.deployments import PROVIDER_LABEL, Consumer
from credhealer.remedies.token_file.consumers.versions import CLUSTER_API, ISSUE_TOKENS, Manager, manager_of

_CORE, _BOOTSTRAP, _CONTROL_PLANE = (name for name, _ in CLUSTER_API.controllers)
_K0SMOTRON = "k0smotron-controller-manager"

# The chart's `consumers.clusterAPI`, and its `consumers.presets`. A test checks that they match.
CONTROLLERS = {
    Consumer("capi-system", _CORE): "core",
    Consumer("capi-kubeadm-bootstrap-system", _BOOTSTRAP): "kubeadmBootstrap",
    Consumer("capi-kubeadm-control-plane-system", _CONTROL_PLANE): "kubeadmControlPlane",
}
PRESETS = {
    Consumer("cattle-capi-system", _CORE): "rancherTurtles",
    Consumer("kubeadm-bootstrap-system", _BOOTSTRAP): "clusterAPIOperator",
    Consumer("kubeadm-control-plane-system", _CONTROL_PLANE): "clusterAPIOperator",
    Consumer("capz-system", "capz-controller-manager"): "azure",
    Consumer("capv-system", "capv-controller-manager"): "vsphere",
    Consumer("capd-system", "capd-controller-manager"): "docker",
    Consumer("rke2-control-plane-system", "rke2-control-plane-controller-manager"): "rke2",
    Consumer("cacppt-system", "cacppt-controller-manager"): "talos",
    **{
        Consumer("k0smotron", _K0SMOTRON + part): "k0smotron"
        for part in ("", "-bootstrap", "-control-plane", "-infrastructure")
    },
}
# clusterctl sets the label from the name that its user gave the provider, so either may tell.
_NAMES = {consumer.name for consumer in (*CONTROLLERS, *PRESETS)}
_LABELS = (
    "infrastructure-vsphere",
    "infrastructure-docker",
    "control-plane-rke2",
    "control-plane-talos",
)
# Whoever may make a Deployment may label it as a provider. All those above together come to fewer than this.
MOST_IN_A_NAMESPACE = 16
_LONGEST_NAMESPACE = 63


class Provider(NamedTuple):
    consumer: Consumer
    label: str
    namespace_served: str = ""  # by its --namespace; empty for all
    account: str = "default"
    needs_agent: bool = True  # it runs, and has none
    manager: Manager | None = None  # if its version decides whether a Secret may be linked

    @property
    def is_local(self) -> bool:
        """Whether it serves only the namespace that it runs in."""
        return self.namespace_served == self.consumer.namespace

    @property
    def is_core(self) -> bool:
        return self.manager is not None and self.manager.is_core

    @property
    def refuses_links(self) -> bool:
        return self.manager is not None and bool(self.manager.refusal())

    @property
    def possible_scopes(self) -> tuple[str, ...]:
        """The namespace that it claims to serve, and then its own if that is among them. "" is all."""
        return (self.namespace_served,) if self.namespace_served else ("", self.consumer.namespace)

    @property
    def problem(self) -> str:
        return (
            f"{self.consumer} connects to workload clusters and has no agent, so each expiry costs it a "
            f"reconnect. To heal with issued tokens, {ISSUE_TOKENS}. To give it the agent instead, add "
            f"to the chart's values: {json.dumps(values_that_wire([self.consumer]))}"
        )


def provider_of(deployment: wiring.Manifest) -> Provider | None:
    """Returns the Deployment as a Provider if it runs a ClusterCache, or else None."""
    metadata, kind = deployment["metadata"], label(deployment, PROVIDER_LABEL) or ""
    consumer = Consumer(metadata["namespace"], metadata["name"])
    manager = manager_of(consumer, deployment)
    is_known = manager or consumer.name in _NAMES or kind in _LABELS or kind.endswith("-k0smotron")
    if not is_known or "deletionTimestamp" in metadata:
        return None
    served = _namespace_served(wiring.consumer_container(deployment, None) or {})
    if len(served) > _LONGEST_NAMESPACE:  # no such namespace can exist
        return None
    account = wiring.pod_spec(deployment).get("serviceAccountName") or "default"
    needs_agent = deployment["spec"].get("replicas") != 0 and not wiring.has_agent(deployment)
    return Provider(consumer, kind, served, account, needs_agent, manager)


def _namespace_served(manager: wiring.Manifest) -> str:
    words = " ".join((*manager.get("command", ()), *manager.get("args", ()))).replace("=", " ").split(" ")
    given = [value for flag, value in pairwise(words) if flag == "--namespace"]
    # The kubelet fills in a $(VARIABLE), which may be any namespace.
    return given[-1] if given and "$" not in given[-1] else ""


def providers_of(namespace: str, providers: Iterable[Provider]) -> tuple[Provider, ...]:
    return tuple(one for one in providers if one.namespace_served in ("", namespace))


def managers_of(namespace: str, providers: Iterable[Provider]) -> tuple[Manager, ...]:
    return tuple(one.manager for one in providers_of(namespace, providers) if one.manager)


def values_that_wire(consumers: Iterable[Consumer]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for consumer in consumers:
        if part := CONTROLLERS.get(consumer):
            values.setdefault("clusterAPI", {"enabled": True})[part] = {"enabled": True}
        elif preset := PRESETS.get(consumer):
            values.setdefault("presets", {})[preset] = True
        else:
            values.setdefault("extra", []).append({"namespace": consumer.namespace, "name": consumer.name})
    return {"consumers": values} if values else {}
