"""The choice of proxy, and what a server without TLS is sent."""

import pytest

from credhealer.access import loader
from e2e.local import manifests


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_proxied"),
    [
        ("api.example.test", "", True),
        ("api.example.test", "other.test,.example.test", False),
        ("api.example.test", "example.test:443", False),
        ("api.example.test", "ample.test", True),
        ("api.example.test", "*", False),
        ("192.0.2.1", "192.0.2.0/24", False),
        ("192.0.2.1", "198.51.100.0/24", True),
        ("127.0.0.1", "", False),
    ],
)
def test_the_environments_proxy_is_used_unless_the_server_is_exempt(
    host, no_proxy, is_proxied, monkeypatch, tmp_path
):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    monkeypatch.delenv("no_proxy", raising=False)
    (tmp_path / "config").write_bytes(manifests.kubeconfig(f"https://{host}", None, "token"))
    assert bool(loader.load(str(tmp_path / "config"), None).proxy) == is_proxied


def test_no_credential_is_sent_to_a_server_without_tls(tmp_path):
    def headers(scheme):
        (tmp_path / "config").write_bytes(manifests.kubeconfig(f"{scheme}://127.0.0.1", None, "token"))
        return loader.load(str(tmp_path / "config"), None).headers()

    assert headers("https") == [("Authorization", "Bearer token")]
    assert headers("http") == []
