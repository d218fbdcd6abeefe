"""A real control plane, etcd and kube-apiserver, on loopback and unprivileged.

It serves as a management cluster and, through its token webhook, as an EKS workload cluster. By
default there is no controller manager: nothing collects garbage, finishes deleting a namespace or
creates pods.
"""

import json
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import urllib3

from e2e.local.api import Api, ApiError, path_of
from e2e.local.eks import TokenWebhook
from e2e.local.manifests import Manifest, dump, kubeconfig
from e2e.local.pki import Authority, key_pem
from e2e.local.process import Process, free_port
from e2e.local.wait import PATIENCE
from e2e.tools import tool

_RBAC = "rbac.authorization.k8s.io"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "None", "resources": [{"group": "authorization.k8s.io"}]},  # a review stores nothing
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


class Write(NamedTuple):
    user: str
    verb: str
    resource: str  # such as "secrets" or "credentialhealths/status"
    namespace: str
    name: str
    code: int


class Account(NamedTuple):
    user: str  # as the audit log names it
    token: str
    kubeconfig: Path


class ControlPlane:
    """Running when constructed. Without a `folder` it makes one, and removes it when closed."""

    def __init__(
        self,
        folder: Path | None = None,
        audit: bool = False,
        args: Sequence[str] = (),
        etcd_args: Sequence[str] = (),
        authority: Authority | None = None,
        hosts: Sequence[str] = (),
    ) -> None:
        self._temporary = folder is None
        self.folder = folder or Path(tempfile.mkdtemp(prefix="credhealer-plane-"))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.tokens = TokenWebhook()
        self.admin_token = secrets.token_hex(16)
        self._hosts = ("127.0.0.1", "localhost", *hosts)
        self._args = [*(self._audit_args() if audit else ()), *args]
        self._processes: list[Process] = []
        self._write("tokens.csv", f"{self.admin_token},admin,admin,system:masters\n".encode())
        self._write("webhook.yaml", kubeconfig(self.tokens.url, None, {}))
        self._write("accounts.key", key_pem())
        self.set_authority(authority or Authority())
        try:
            self.etcd = self._start_etcd(etcd_args)
            self.start()
        except BaseException:
            self.close()
            raise

    def set_authority(self, authority: Authority) -> None:
        """Changes the CA, `api` and the administrator's `kubeconfig`. Call it between `stop` and `start`."""
        self.authority, self.ca = authority, authority.certificate
        serving = authority.server(*self._hosts)
        self._write("ca.crt", self.ca)
        self._write("server.crt", serving.certificate)
        self._write("server.key", serving.key)
        self.kubeconfig = self._write("admin.kubeconfig", kubeconfig(self.server, self.ca, self.admin_token))
        self.api = Api.from_kubeconfig(self.kubeconfig)

    def start(self) -> None:
        """Starts the API server, again if it was stopped: on the same port, with the same data."""
        self.apiserver = self._run(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # it refuses to publish a loopback address
            "--service-cluster-ip-range=10.96.0.0/24",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authentication-token-webhook-config-file=webhook.yaml",
            "--authentication-token-webhook-version=v1",
            "--authentication-token-webhook-cache-ttl=0s",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--disable-admission-plugins=ServiceAccount",  # nothing creates the default one here
            *self._args,
        )
        self.apiserver.wait_for(self._ready, "the API server was ready", 2 * PATIENCE)

    def start_token_controller(self) -> None:
        """Runs the part of kube-controller-manager that fills in Secret-based tokens, and no other."""
        self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--controllers=serviceaccount-token-controller",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        )

    def stop(self) -> None:
        """Kills the API server and leaves etcd running."""
        self.apiserver.close()

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        for process in reversed(self._processes):
            process.close()
        self.tokens.close()
        if self._temporary:
            shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def account(self, namespace: str, name: str, rules: Sequence[Manifest] | None = None) -> Account:
        """A ServiceAccount with these rules in its namespace or, by default, with every right."""
        user, metadata = f"system:serviceaccount:{namespace}:{name}", {"namespace": namespace, "name": name}
        self.api.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        rbac = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
        if rules is None:
            kind, role, rbac["metadata"] = "ClusterRole", "cluster-admin", {"name": user}
        else:
            kind, role = "Role", name
            self.api.apply(rbac | {"kind": kind, "rules": rules})
        binding = {
            "kind": f"{kind}Binding",
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        }
        self.api.apply(rbac | binding)
        request = {"spec": {"expirationSeconds": 86400}}
        issued = self.api.request("POST", path_of("ServiceAccount", namespace, name, "token"), request)
        token = issued["status"]["token"]
        config = kubeconfig(self.server, self.ca, token, namespace=namespace)
        return Account(user, token, self._write(f"{namespace}.{name}.kubeconfig", config))

    def writes(self, user: str | None = None, namespace: str | None = None) -> list[Write]:
        """Every attempted write so far, Leases included, but no dry run. Needs `audit`."""
        found = []
        for line in (self.folder / "audit.log").read_text().split("\n")[:-1]:
            if (user or "") in line and (namespace or "") in line and "dryRun=All" not in line:
                write = _write_of(json.loads(line))
                if user in (None, write.user) and namespace in (None, write.namespace):
                    found.append(write)
        return found

    def kubectl(self, *args: str, stdin: str | None = None) -> str:
        """Runs kubectl as the administrator, and returns what it printed."""
        access = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"]
        done = subprocess.run([tool("kubectl"), *access, *args], input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"kubectl {' '.join(args)}: {done.stderr}")
        return done.stdout

    def _start_etcd(self, args: Sequence[str]) -> Process:
        peer = f"http://127.0.0.1:{free_port()}"
        return self._run(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",  # the data is thrown away
            *args,
        )

    def _audit_args(self) -> list[str]:
        self._write("audit.yaml", dump(_AUDIT_POLICY))
        self._write("audit.log", b"")
        return ["--audit-policy-file=audit.yaml", "--audit-log-path=audit.log", "--audit-log-maxsize=100000"]

    def _ready(self) -> bool:
        if not self.etcd.alive:
            raise ChildProcessError(f"etcd exited:\n{self.etcd.log[-3000:]}")
        try:
            self.api.request("GET", "/readyz")
            return self.api.find("Namespace", None, "default") is not None
        except (ApiError, urllib3.exceptions.HTTPError):
            return False

    def _run(self, name: str, *args: str) -> Process:
        self._processes.append(Process([tool(name), *args], self.folder / f"{name}.log", cwd=self.folder))
        return self._processes[-1]

    def _write(self, name: str, content: bytes) -> Path:
        # By rename, since a running client may be reading the last version.
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as partial:
            partial.write(content)
        return Path(partial.name).rename(self.folder / name)


def _write_of(event: Manifest) -> Write:
    target = event.get("objectRef", {})
    resource = "/".join(filter(None, (target.get("resource"), target.get("subresource"))))
    user, code = event["user"].get("username", ""), event.get("responseStatus", {}).get("code", 0)
    return Write(user, event["verb"], resource, target.get("namespace", ""), target.get("name", ""), code)
