"""Flux's kustomize-controller and helm-controller, with a web server in the place of source-controller."""

import hashlib
import io
import sys
import tarfile
import time
from collections.abc import Sequence
from pathlib import Path

from e2e.local.api import Api
from e2e.local.invariants import condition
from e2e.local.manifests import FLUX_VERSIONS, Manifest, dump, flux_crds, flux_object, load
from e2e.local.process import Process, free_port
from e2e.stack import upstream
from e2e.stack.site import Site
from e2e.tools import tool

_SOURCE_VERSION = "source.toolkit.fluxcd.io/v1"
_LOCKDOWN = ("--default-service-account=default", "--no-cross-namespace-refs=true")


class Flux:
    """Starts kustomize-controller. helm-controller is started apart, so that other runs need not build it."""

    def __init__(self, site: Site) -> None:
        self._site, self._api = site, site.api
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
        self.process = self._start("kustomize-controller", site.flux.manager)

    def start_helm_controller(self, flags: Sequence[str] = ()) -> None:
        self._api.install_crds(crd for crd in flux_crds() if crd["spec"]["names"]["kind"] == "HelmRelease")
        self._helm = self._start("helm-controller", tool("helm-controller"), flags)

    def lock_down(self) -> None:
        """Restarts both controllers with the flags of Flux's multi-tenant lockdown."""
        self.process.close()
        self._helm.close()
        self.process = self._start("kustomize-controller", self._site.flux.manager, _LOCKDOWN)
        self.start_helm_controller(_LOCKDOWN)

    def add(self, namespace: str, name: str, secret_name: str | None = None, **fields: object) -> None:
        """A GitRepository and its Kustomization, which applies with that kubeconfig or to its own cluster.

        `fields` go into the Kustomization's spec.
        """
        metadata = {"namespace": namespace, "name": name}
        repository = {"url": "https://git.example.test/fleet", "interval": "10m"}
        self._api.create(
            {"apiVersion": _SOURCE_VERSION, "kind": "GitRepository", "metadata": metadata, "spec": repository}
        )
        spec: Manifest = {
            "interval": "10m",
            "prune": False,
            "sourceRef": {"kind": "GitRepository", "name": name},
            **fields,
        }
        if secret_name:
            spec["kubeConfig"] = {"secretRef": {"name": secret_name}}
        version = FLUX_VERSIONS["Kustomization"]
        self._api.create({"apiVersion": version, "kind": "Kustomization", "metadata": metadata, "spec": spec})

    def add_release(self, namespace: str, name: str, secret_name: str, **fields: object) -> None:
        """An OCIRepository and its HelmRelease, which installs with that kubeconfig.

        `fields` go into the HelmRelease's spec.
        """
        release = flux_object(namespace, name, secret_name, "HelmRelease")
        repository = {"url": f"oci://registry.example.test/charts/{name}", "interval": "10m"}
        source = {"apiVersion": _SOURCE_VERSION, "kind": "OCIRepository", "spec": repository}
        self._api.create(source | {"metadata": release["metadata"]})
        self._api.create(release | {"spec": release["spec"] | fields})

    def push(self, namespace: str, name: str, manifests: list[Manifest]) -> Manifest:
        """Publishes a new revision, and returns the Ready condition after Flux's first try at it."""
        archive = _archive({"manifests.yaml": b"---\n".join(map(dump, manifests))})
        revision = f"main@sha1:{hashlib.sha256(archive).hexdigest()[:40]}"
        self._publish("GitRepository", namespace, name, archive, revision)
        return self._outcome(self.process, "Kustomization", namespace, name, revision)

    def push_chart(self, namespace: str, name: str, files: dict[str, bytes]) -> Manifest:
        """Publishes a chart, and returns the Ready condition after Flux's first try at it."""
        archive = _archive({f"chart/{path}": content for path, content in files.items()})
        version, digest = load(files["Chart.yaml"])["version"], hashlib.sha256(archive).hexdigest()
        self._publish("OCIRepository", namespace, name, archive, f"{version}@sha256:{digest}")
        return self._outcome(self._helm, "HelmRelease", namespace, name, f"{version}+{digest[:12]}")

    def _start(self, name: str, program: Path, flags: Sequence[str] = ()) -> Process:
        account = self._site.plane.account(self._api.new_namespace("flux-system"), name)
        command = [str(program), "--metrics-addr=0", "--health-addr=0", *flags]
        environment = {"KUBECONFIG": str(account.kubeconfig), "TMPDIR": str(self._site.folder)}
        return self._site.run_without_token_files(name, command, environment)

    def _publish(self, kind: str, namespace: str, name: str, archive: bytes, revision: str) -> None:
        """Serves the archive, and writes the source's status as source-controller would."""
        digest, now = hashlib.sha256(archive).hexdigest(), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        (self._archives / digest).write_bytes(archive)
        artifact = {
            "url": f"{self._url}/{digest}",
            "path": digest,
            "revision": revision,
            "digest": f"sha256:{digest}",
            "lastUpdateTime": now,
        }
        ready = {"type": "Ready", "status": "True", "reason": "Succeeded", "message": ""}
        observed = {"observedGeneration": 1}
        conditions = [ready | observed | {"lastTransitionTime": now}]
        status = {"artifact": artifact, "conditions": conditions, **observed}
        self._api.patch(f"{_SOURCE_VERSION}/{kind}", namespace, name, {"status": status}, "status")

    def _outcome(self, controller: Process, kind: str, namespace: str, name: str, revision: str) -> Manifest:
        def outcome() -> Manifest | None:
            found = self._api.get(kind, namespace, name)
            ready = condition(found, "Ready")
            is_tried = found.get("status", {}).get("lastAttemptedRevision") == revision
            return ready if is_tried and ready.get("status") in ("True", "False") else None

        return controller.wait_for(outcome, f"Flux to try {name}")


def readers_of(api: Api, namespace: str, secret_name: str) -> list[str]:
    """Returns how each reader gets at that Secret and how it fares, as in "Mirror Ready"."""
    health = api.find("CredentialHealth", namespace, secret_name) or {}
    return [f"{one['via']} {one['state']}" for one in health.get("status", {}).get("readers", ())]


def _archive(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()
