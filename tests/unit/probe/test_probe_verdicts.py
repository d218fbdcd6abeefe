"""A probe tells failures apart, and sends the credential only where client-go would."""

import json
import socket

import pytest

from tests.samples import jwt
from tests.unit.probe.peers import TOKEN, Authority, b64, prober


async def test_a_token_goes_in_a_request_for_discovery_under_the_servers_path(peers):
    server = await peers.https()
    verdict = await prober().probe(peers.kubeconfig(f"{server.url}/k8s/clusters/c-1/?x=y"))
    assert (verdict.status, verdict.reason, server.connections) == (True, "Accepted", 1)
    assert server.heard[0].startswith(
        f"GET /k8s/clusters/c-1/api HTTP/1.1\r\nHost: api.test:{server.port}\r\n"
    )
    assert f"\r\nAuthorization: Bearer {TOKEN}\r\n" in server.heard[0]


async def test_a_password_and_impersonation_go_in_headers(peers):
    server = await peers.https()
    user = {"username": "ann", "password": "pw", "as": "bob", "as-groups": ["a", "b"]}
    await prober().probe(peers.kubeconfig(server.url, user))
    sent = {f"Authorization: Basic {b64(b'ann:pw')}", "Impersonate-User: bob", "Impersonate-Group: b"}
    assert sent <= set(server.heard[0].splitlines())


@pytest.mark.parametrize("system", ["with memfd", "without"])
@pytest.mark.parametrize(("password", "reason"), [(None, "Accepted"), (b"secret", "TLSFailure")])
async def test_a_client_key_is_used_and_no_password_is_asked(peers, monkeypatch, system, password, reason):
    if system == "without":
        monkeypatch.delattr("os.memfd_create", raising=False)
    server = await peers.https(mutual=True)
    certificate, key = peers.ca.issue("me", password=password)
    user = {"client-certificate-data": b64(certificate), "client-key-data": b64(key)}
    assert (await prober().probe(peers.kubeconfig(server.url, user))).reason == reason


@pytest.mark.parametrize(
    ("answer", "reason", "says"),
    [
        (b"HTTP/1.1 401 Unauthorized\r\n\r\n", "Unauthorized", "401"),
        (b"HTTP/1.1 403 Forbidden\r\n\r\n", "Unauthorized", "403"),
        (b"HTTP/1.1 429 Slow\r\n\r\n", "Unavailable", "429"),
        (b"HTTP/1.1 503 no healthy upstream\r\n\r\n", "Unavailable", "503"),
        (b"HTTP/1.1 404 Not Found\r\n\r\n", "Unavailable", "not a Kubernetes API"),
        (b"HTTP/1.1 200 OK\r\n\r\n<h1>Please log in</h1>", "Unavailable", "not a Kubernetes API"),
        (b"SSH-2.0\r\n\r\n", "Unavailable", "no HTTP answer"),
        (b"", "Unavailable", "no HTTP answer"),
    ],
)
async def test_an_answer_is_judged_and_never_quoted(peers, answer, reason, says):
    server = await peers.https(answer + TOKEN.encode())
    verdict = await prober().probe(peers.kubeconfig(server.url))
    assert (verdict.status, verdict.reason) == (False, reason)
    assert says in verdict.message
    assert TOKEN not in verdict.message
    assert "dot" not in verdict.message


@pytest.mark.parametrize(
    ("path", "token", "header", "says"),
    [
        ("/k8s/clusters/c-1", TOKEN, "", "Rancher's proxy, which takes only its own tokens"),
        ("/k8s/clusters/c-1", f"kubeconfig-u-1:{TOKEN}", "", "It lasts 30 days"),
        ("/k8s/clusters/c-1", f"u-62cf:{TOKEN}", "", "have its producer issue a new one"),
        ("/-/kubernetes-agent/k8s-proxy/", TOKEN, "", "GitLab's proxy"),
        ("", jwt(sub="system:serviceaccount:a:b"), "", "A proxy has answered"),
        ("", jwt(sub="system:serviceaccount:a:b"), "Audit-Id: 1\r\n", "The ServiceAccount a/b"),
    ],
)
async def test_a_401_from_a_proxy_is_told_from_the_api_servers(peers, path, token, header, says):
    server = await peers.https(f"HTTP/1.1 401 Unauthorized\r\n{header}\r\n".encode())
    verdict = await prober().probe(peers.kubeconfig(server.url + path, {"token": token}))
    assert (verdict.reason, says in verdict.message, TOKEN in verdict.message) == (
        "Unauthorized",
        True,
        False,
    )


