"""A stand-in for the Cluster API providers that write and rotate kubeconfig Secrets."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import urllib3

from e2e.local import manifests
from e2e.local.api import Api, ApiError
from e2e.local.eks import LIFETIME, eks_token
from e2e.local.invariants import condition
from e2e.local.manifests import Manifest, encode, secret_value, user_of
from e2e.local.wait import PATIENCE, wait_for

Style = Literal["aws", "gcp"]
MANAGER = "provider"
_PLUGINS = {"aws": "aws-iam-authenticator", "gcp": "gke-gcloud-auth-plugin"}


@dataclass
class Provider:
    """Keeps one Cluster's Secret. Both styles issue EKS-format tokens, which a test can make expire.

    "aws" writes `value`, `relative` and `token-file` anew in a full update, which erases a link.
    "gcp" parses `value` and sets its user's token, which keeps a link.
    Both also write a kubeconfig for people, once.
    """

    api: Api
    namespace: str
    name: str
    server: str
    ca: bytes
    style: Style = "aws"
    lifetime: float = LIFETIME
    cluster_fields: Manifest = field(default_factory=dict)  # such as tls-server-name
    tokens: list[str] = field(default_factory=list, repr=False)  # all that it wrote, the newest last
    written: bytes = field(default=b"", repr=False)  # the last `value` that it wrote
    owner: Manifest | None = None  # the Secrets' reference to their control plane
    issue: Callable[[float], str] = eks_token  # a token, for that lifetime

    @property
    def secret_name(self) -> str:
        return f"{self.name}-kubeconfig"

    @property
    def user_secret_name(self) -> str:
        return f"{self.name}-user-kubeconfig"

    @property
    def token(self) -> str:
        return self.tokens[-1]

    def create(self, cluster: bool = True, **metadata: Any) -> Self:
        """Creates the Secret, with that metadata, then the one for people, and then the Cluster."""
        usual = manifests.control_plane_owner(self.name, f"{self.style.upper()}ManagedControlPlane")
        owners = metadata.setdefault("ownerReferences", [self.owner or usual])
        self.owner = owners[0] if owners else usual
        token = self.issue(self.lifetime)
        data = self._new_data(token)
        secret = manifests.cluster_secret(self.namespace, self.name, data, **metadata)
        self._note(token, self.api.create(secret, fieldManager=MANAGER))
        self._create_user_secret(owners)
        if cluster:
            self.api.create(self.cluster())
        return self

    def cluster(self) -> Manifest:
        return manifests.cluster(self.namespace, self.name, self.server, control_plane=self.owner)

    def rotate(self, token: str | None = None) -> str:
        """Writes a new token, and with it any change to `server` or `ca`. Retries a conflict."""
        token = token or self.issue(self.lifetime)
        while True:
            secret = self.secret()
            data = self._new_data(token) if self.style == "aws" else self._edited_data(secret, token)
            secret["data"] |= {key: encode(value) for key, value in data.items()}
            try:
                self._note(token, self.api.update(secret, fieldManager=MANAGER))
            except ApiError as error:
                if error.status != 409:
                    raise
            else:
                return token

    def report_connection(self, truth: str) -> None:
        """Sets the Cluster's RemoteConnectionProbe, as Cluster API does."""
        probe = {"type": "RemoteConnectionProbe", "status": truth, "reason": "Probed", "message": ""}
        status = {"conditions": [probe | {"lastTransitionTime": "2026-01-01T00:00:00Z"}]}
        self.api.patch("Cluster", self.namespace, self.name, {"status": status}, "status")

    def secret(self) -> Manifest:
        return self.api.get("Secret", self.namespace, self.secret_name)

    def value(self) -> bytes:
        return secret_value(self.secret())

    def link(self) -> str | None:
        """The user's `tokenFile`, if the Secret has one now."""
        return user_of(self.value()).get("tokenFile")

    def wait_for_link(self) -> str:
        return wait_for(self.link, f"{self.secret_name} to be linked")

    def health(self) -> Manifest | None:
        return self.api.find("CredentialHealth", self.namespace, self.secret_name)

    def wait_for_condition(self, type_: str, reason: str) -> Manifest:
        return wait_for_condition(self.api, self.namespace, self.secret_name, type_, reason)

    def _create_user_secret(self, owners: list[Manifest]) -> None:
        plugin: Manifest = {
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": _PLUGINS[self.style],
        }
        if self.style == "aws":
            plugin["args"] = ["token", "-i", self.name]
        value = self._kubeconfig({"exec": plugin})
        secret = manifests.cluster_secret(self.namespace, f"{self.name}-user", value, ownerReferences=owners)
        if not self.api.find("Secret", self.namespace, self.user_secret_name):
            self.api.create(secret, fieldManager=MANAGER)

    def _note(self, token: str, secret: Manifest) -> None:
        self.tokens.append(token)
        self.written = secret_value(secret)

    def _kubeconfig(self, user: Manifest | str) -> bytes:
        return manifests.kubeconfig(self.server, self.ca, user, self.name, cluster=self.cluster_fields)

    def _new_data(self, token: str) -> dict[str, bytes]:
        data = {"value": self._kubeconfig(token)}
        if self.style == "aws":
            data |= {
                "relative": self._kubeconfig({"tokenFile": "./token-file"}),
                "token-file": token.encode(),
            }
        return data

    def _edited_data(self, secret: Manifest, token: str) -> dict[str, bytes]:
        return {"value": self._kubeconfig(user_of(secret_value(secret)) | {"token": token})}


def wait_for_condition(
    api: Api, namespace: str, name: str, type_: str, reason: str, timeout: float = PATIENCE
) -> Manifest:
    """Returns the CredentialHealth once that condition has that reason."""
    last: Manifest = {}

    def reached() -> Manifest | None:
        nonlocal last
        health = api.find("CredentialHealth", namespace, name)
        last = condition(health, type_)
        return health if last.get("reason") == reason else None

    try:
        return wait_for(reached, f"{type_} of {name} to have the reason {reason}", timeout)
    except TimeoutError as timed_out:
        raise TimeoutError(f"{timed_out}; it is {last or 'absent'}") from None


class Rotation:
    """Rotates the providers' tokens every `period` seconds, in a thread, while it is entered.

    Like a controller it carries on after a failed write; `failures` lists them.
    """

    def __init__(self, providers: Sequence[Provider], period: float) -> None:
        self.providers, self.period = providers, period
        self.failures: list[Exception] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def _is_due(self, provider: Provider) -> bool:
        return True

    def _run(self) -> None:
        while not self._stopping.wait(self.period):
            for provider in self.providers:
                try:
                    if self._is_due(provider):
                        provider.rotate()
                except (ApiError, urllib3.exceptions.HTTPError) as error:
                    self.failures.append(error)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()


class RenewalAnswers(Rotation):
    """Rotates a token after each renewal request on its AWSManagedControlPlane, as the real provider does."""

    def __init__(self, provider: Provider) -> None:
        super().__init__([provider], period=0.2)
        self._answered = self.asked_at(provider)

    @staticmethod
    def asked_at(provider: Provider) -> str | None:
        found = provider.api.get(
            "AWSManagedControlPlane", provider.namespace, f"{provider.name}-control-plane"
        )
        asked: str | None = found["metadata"].get("annotations", {}).get("credhealer.io/renewal-requested-at")
        return asked

    def _is_due(self, provider: Provider) -> bool:
        answered, self._answered = self._answered, self.asked_at(provider)
        return answered != self._answered
