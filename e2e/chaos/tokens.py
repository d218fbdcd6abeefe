"""Token files as a consumer sees them, and ServiceAccount tokens that can be rotated as kubelet does."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from e2e.local.api import path_of
from e2e.local.manifests import kubeconfig, secret
from e2e.local.plane import ControlPlane


def open_unseen(path: Path) -> TextIO:
    """For writing too, since the agent would otherwise take this for a consumer's read."""
    return path.open("r+")


def token_files(folder: Path) -> dict[str, str]:
    """By name. Files may come and go meanwhile."""
    found = {}
    with suppress(FileNotFoundError):
        for path in folder.iterdir():
            if path.name.startswith("credhealer-"):
                with (
                    suppress(FileNotFoundError),
                    open_unseen(path) if os.access(path, os.W_OK) else path.open() as file,
                ):
                    found[path.name] = file.read()
    return found


class RotatingAccount:
    """A ServiceAccount with every right, whose token is in `folder/token`, beside a kubeconfig."""

    def __init__(self, plane: ControlPlane, namespace: str, name: str, folder: Path, server: str) -> None:
        self.issued: list[str] = []
        self.kubeconfig = folder / "kubeconfig"
        self._api, self._namespace, self._name, self._folder = plane.api, namespace, name, folder
        self._anchors: list[str] = []
        plane.account(namespace, name)
        folder.mkdir(parents=True, exist_ok=True)
        self.rotate()
        user = {"tokenFile": str(folder / "token")}
        self.kubeconfig.write_bytes(kubeconfig(server, plane.ca, user, namespace=namespace))

    def rotate(self) -> None:
        """The server really stops accepting the old token, within the 10 s that it remembers a success."""
        anchor = f"anchor-{secrets.token_hex(4)}"
        self._api.create(secret(self._namespace, anchor, {}))
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": anchor}}}
        issued = self._api.request(
            "POST", path_of("ServiceAccount", self._namespace, self._name, "token"), request
        )
        self.issued.append(issued["status"]["token"])
        (self._folder / "draft").write_text(self.issued[-1])
        (self._folder / "draft").rename(self._folder / "token")
        while self._anchors:
            self._api.delete("Secret", self._namespace, self._anchors.pop())
        self._anchors.append(anchor)