def answers(*bodies):
    """Returns the answer to `GET /api` and then these, as a server that keeps the connection sends them."""
    texts = [json.dumps(body).encode() for body in ({"kind": "APIVersions"}, *bodies)]
    return b"".join(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(text), text) for text in texts)


@pytest.mark.parametrize(
    ("name", "is_shown"), [("ann", True), (TOKEN, False), (f"u:{TOKEN[3:]}", False), ("ann\x1b[2J", False)]
)
async def test_a_users_name_is_shown_only_if_it_is_plain_and_no_part_of_the_token(peers, name, is_shown):
    who = {"status": {"userInfo": {"username": name}}}
    server = await peers.https(answers(who, {"status": {"allowed": False}}, {"status": {}}))
    verdict = await prober().probe(peers.kubeconfig(server.url))
    assert (verdict.reason, name in verdict.message, server.connections) == ("NoRights", is_shown, 1)


@pytest.mark.parametrize(
    "rules", [[], {"status": 1}, {"status": {"resourceRules": [1]}}, {"x": "x" * 20_000}]
)
async def test_a_server_that_does_not_list_the_rights_is_not_taken_to_give_none(peers, rules):
    server = await peers.https(answers({}, {"status": {"allowed": False}}, rules))
    assert (await prober().probe(peers.kubeconfig(server.url))).reason == "Accepted"


async def test_a_redirect_is_not_followed(peers):
    elsewhere = await peers.https()
    server = await peers.https(f"HTTP/1.1 302 Found\r\nLocation: {elsewhere.url}/api\r\n\r\n".encode())
    verdict = await prober().probe(peers.kubeconfig(server.url))
    assert (verdict.reason, elsewhere.connections) == ("Unavailable", 0)


async def test_a_name_that_does_not_resolve_is_a_dns_failure(peers):
    def no_such_name(_host):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    verdict = await prober(resolver=no_such_name).probe(peers.kubeconfig("https://gone.test"))
    assert (verdict.status, verdict.reason) == (False, "DNSFailure")
    assert "gone.test:443" in verdict.message


async def test_a_closed_port_is_a_refusal_and_a_silent_one_a_timeout(peers):
    refused = await prober().probe(peers.kubeconfig(f"https://127.0.0.1:{peers.closed_port()}"))
    silent = await peers.silent()
    unanswered = await prober(timeout=0.2).probe(peers.kubeconfig(f"https://127.0.0.1:{silent.port}"))
    assert (refused.reason, unanswered.reason) == ("ConnectionRefused", "Timeout")


async def test_the_next_address_is_tried_when_one_refuses(peers):
    server = await peers.https()
    verdict = await prober(resolver=lambda _: ["::1", "127.0.0.1"]).probe(peers.kubeconfig(server.url))
    assert verdict.reason == "Accepted"


@pytest.mark.parametrize(
    ("tls", "cluster", "says"),
    [
        ({}, {"certificate_authority_data": b64(Authority("other").pem)}, "not signed by a CA"),
        ({}, {"certificate_authority_data": None}, "not signed by a CA"),
        ({}, {"certificate_authority_data": b64(b"\xffrubbish")}, "no usable certificate"),
        ({}, {"insecure_skip_tls_verify": True}, "insecure-skip-tls-verify"),
        ({"days": -1}, {}, "has expired"),
        ({"names": ["other.test"]}, {}, "for other names"),
        ({}, {"tls_server_name": "other.test"}, "for other names"),
    ],
)
async def test_a_server_that_is_not_trusted_never_sees_the_token(peers, tls, cluster, says):
    server = await peers.https(**tls)
    verdict = await prober().probe(peers.kubeconfig(server.url, **cluster))
    assert (verdict.status, verdict.reason, server.heard) == (False, "TLSFailure", [])
    assert says in verdict.message


