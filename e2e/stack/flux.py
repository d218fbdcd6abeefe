"""Flux's kustomize-controller, with a web server in the place of source-controller."""

import hashlib
import io
import sys
import tarfile
import time

from e2e.local.invariants import condition
from e2e.local.manifests import FLUX_VERSIONS, Manifest, dump
from e2e.local.process import free_port
from e2e.stack import upstream
from e2e.stack.site import Site

_SOURCE_VERSION = "source.toolkit.fluxcd.io/v1"


class Flux:
    def __init__(self, site: Site) -> None:
        self._api = site.api
        self._archives, port = site.folder / "artifacts", free_port()
        self._archives.mkdir()
        self._url = f"http://127.0.0.1:{port}"
        serve = [
            sys.executable,
            "-um",
            "http.server",
            "-b",
            "127.0.0.1",
            "-d",
            str(self._archives),
            str(port),
        ]
        server = site.run("artifacts", serve)
        server.wait_for(lambda: "Serving" in server.log, "it served")
        self._api.install_crds([*upstream.crds_in(site.flux.config), *upstream.crds("source-controller")])
        account = site.plane.account(site.api.new_namespace("flux-system"), "kustomize-controller")
        command = [str(site.flux.manager), "--metrics-addr=0", "--health-addr=0"]
        environment = {"KUBECONFIG": str(account.kubeconfig), "TMPDIR": str(site.folder)}
        self.process = site.run_without_token_files("kustomize-controller", command, environment)

    def add(self, namespace: str, name: str, secret_name: str | None = None) -> None:
        """A GitRepository and its Kustomization, which applies with that kubeconfig or to its own cluster."""
        metadata = {"namespace": namespace, "name": name}
        repository = {"url": "https://git.example.test/fleet", "interval": "10m"}
        self._api.create(
            {"apiVersion": _SOURCE_VERSION, "kind": "GitRepository", "metadata": metadata, "spec": repository}
        )
        spec: Manifest = {
            "interval": "10m",
            "prune": False,
            "sourceRef": {"kind": "GitRepository", "name": name},
        }
        if secret_name:
            spec["kubeConfig"] = {"secretRef": {"name": secret_name}}
        version = FLUX_VERSIONS["Kustomization"]
        self._api.create({"apiVersion": version, "kind": "Kustomization", "metadata": metadata, "spec": spec})

    def push(self, namespace: str, name: str, manifests: list[Manifest]) -> Manifest:
        """Publishes a new revision, and returns the Ready condition after Flux's first try at it."""
        archive = _archive({"manifests.yaml": b"---\n".join(map(dump, manifests))})
        digest = hashlib.sha256(archive).hexdigest()
        (self._archives / digest).write_bytes(archive)
        artifact = {
            "url": f"{self._url}/{digest}",
            "path": digest,
            "revision": f"main@sha1:{digest[:40]}",
            "digest": f"sha256:{digest}",
            "lastUpdateTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        kind = f"{_SOURCE_VERSION}/GitRepository"
        self._api.patch(kind, namespace, name, {"status": {"artifact": artifact}}, "status")

        def outcome() -> Manifest | None:
            kustomization = self._api.get("Kustomization", namespace, name)
            ready = condition(kustomization, "Ready")
            is_tried = kustomization.get("status", {}).get("lastAttemptedRevision") == artifact["revision"]
            return ready if is_tried and ready.get("status") in ("True", "False") else None

        return self.process.wait_for(outcome, f"Flux to try {name}")


def _archive(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
