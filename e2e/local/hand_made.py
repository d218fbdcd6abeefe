"""Credentials as people and their tools make them by hand, and the Secrets that they store them in."""

import base64
import json
from collections.abc import Sequence

from e2e.local import manifests
from e2e.local.api import Api, ApiError, path_of
from e2e.local.manifests import Manifest
from e2e.local.pki import KeyPair
from e2e.local.plane import ControlPlane
from e2e.local.wait import wait_for

RENEW = {"credhealer.io/renew": "true"}
ARGO_CD = {"argocd.argoproj.io/secret-type": "cluster"}
ISTIO = {"istio/multiCluster": "true"}


class HandMadeAccount:
    """A ServiceAccount in a namespace of its own. It has `rules` there, or by default every right."""

    def __init__(
        self, plane: ControlPlane, name: str = "argocd-manager", rules: Sequence[Manifest] | None = None
    ) -> None:
        self._api, self.namespace, self.name = plane.api, plane.api.new_namespace(), name
        plane.account(self.namespace, name, rules)

    def time_bound_token(self, life: int = 3600, **spec: object) -> str:
        """As `kubectl create token` makes one."""
        path = path_of("ServiceAccount", self.namespace, self.name, "token")
        return str(
            self._api.request("POST", path, {"spec": {"expirationSeconds": life, **spec}})["status"]["token"]
        )

    def secret_based_token(self, secret: str = "long-lived-token") -> str:
        """As `argocd cluster add` makes one. The plane must run its token controller."""
        annotations = {"kubernetes.io/service-account.name": self.name}
        empty = manifests.secret(self.namespace, secret, {}, annotations=annotations)
        self._api.create(empty | {"type": "kubernetes.io/service-account-token"})
        token = wait_for(lambda: self._api.get("Secret", self.namespace, secret).get("data", {}).get("token"))
        return base64.b64decode(token).decode()

    def token_secrets(self) -> list[str]:
        return [one["metadata"]["name"] for one in self._api.items("Secret", self.namespace)]


def argo_cd_data(server: str, ca: bytes, credential: str | KeyPair, name: str = "prod") -> dict[str, str]:
    """The data of the Secret that `argocd cluster add` writes, for a token or for a client certificate."""
    tls: Manifest = {"insecure": False}
    if isinstance(credential, KeyPair):
        tls |= {
            "certData": manifests.encode(credential.certificate),
            "keyData": manifests.encode(credential.key),
        }
    login = {"bearerToken": credential} if isinstance(credential, str) else {}
    config = login | {"tlsClientConfig": tls | {"caData": manifests.encode(ca)}}
    return {"name": name, "server": server, "config": json.dumps(config, separators=(",", ":"))}


def answer_to(kubeconfig: bytes, path: str = "/api/v1/namespaces/kube-system/secrets") -> int:
    """Returns the HTTP status that this kubeconfig gets for that request."""
    try:
        Api.from_kubeconfig(kubeconfig).request("GET", path)
    except ApiError as error:
        return error.status
    return 200
