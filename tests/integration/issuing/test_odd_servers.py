"""Workload clusters that misbehave. Each is a small server on loopback."""

import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from e2e.local.invariants import condition
from e2e.local.pki import Authority
from tests.integration.issuing.fleet import token_in

MARKER = "text-from-the-server"


@pytest.fixture
def serve(cleanup, tmp_path):
    authority = Authority()
    (tmp_path / "pair").write_bytes(b"".join(authority.server("127.0.0.1")))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pair")

    def start(status, body=b"", location=""):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.send_response(status, MARKER)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Location", location)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cleanup.callback(server.shutdown)
        url = f"https://127.0.0.1:{server.server_port}"
        return SimpleNamespace(server=url, ca=authority.certificate, requests=requests)

    return start


def test_each_keeps_its_providers_token_and_a_healthy_cluster_does_not_wait_for_them(
    fleet, site, serve, cleanup
):
    elsewhere, untrusted = serve(200, b"{}"), serve(200, b"{}")
    untrusted.ca = Authority().certificate
    silent = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    silent = SimpleNamespace(server=f"https://127.0.0.1:{silent.getsockname()[1]}", ca=elsewhere.ca)
    expected = [
        (silent, "no answer within 5 s"),
        (serve(307, location=elsewhere.server), "redirect"),
        (serve(200, b" " * 300_000 + b"{}"), "over 256 KiB"),
        (serve(200, MARKER.encode()), "not a Kubernetes API server"),
        (serve(200, b'{"metadata": 7}'), "not that of a Kubernetes API server"),
        (serve(403, f'{{"message": "{MARKER}"}}'.encode()), "answered 403"),
        (untrusted, "not signed by a CA that the kubeconfig trusts"),
    ]
    clusters = [(fleet.cluster(at=at), words) for at, words in expected]
    healthy = fleet.cluster()
    operator = fleet.start()

    fleet.issued(healthy)
    for one, words in clusters:
        assert words in site.becomes(one.secret_name, "Issued", "IssueFailed")["message"]
        assert token_in(one) == one.token
        assert MARKER not in str(one.health()) + operator.log
    assert (elsewhere.requests, untrusted.requests) == ([], [])
    issued, timed_out = (
        condition(one.health(), "Issued")["lastTransitionTime"] for one in (healthy, clusters[0][0])
    )
    assert issued <= timed_out


def test_a_guarded_address_and_an_unverified_server_are_never_contacted(fleet, site, serve):
    own = serve(200, b"{}")
    by_name = SimpleNamespace(server=own.server.replace("127.0.0.1", "localhost"), ca=own.ca)
    guarded = [fleet.cluster(at=own), fleet.cluster(at=by_name)]
    unverified = fleet.cluster(
        at=SimpleNamespace(server=own.server, ca=None), cluster_fields={"insecure-skip-tls-verify": True}
    )
    site.start("--issue-tokens")

    for one in guarded:
        assert "probing.allow" in site.becomes(one.secret_name, "Issued", "IssueFailed")["message"]
    assert "does not verify" in site.becomes(unverified.secret_name, "Issued", "CannotIssue")["message"]
    assert own.requests == []
