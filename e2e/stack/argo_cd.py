"""Argo CD's application controller, ApplicationSet controller and repo server, with a local Git
repository."""

import json
import os
import subprocess
import threading
from pathlib import Path

from e2e.local import manifests
from e2e.local.manifests import Manifest
from e2e.local.process import Process, free_port
from e2e.stack import upstream
from e2e.stack.site import Site
from e2e.tools import module_folder, prefetch, tool

NAMESPACE, TARGET = "argocd", "apps"
APPLICATION = "argoproj.io/v1alpha1/Application"
_PART_OF = {"app.kubernetes.io/part-of": "argocd"}


def download() -> Path:
    """Gets the programs, and returns the folder of Argo CD's module."""
    prefetch(["argocd", "redis-server"])
    return module_folder("github.com/argoproj/argo-cd/v3", "argocd")


def _object(kind: str, name: str, spec: Manifest) -> Manifest:
    metadata = {"namespace": NAMESPACE, "name": name}
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


class ArgoCd:
    def __init__(self, site: Site) -> None:
        self._api, self._repository = site.api, site.folder / "repository"
        self._pushing = threading.Lock()
        files = (download() / "manifests/crds").glob("*-crd.yaml")
        site.api.install_crds(crd for file in files for crd in upstream.documents(file.read_text()))
        site.api.new_namespace(NAMESPACE)
        settings = {"namespace": NAMESPACE, "name": "argocd-cm", "labels": _PART_OF}
        site.api.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": settings})
        site.api.create(
            manifests.secret(NAMESPACE, "argocd-secret", {"server.secretkey": "x"}, labels=_PART_OF)
        )
        everything = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
        site.api.create(_object("AppProject", "default", everything))
        self._repository.mkdir()
        self._git("init", "--initial-branch=main")

        # The repo server calls this to verify commits, even with GPG off.
        (wrapper := site.folder / "git-verify-wrapper.sh").write_text("#!/bin/sh\n")
        wrapper.chmod(0o755)
        environment = {
            "KUBECONFIG": str(site.plane.account(NAMESPACE, "argocd").kubeconfig),
            "PATH": f"{site.folder}{os.pathsep}{os.environ['PATH']}",
            "TMPDIR": str(site.folder),
            "ARGOCD_GPG_ENABLED": "false",
            "ARGOCD_FAKE_IN_CLUSTER": "true",
        }
        redis, repos = free_port(), free_port()
        site.run("redis", [tool("redis-server"), "--port", str(redis), "--bind", "127.0.0.1", "--save", ""])

        def start(name: str, *flags: str) -> Process:
            named = environment | {"ARGOCD_BINARY_NAME": f"argocd-{name}"}
            return site.run(f"argocd-{name}", [tool("argocd"), "--logformat=json", *flags], named)

        cache = f"--redis=127.0.0.1:{redis}"
        start(
            "repo-server",
            cache,
            "--address=127.0.0.1",
            f"--port={repos}",
            "--disable-tls",
            "--client-ca-path=",
            "--revision-cache-expiration=1s",
        )
        plain = ["--repo-server-plaintext", f"--namespace={NAMESPACE}"]
        self._controller = start(
            "application-controller",
            cache,
            f"--repo-server=127.0.0.1:{repos}",
            "--app-resync=5",
            "--app-resync-jitter=0",
            *plain,
        )
        start(
            "applicationset-controller",
            f"--argocd-repo-server=127.0.0.1:{repos}",
            "--metrics-addr=0",
            "--probe-addr=0",
            *plain,
        )

    def deploy_to(self, name: str, labels: dict[str, str]) -> None:
        """Makes an ApplicationSet that syncs the repository's folder `name` to the clusters with those
        labels."""
        self.push(name, 0)
        application = {
            "project": "default",
            "source": {"repoURL": f"file://{self._repository}", "path": name, "targetRevision": "main"},
            "destination": {"server": "{{server}}", "namespace": TARGET},
            "syncPolicy": {
                "automated": {"prune": True},
                "retry": {"limit": 20, "backoff": {"maxDuration": "5s"}},
            },
        }
        generators = [{"clusters": {"selector": {"matchLabels": labels}}}]
        template = {"metadata": {"name": name}, "spec": application}
        self._api.create(_object("ApplicationSet", name, {"generators": generators, "template": template}))

    def push(self, name: str, revision: int) -> None:
        """Commits a ConfigMap of that name, which holds the revision."""
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        with self._pushing:
            (self._repository / name).mkdir(exist_ok=True)
            (self._repository / name / "settings.yaml").write_bytes(
                manifests.dump(settings | {"data": {"revision": str(revision)}})
            )
            self._git("add", ".")
            self._git("commit", f"--message=Revision {revision} of {name}")

    def register(self, name: str, server: str, ca: bytes, token: str, labels: dict[str, str]) -> None:
        """Writes a cluster Secret with a copy of the provider's token, as capi2argo does."""
        config = json.dumps({"bearerToken": token, "tlsClientConfig": {"caData": manifests.encode(ca)}})
        labels = {"argocd.argoproj.io/secret-type": "cluster", **labels}
        data = {"name": name, "server": server, "config": config}
        self._api.apply(manifests.secret(NAMESPACE, f"cluster-{name}", data, labels=labels))

    def rebuilds(self, server: str) -> int:
        """Returns how often the controller has dropped its cache of that cluster."""
        lines = (
            json.loads(line) for line in self._controller.log.splitlines() if "Invalidated cluster" in line
        )
        return sum(line.get("server") == server for line in lines)

    def _git(self, *args: str) -> None:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"]
        subprocess.run(["git", *identity, *args], cwd=self._repository, check=True, capture_output=True)
