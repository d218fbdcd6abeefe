"""The agent's pure parts: its shares of memory, its choice of proxy, and the names that it calls its own."""

import pytest

from credhealer.agent import access
from credhealer.agent.folder import our_files
from credhealer.agent.lease import lease_name
from credhealer.agent.settings import MIB, Settings, share_memory
from credhealer.core.subjects.secret import token_file
from e2e.local import manifests


@pytest.mark.parametrize("mebibytes", [16, 32, 52, 64, 128, 2**20])
def test_the_shares_of_memory_stay_below_the_containers_limit(mebibytes):
    shares = share_memory(mebibytes * MIB)
    assert min(shares) > 0
    assert sum(shares) <= (mebibytes - 12) * MIB


def test_the_supervisor_knows_a_token_file_by_its_name(tmp_path):
    value = manifests.kubeconfig("https://example.test", None, "token")
    name, _ = token_file(manifests.cluster_secret("fleet", "prod", value))
    (tmp_path / name).touch()
    assert our_files(str(tmp_path)) == {name}


def test_a_leases_name_is_valid_and_distinct_for_any_pod_or_folder():
    pods = [Settings(pod_name="a" * 252 + last) for last in "bc"]
    names = {lease_name(one) for one in (*pods, Settings(token_dir="/a"), Settings(token_dir="/b"))}
    assert len(names) == 4
    assert max(map(len, names)) <= 253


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
    assert bool(access.load(str(tmp_path / "config"), None).proxy) == is_proxied


def test_no_credential_is_sent_to_a_server_without_tls(tmp_path):
    def headers(scheme):
        (tmp_path / "config").write_bytes(manifests.kubeconfig(f"{scheme}://127.0.0.1", None, "token"))
        return access.load(str(tmp_path / "config"), None).headers()

    assert headers("https") == [("Authorization", "Bearer token")]
    assert headers("http") == []
