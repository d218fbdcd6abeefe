"""The agent reaches its cluster in the ways that kubectl does."""

import json
import select
import socket
import socketserver
import sys
import threading
from contextlib import suppress

import pytest

from e2e.chaos.tokens import RotatingAccount
from e2e.local import manifests
from e2e.local.api import Api, ApiError
from e2e.local.pki import Authority
from e2e.local.services import CREDHEALER, Service
from e2e.local.wait import wait_for


@pytest.fixture
def agent_with(plane, agent, tmp_path):
    def start(user, *args, server=plane.server, ca=plane.ca, wait=True, **cluster):
        path = tmp_path / "own.kubeconfig"
        fields = {name.replace("_", "-"): value for name, value in cluster.items()}
        path.write_bytes(manifests.kubeconfig(server, ca, user, cluster=fields))
        return agent(*args, kubeconfig=path, wait=wait)

    return start


def test_in_a_pod_it_follows_the_rotation_of_its_service_account_token(
    plane, provider, namespace, token_dir, files_become, renewed, tmp_path
):
    mounted = tmp_path / "run" / "secrets" / "kubernetes.io" / "serviceaccount"
    account = RotatingAccount(plane, namespace, "agent", mounted, plane.server)
    (mounted / "ca.crt").write_bytes(plane.ca)
    (mounted / "namespace").write_text(namespace)
    script = 'mount --bind "$0" /var/run && exec "$@"'
    pod = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "run", *CREDHEALER]
    flags = [f"-n{namespace}", f"--token-dir={token_dir}", "--lease-interval=0.2", "--stale-after=4"]
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    old = Api.from_kubeconfig(manifests.kubeconfig(plane.server, plane.ca, account.issued[0]))

    def old_token_is_refused():
        try:
            old.items("Lease", namespace)
        except ApiError as error:
            return error.status == 401

    prod = provider()
    with Service([*pod, "agent", *flags], tmp_path / "log", env | {"KUBECONFIG": "", "HOME": str(tmp_path)}):
        renewed()
        account.rotate()
        wait_for(old_token_is_refused, "the old token to be refused")
        renewed()
        renewed()
        files_become(prod.rotate())


def test_it_merges_kubeconfigs_and_resolves_paths_against_each(
    plane, provider, namespace, token_dir, files_become, leases, tmp_path
):
    (tmp_path / "b").mkdir()
    pair = plane.authority.client()
    for name, content in {"ca.crt": plane.ca, "me.crt": pair.certificate, "me.key": pair.key}.items():
        (tmp_path / "b" / name).write_bytes(content)
    context = {"name": "chosen", "context": {"cluster": "it", "user": "me", "namespace": namespace}}
    first = {"current-context": "another", "contexts": [context], "users": None}
    second = {
        "contexts": [{"name": "chosen", "context": {"cluster": "shadowed"}}],
        "clusters": [{"name": "it", "cluster": {"server": plane.server, "certificate-authority": "ca.crt"}}],
        "users": [{"name": "me", "user": {"client-certificate": "me.crt", "client-key": "me.key"}}],
    }
    (tmp_path / "first").write_bytes(manifests.dump(first))
    (tmp_path / "b" / "second").write_bytes(manifests.dump(second))
    env = {"KUBECONFIG": f"{tmp_path}/first:{tmp_path}/absent:{tmp_path}/b/second"}
    prod = provider()
    flags = [f"-n{namespace}", f"--token-dir={token_dir}", "--context=chosen"]
    with Service([*CREDHEALER, "agent", *flags], tmp_path / "log", env):
        files_become(prod.token)
        wait_for(leases, "a Lease in the context's namespace")


def test_it_runs_its_own_exec_plugin_again_when_it_is_refused(
    plane, agent_with, provider, files_become, tmp_path
):
    answer = tmp_path / "answer.json"

    def plugin_gives(token):
        version = "client.authentication.k8s.io/v1"
        answer.write_text(
            json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
        )
        script = "import sys; print(open(sys.argv[1]).read())"
        return {"apiVersion": version, "command": sys.executable, "args": ["-c", script, str(answer)]}

    prod = provider()
    running = agent_with({"exec": plugin_gives("revoked")}, f"--memory-limit={64 * 2**20}", wait=False)
    running.wait_for(lambda: "answered 401" in running.log, "it was refused")
    plugin_gives(plane.admin_token)
    files_become(prod.token)


def test_it_does_not_trust_a_server_of_another_ca_or_name(plane, agent_with):
    for wrong in ({"ca": Authority().certificate}, {"tls_server_name": "another.test"}):
        running = agent_with(plane.admin_token, wait=False, **wrong)
        running.wait_for(lambda running=running: "is not trusted" in running.log, "it refused the server")
        assert not running.ready()
        running.close()


def test_it_impersonates_whom_the_kubeconfig_says(plane, agent_with):
    running = agent_with({"token": plane.admin_token, "as": "nobody"}, wait=False)
    running.wait_for(lambda: "answered 403" in running.log, "it was refused")
    assert not running.ready()


def test_it_honours_proxy_url_and_tls_server_name(plane, agent_with, provider, files_become, cleanup):
    asked = set()

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.add(self.rfile.readline().split()[1])
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(("127.0.0.1", plane.port)) as far, suppress(OSError):
                other = {far: self.request, self.request: far}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    tunnel = cleanup.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel))
    tunnel.daemon_threads = True
    threading.Thread(target=tunnel.serve_forever, daemon=True).start()
    cleanup.callback(tunnel.shutdown)
    prod = provider()
    url = f"http://127.0.0.1:{tunnel.server_address[1]}"
    agent_with(plane.admin_token, server="https://127.0.0.2:1", proxy_url=url, tls_server_name="localhost")
    files_become(prod.token)
    assert asked == {b"127.0.0.2:1"}
