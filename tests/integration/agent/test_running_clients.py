"""What real client-go clients send after they have reread their token files, which takes them 50 s."""

import ssl
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.consumers import Poller
from e2e.local.eks import eks_token
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from tests.integration.rig import WATCHED, Site

pytestmark = pytest.mark.xdist_group("running-clients")

BAD_TOKENS = {
    "expired": lambda: eks_token(-60),
    "placeholder": lambda: "${TOKEN}",
    "cut-in-half": lambda: eks_token()[:700],
    "cut-in-its-signature": lambda: eks_token()[: len("k8s-aws-v1.") + (len(eks_token()) // 4 - 8) * 4],
}


@contextmanager
def recording_server(plane, folder):
    """Yields the URL of a server on loopback, and the tokens that it has been sent."""
    received = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            received.add(self.headers["Authorization"].removeprefix("Bearer "))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    (folder / "server.pem").write_bytes(b"".join(plane.authority.server("127.0.0.1")))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def outcome(plane, tmp_path_factory):
    with ExitStack() as stack:
        site = Site(plane, tmp_path_factory.mktemp("clients"), stack)
        folder = site.folder / "tokens"
        elsewhere, received = stack.enter_context(recording_server(plane, site.folder))
        fleet = {
            name: Provider(plane.api, site.namespace, name, plane.server, plane.ca).create(cluster=False)
            for name in (*BAD_TOKENS, "copied", "witness")
        }
        site.start(command="agent", account="agent", token_dir=folder)
        paths = {token: str(folder / name) for name, token in token_files(folder).items()}

        def config(name, provider, server=plane.server, linked=True):
            user = {"token": provider.token} | ({"tokenFile": paths[provider.token]} if linked else {})
            (site.folder / name).write_bytes(manifests.kubeconfig(server, plane.ca, user))
            return site.folder / name

        clients = [config(name, provider) for name, provider in fleet.items()]
        clients += [config(f"{name}-control", fleet[name], linked=False) for name in BAD_TOKENS]
        clients.append(config("copy", fleet["copied"], elsewhere))
        poller = stack.enter_context(Poller(site.folder / "clients.log", clients))
        for client in clients:
            poller.latest(client)

        copy = manifests.secret(site.namespace, "copy", {"value": clients[-1].read_bytes()}, labels=WATCHED)
        site.api.create(copy)
        wait_for(lambda: f"{site.namespace}/copy has its file" in site_log(site), "the copy to be seen")
        site.delete("Secret", "copy")
        fleet["copied"].rotate()
        for name, bad_token in BAD_TOKENS.items():
            fleet[name].rotate(bad_token())
        witnessed = fleet["witness"].rotate()
        wait_for(lambda: witnessed in plane.tokens.seen, "the clients to reread their files", 120)
        counts = {client: len(poller.reports(client)) for client in clients}
        wait_for(lambda: all(len(poller.reports(one)) > counts[one] + 3 for one in clients), "more requests")
        reports = {client.name: poller.latest(client) for client in clients}
    return SimpleNamespace(reports=reports, received=received, copied=fleet["copied"])


def site_log(site):
    return "".join(path.read_text() for path in site.folder.glob("agent-*.log"))


@pytest.mark.parametrize("name", BAD_TOKENS)
def test_a_bad_token_costs_a_linked_client_no_more_than_its_control(outcome, name):
    linked, control = outcome.reports[name], outcome.reports[f"{name}-control"]
    assert (control["linked"], control["status"], control["unauthorized"]) == (False, 200, 0)
    assert (linked["linked"], linked["status"], linked["unauthorized"]) == (True, 200, 0)


def test_no_new_token_goes_to_the_server_of_an_edited_copy_even_after_its_deletion(outcome):
    assert outcome.received == {outcome.copied.tokens[0]}
    assert (outcome.reports["copied"]["status"], outcome.reports["copied"]["unauthorized"]) == (200, 0)