@pytest.mark.parametrize(
    "cluster",
    [
        {"tls_server_name": "inner.test"},
        {"insecure_skip_tls_verify": True, "certificate_authority_data": None},
    ],
)
async def test_the_kubeconfigs_tls_settings_are_honoured(peers, cluster):
    server = await peers.https(names=["inner.test"])
    assert (await prober().probe(peers.kubeconfig(server.url, **cluster))).reason == "Accepted"


async def test_a_port_that_does_not_speak_tls_is_a_tls_failure(peers):
    async def plain(_peer, reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    verdict = await prober().probe(peers.kubeconfig((await peers.listen(plain)).url))
    assert verdict.reason == "TLSFailure"


@pytest.mark.parametrize("who", ["mesh", "proxy"])
async def test_a_503_for_a_host_with_a_trailing_dot_points_to_the_dot(peers, who):
    server = await peers.https(b"HTTP/1.1 503 Service Unavailable\r\n\r\n")
    proxy = await peers.http_proxy(server, status=503)
    proxy_url = f"http://proxy.test:{proxy.port}" if who == "proxy" else None
    verdict = await prober().probe(peers.kubeconfig(f"https://api.test.:{server.port}", proxy_url=proxy_url))
    assert (verdict.status, verdict.reason) == (False, "Unavailable")
    assert "503" in verdict.message
    assert "ends in a dot" in verdict.message
    assert f"Host: api.test.:{server.port}\r\n" in (server.heard + proxy.heard)[0]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_gets_its_own_login_and_resolves_the_servers_name_itself(peers, scheme):
    server, asked = await peers.https(), []
    proxy = await peers.http_proxy(server, tls=peers.tls(["proxy.test"]) if scheme == "https" else None)
    kubeconfig = peers.kubeconfig(server.url, proxy_url=f"{scheme}://ann:p%40ss@proxy.test:{proxy.port}")
    verdict = await prober(resolver=lambda host: asked.append(host) or ["127.0.0.1"]).probe(kubeconfig)
    assert (verdict.reason, asked) == ("Accepted", ["proxy.test"])
    assert proxy.heard[0].startswith(f"CONNECT api.test:{server.port} ")
    assert f"Proxy-Authorization: Basic {b64(b'ann:p@ss')}" in proxy.heard[0]
    assert TOKEN not in proxy.heard[0]
    assert "Proxy-Authorization" not in server.heard[0]


@pytest.mark.parametrize(
    ("host", "login", "code", "reason"),
    [
        ("api.test", "ann:right@", 0, "Accepted"),
        ("127.0.0.1", "ann:right@", 0, "Accepted"),
        ("api.test", "ann:hunter2@", 0, "Unavailable"),
        ("api.test", "", 0, "Unavailable"),
        ("api.test", "ann:right@", 5, "Unavailable"),
    ],
)
async def test_a_socks_proxy_is_used(peers, host, login, code, reason):
    server = await peers.https()
    proxy = await peers.socks_proxy(server, (b"ann", b"right"), code)
    proxy_url = f"socks5://{login}127.0.0.1:{proxy.port}"
    verdict = await prober().probe(peers.kubeconfig(f"https://{host}:{server.port}", proxy_url=proxy_url))
    assert verdict.reason == reason
    assert proxy.heard == ([(host, server.port)] if "right" in login else [])
    assert "hunter2" not in verdict.message


async def test_a_proxy_in_the_environment_is_ignored(peers, monkeypatch):
    server = await peers.https()
    proxy = await peers.http_proxy(server)
    for variable in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY"):
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.port}")
    verdict = await prober().probe(peers.kubeconfig(server.url))
    assert (verdict.reason, proxy.connections) == ("Accepted", 0)
