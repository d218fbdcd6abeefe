"""What one test module puts on the cluster: namespaces, providers, consumers and releases."""

import os
import secrets
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from e2e.cluster import pods
from e2e.cluster.consumer import Consumer
from e2e.cluster.release import Release
from e2e.local import manifests
from e2e.local.api import Api, ApiError
from e2e.local.eks import LIFETIME
from e2e.local.provider import Provider, Rotation, Style
from e2e.local.wait import wait_for

ROTATION_PERIOD = 5
# client-go rereads a token file every 50 s, and the server honours a token for up to 10 s too long.
# So a token that lives this long leaves a healed client some 25 s to spare.
SHORT_LIFETIME = 80


class Scene:
    def __init__(self, api: Api, cleanup: ExitStack) -> None:
        self.api, self.cleanup = api, cleanup
        self.namespaces: list[str] = []

    def namespace(self, purpose: str, exact: bool = False) -> str:
        """A new namespace that enforces Pod Security `restricted`."""
        name = purpose if exact else f"{purpose}-{secrets.token_hex(3)}"
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        self.adopt(name)
        wait_for(lambda: self.api.find("ServiceAccount", name, "default"), f"{name} to admit pods")
        return name

    def adopt(self, namespace: str) -> None:
        """Has that namespace reported on after a failure, and deleted at the end."""
        self.namespaces.append(namespace)
        self.cleanup.callback(self.delete, "Namespace", namespace)

    def delete(self, kind: str, name: str) -> None:
        if self.api.find(kind, None, name):
            self.api.delete(kind, None, name)

    def provider(
        self, namespace: str, name: str, style: Style = "aws", lifetime: float = LIFETIME, **settings: Any
    ) -> Provider:
        """Writes a Secret for the workload cluster and, unless `cluster` is false, its Cluster."""
        server, ca = os.environ["E2E_WORKLOAD_SERVER"], os.environ["E2E_WORKLOAD_CA"].encode()
        # No owner, unless the test makes one: the garbage collector here is real.
        settings.setdefault("ownerReferences", [])
        return Provider(self.api, namespace, name, server, ca, style, lifetime).create(**settings)

    def connect_on_link(self, provider: Provider, *consumers: Consumer) -> None:
        """Creates the Cluster once its Secret is linked, so that the very first connection has the link."""
        # Meanwhile the token is kept fresh in the style that does not erase the link.
        style, provider.style = provider.style, "gcp"
        with Rotation([provider], ROTATION_PERIOD):
            provider.wait_for_link()
            self._let_catch_up(provider.namespace, consumers)
            self.api.create(provider.cluster())
            for consumer in consumers:
                assert consumer.wait_for_connection(provider)["linked"]
        provider.style = style

    def _let_catch_up(self, namespace: str, consumers: Sequence[Consumer]) -> None:
        """A consumer reads Secrets from a cache. Once it uses a new one, it has seen every earlier write."""
        marker = self.provider(namespace, f"marker-{secrets.token_hex(3)}", cluster=False)
        wait_for(marker.health, "the marker to be seen")
        self.api.create(marker.cluster())
        for consumer in consumers:
            consumer.wait_for_connection(marker)
        self.api.delete("Cluster", namespace, marker.name)
        self.api.delete("Secret", namespace, marker.secret_name)
        self.api.delete("Secret", namespace, marker.user_secret_name)
        wait_for(lambda: not marker.health(), "the marker to be forgotten")

    def keep_rotating(self, *providers: Provider) -> ExitStack:
        """Rotates until the result is closed, or the scene ends."""
        rotating = self.cleanup.enter_context(ExitStack())
        rotating.enter_context(Rotation(providers, ROTATION_PERIOD))
        return rotating

    def consumer(self, *served: str, elects_leader: bool = False) -> Consumer:
        return Consumer(self.api, self.namespace("capi"), "capi-controller-manager", served, elects_leader)

    def install(self, served: Sequence[str], *consumers: Consumer, **values: Any) -> Release:
        """A release for those namespaces, by default with one replica."""
        release = Release(self.api, self.namespace("credhealer"))
        listed = {"extra": [consumer.reference for consumer in consumers]} | values.pop("consumer_values", {})
        release.install(**{"replicas": 1, "namespaces": served, "consumers": listed} | values)
        return release

    def report(self) -> str:
        """The pods, their warnings and the end of their logs."""
        parts = []
        for namespace in self.namespaces:
            parts.append(f"=== {namespace}\n{pods.run('kubectl', 'get', 'pods,leases', '-n', namespace)}")
            warnings = self.api.items("Event", namespace, fieldSelector="type=Warning")
            parts += [f"{event['reason']}: {event['message']}" for event in warnings[-10:]]
            for pod in self.api.items("Pod", namespace):
                for container in pod["spec"]["containers"]:
                    with suppress(ApiError):
                        tail = pods.log(self.api, pod, container["name"], tailLines=25)
                        parts.append(f"--- {pods.name_of(pod)} {container['name']}\n{tail}")
        return "\n".join(parts)


def assert_plain(provider: Provider) -> None:
    """The Secret is, byte for byte, what a provider that had never seen a link would have written."""
    assert provider.value() == manifests.kubeconfig(
        provider.server, provider.ca, provider.token, provider.name
    )
    assert "credhealer" not in repr(
        {key: provider.secret()["metadata"].get(key) for key in ("labels", "annotations")}
    )
