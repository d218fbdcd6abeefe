"""kubectl, the operator's client, kopf's session and the agent's client are the same user to the server."""

import asyncio
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import AsyncExitStack, closing, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from credhealer.access.config import NoAccess
from credhealer.agent import api as agent_api
from credhealer.kube.client import connect
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import SECRETS
from e2e.local import manifests
from e2e.local.services import CREDHEALER
from e2e.local.wait import PATIENCE
from e2e.tools import tool
from tests.samples import MARKER

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
EXEC_VERSION = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable}
import os, pathlib, sys
folder = pathlib.Path(__file__).parent
(folder / "asked").write_text(os.environ["KUBERNETES_EXEC_INFO"])
print({MARKER!r}, file=sys.stderr)
print((folder / "answer").read_text())
"""


@pytest.fixture
def configure(plane, tmp_path, monkeypatch):
    def write(user, server=plane.server, ca=plane.ca, **cluster):
        path = tmp_path / "config"
        fields = {name.replace("_", "-"): value for name, value in cluster.items()}
        path.write_bytes(manifests.kubeconfig(server, ca, user, cluster=fields))
        monkeypatch.setenv("KUBECONFIG", str(path))
        return path

    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    return write


@pytest.fixture
def plugin(tmp_path):
    """Sets what the plugin answers, and returns a user that runs it by a relative path."""
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o755)

    def gives(**status):
        answer = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
        (tmp_path / "answer").write_text(json.dumps(answer))
        fields = {"apiVersion": EXEC_VERSION, "command": "./plugin", "interactiveMode": "Never"}
        return {"exec": fields | {"env": [{"name": "EMPTY", "value": ""}], "provideClusterInfo": True}}

    return gives


@pytest.fixture
def ann(plane, namespace):
    return plane.account(namespace, "ann")


@pytest.fixture
def serve(cleanup):
    def start(server):
        server.daemon_threads = True
        threading.Thread(target=cleanup.enter_context(server).serve_forever, daemon=True).start()
        cleanup.callback(server.shutdown)
        return server.server_address[1]

    return start


@pytest.fixture
async def clients():
    """Starts our three clients. The function that it returns asks each who it is."""
    async with AsyncExitStack() as stack:

        async def start():
            api = await stack.enter_async_context(connect())
            kopfs = await stack.enter_async_context(api.connection.open_session(unobserved))
            agent = stack.enter_context(closing(agent_api.Api(agent_api.AgentLogin(None, None), PATIENCE)))

            async def who():
                found = [await review(session, api) for session in (kopfs, api.connection.session)]
                return [*found, agent.call("POST", REVIEWS, REVIEW)["status"]["userInfo"]]

            return who

        yield start


async def unobserved(request, send):
    return await send(request)


async def review(session, api):
    async with session.post(api.server + REVIEWS, json=REVIEW) as response:
        return (await response.json())["status"]["userInfo"]


def kubectl():
    command = [tool("kubectl"), "create", "--raw", REVIEWS, "-f", "-"]
    return subprocess.run(command, input=json.dumps(REVIEW), capture_output=True, text=True, timeout=PATIENCE)


async def everyone(clients):
    done = kubectl()
    assert done.returncode == 0, done.stderr
    user = json.loads(done.stdout)["status"]["userInfo"]
    assert await (await clients())() == [user] * 3
    return user


def secure(server, plane):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(plane.folder / "server.crt", plane.folder / "server.key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server


def names(users):
    return {user["username"] for user in users}


def certificate(plane, name):
    pair = plane.authority.client(name)
    return {"clientCertificateData": pair.certificate.decode(), "clientKeyData": pair.key.decode()}


async def test_an_empty_or_absent_file_among_several_is_passed_over(configure, clients, ann, monkeypatch):
    good = configure(ann.token)
    good.with_name("empty").touch()
    monkeypatch.setenv("KUBECONFIG", f"{good.with_name('absent')}:{good}:{good.with_name('empty')}")
    assert (await everyone(clients))["username"] == ann.user


async def test_utf_16_is_read(configure, clients, ann):
    path = configure(ann.token)
    path.write_text(path.read_text(), encoding="utf-16")
    assert (await everyone(clients))["username"] == ann.user


async def test_impersonation_is_whole(plane, configure, clients):
    other = {"as": "bob", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.test/y": ["1", "2"]}}
    configure({"token": plane.admin_token, **other})
    groups, extra = ["a", "b", "system:authenticated"], other["as-user-extra"]
    assert await everyone(clients) == {"username": "bob", "uid": "7", "groups": groups, "extra": extra}


async def test_a_token_file_wins_and_is_followed_with_no_refusal(plane, configure, clients, ann, tmp_path):
    (tmp_path / "token").write_text(ann.token + "\n")
    configure({"token": plane.admin_token, "tokenFile": "token"})
    assert (await everyone(clients))["username"] == ann.user
    who = await clients()
    assert names(await who()) == {ann.user}
    (tmp_path / "token").unlink()
    assert names(await who()) == {ann.user}
    (tmp_path / "token").write_text(plane.admin_token)
    assert names(await who()) == {"admin"}


async def test_a_token_wins_over_a_plugin(plane, configure, clients, plugin, ann):
    configure({"token": ann.token, **plugin(token=plane.admin_token)})
    assert (await everyone(clients))["username"] == ann.user


async def test_an_oidc_auth_provider_gives_its_token(configure, clients, ann):
    settings = {"id-token": ann.token, "client-id": "it", "idp-issuer-url": "https://127.0.0.1:1"}
    configure({"auth-provider": {"name": "oidc", "config": settings}})
    assert (await everyone(clients))["username"] == ann.user


async def test_an_oidc_token_is_renewed_only_from_a_trusted_issuer(plane, configure, clients, ann, serve):
    class Issuer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            tokens = {"id_token": ann.token, "access_token": "a", "refresh_token": "r"}
            body = json.dumps({"token_endpoint": url, **tokens}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

        do_POST = do_GET

    url = f"https://127.0.0.1:{serve(secure(ThreadingHTTPServer(('127.0.0.1', 0), Issuer), plane))}"
    settings = {"client-id": "it", "client-secret": "s", "refresh-token": "r", "idp-issuer-url": url}
    configure({"auth-provider": {"name": "oidc", "config": settings}})
    with pytest.raises(NoAccess):
        await clients()
    settings["idp-certificate-authority-data"] = manifests.encode(plane.ca)
    configure({"auth-provider": {"name": "oidc", "config": settings}})
    assert names(await (await clients())()) == {ann.user}


def test_in_a_pod_with_an_empty_kubeconfig_the_service_account_is_used(
    plane, provider, namespace, ann, tmp_path
):
    mounted = tmp_path / "secrets" / "kubernetes.io" / "serviceaccount"
    mounted.mkdir(parents=True)
    for name, content in {"token": ann.token, "ca.crt": plane.ca.decode(), "namespace": namespace}.items():
        (mounted / name).write_text(content)
    provider()
    script = 'mount --bind "$0" /var/run && exec "$@"'
    pod = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path, *CREDHEALER]
    env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
    env |= {"KUBECONFIG": os.devnull}
    done = subprocess.run([*pod, "check"], env=os.environ | env, capture_output=True, text=True)
    assert done.stdout.splitlines()[1].split()[:2] == [namespace, "prod-kubeconfig"], done.stderr


async def test_a_plugin_is_told_of_its_cluster(plane, configure, clients, plugin, tmp_path):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "it"}}
    configure(plugin(**certificate(plane, "bob")), extensions=[extension])
    assert (await everyone(clients))["username"] == "bob"
    told = json.loads((tmp_path / "asked").read_text())["spec"]["cluster"]
    assert (told["server"], told["config"]) == (plane.server, {"audience": "it"})
    assert told["certificate-authority-data"] == manifests.encode(plane.ca)


async def test_a_plugins_certificate_is_replaced_once_it_expires(plane, configure, clients, plugin):
    configure(plugin(**certificate(plane, "old"), expirationTimestamp=datetime.now(UTC).isoformat()))
    who = await clients()
    assert names(await who()) == {"old"}
    plugin(**certificate(plane, "new"))
    async with asyncio.timeout(PATIENCE):
        while names(await who()) != {"new"}:
            pass


async def test_a_refused_client_runs_its_plugin_again_beside_other_work(
    plane, configure, plugin, namespace, tmp_path
):
    configure(plugin(token="revoked"))
    async with connect() as api, asyncio.timeout(PATIENCE):
        plugin(token=plane.admin_token)
        answer = (tmp_path / "answer").read_bytes()
        (tmp_path / "answer").unlink()
        os.mkfifo(tmp_path / "answer")  # the plugin waits until this very loop answers it

        async def get():
            while not api.requests["get", "secrets", 404]:
                with suppress(KubeError):
                    await api.get(SECRETS, namespace, "absent")

        getting = asyncio.create_task(get())
        while answer:
            await asyncio.sleep(0.01)
            with (
                suppress(OSError),
                open(os.open(tmp_path / "answer", os.O_WRONLY | os.O_NONBLOCK), "wb") as pipe,
            ):
                answer = answer[pipe.write(answer) :]
        await getting


@pytest.mark.parametrize("fault", ["plugin fails", "plugin gives nothing", "no token file", "line break"])
async def test_no_request_is_made_without_the_credential(configure, plugin, fault, tmp_path, capfd):
    users = {"no token file": {"tokenFile": "absent"}, "line break": {"token": f"{MARKER}\nx"}}
    configure(users.get(fault) or plugin())
    if fault == "plugin fails":
        (tmp_path / "answer").unlink()
    assert kubectl().returncode == 1
    with pytest.raises(NoAccess) as operators:
        async with connect():
            pass
    with pytest.raises(agent_api.Failure) as agents:
        agent_api.AgentLogin(None, None).get()
    assert str(operators.value) == agents.value.text
    assert MARKER not in agents.value.text + "".join(capfd.readouterr())


async def test_no_token_goes_to_a_server_without_tls(plane, configure, clients, serve):
    heard = []

    class Front(BaseHTTPRequestHandler):
        """Adds a credential of its own, as `kubectl proxy` does."""

        def do_POST(self):
            heard.append((self.headers["Authorization"], self.headers["Impersonate-User"]))
            if length := self.headers["Content-Length"]:
                self.rfile.read(int(length))
            else:
                while self.rfile.readline() != b"0\r\n":
                    pass
                self.rfile.readline()
            body = json.dumps(plane.api.request("POST", REVIEWS, REVIEW)).encode()
            head = f"HTTP/1.0 201 Created\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
            self.wfile.write(head.encode() + b"\r\n\r\n" + body)

    port = serve(ThreadingHTTPServer(("127.0.0.1", 0), Front))
    configure({"token": MARKER, "as": "bob"}, server=f"http://127.0.0.1:{port}", ca=None)
    await everyone(clients)
    assert heard == [(None, "bob")] * 4


@pytest.fixture
def tunnel(plane, serve, tmp_path):
    """Starts a proxy that leads to the API server whatever it is asked for, and notes what that was."""

    def start(asked, tls=None):
        class Tunnel(socketserver.StreamRequestHandler):
            def handle(self):
                asked.append(self.rfile.readline().split()[1].decode())
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                with socket.create_connection(("127.0.0.1", plane.port)) as far, suppress(OSError):
                    other = {far: self.request, self.request: far}
                    while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                        other[source].sendall(data)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel)
        if tls:
            secure(server, plane)
        return f"{'https' if tls else 'http'}://127.0.0.1:{serve(server)}"

    return start


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("0.0.0.0/8", 0), ("192.0.2.0/24", 4)])
async def test_no_proxy_may_hold_networks(plane, configure, clients, tunnel, monkeypatch, no_proxy, tunnels):
    asked = []
    monkeypatch.setenv("HTTPS_PROXY", tunnel(asked))
    monkeypatch.setenv("NO_PROXY", no_proxy)
    # Dialled, this address means loopback; unlike 127.0.0.1, it is not exempt from a proxy by itself.
    configure(plane.admin_token, server=f"https://0.0.0.0:{plane.port}", tls_server_name="localhost")
    await everyone(clients)
    assert asked == [f"0.0.0.0:{plane.port}"] * tunnels


async def test_the_operator_can_use_an_https_proxy_and_the_agent_says_that_it_cannot(
    plane, configure, tunnel
):
    asked = []
    configure(plane.admin_token, proxy_url=tunnel(asked, tls=True))
    async with connect() as api, api.connection.open_session(unobserved) as kopfs:
        assert names([await review(kopfs, api), await review(api.connection.session, api)]) == {"admin"}
    assert len(asked) == 2
    with pytest.raises(agent_api.Failure, match="only an http:// proxy"):
        agent_api.Api(agent_api.AgentLogin(None, None), PATIENCE).call("POST", REVIEWS, REVIEW)
