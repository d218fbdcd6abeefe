"""What a kubeconfig cannot make a probe do, and what many probes cannot use up."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network

import psutil
import pytest

from credhealer.probe.guard import evident_address, permitted
from tests.unit.probe.peers import TOKEN, b64, prober

LOOPBACK = [ip_network("127.0.0.0/8")]


@pytest.fixture
def dialled(monkeypatch):
    """Records each attempt to connect, in place of making it."""
    attempts = []

    async def refuse(host, _port, **_settings):
        attempts.append(host)
        raise ConnectionRefusedError

    monkeypatch.setattr(asyncio, "open_connection", refuse)
    return attempts


def test_the_guard_knows_local_addresses_in_every_notation():
    local = "127.9.9.9 ::1 0.0.0.0 :: 169.254.7.7 fe80::7%lo fd00:ec2::7 224.0.0.7 ff02::7 ::ffff:127.0.0.1"
    local += " ::ffff:169.254.7.7 64:ff9b::7f00:1"
    ordinary = "10.0.0.7 192.0.2.7 2001:db8::7 fd12::7 ::ffff:192.0.2.7"
    passed = [each for each in f"{local} {ordinary}".split() if permitted(ip_address(each), [])]
    assert passed == ordinary.split()


def test_an_allowed_network_opens_that_network_alone():
    assert permitted(ip_address("::ffff:127.0.0.1"), LOOPBACK)
    assert not permitted(ip_address("169.254.7.7"), LOOPBACK)


def test_loopback_is_evident_in_the_notations_that_resolvers_take():
    hosts = ["2130706433", "0x7f.1", "127.1", "localhost.", "api.localhost"]
    assert {evident_address(host) for host in hosts} == {ip_address("127.0.0.1")}
    assert evident_address("api.test") is None


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("as_proxy", [False, True])
async def test_a_name_that_resolves_to_this_host_is_not_dialled(peers, dialled, address, as_proxy):
    kubeconfig = peers.kubeconfig("https://api.test", proxy_url="http://proxy.test" if as_proxy else None)
    verdict = await prober(guard=True, resolver=lambda _: [address]).probe(kubeconfig)
    assert (verdict.status, verdict.reason, dialled) == (None, "ProbeNotAllowed", [])
    assert "--probe-allow" in verdict.message
    await prober(guard=False, resolver=lambda _: [address]).probe(kubeconfig)
    assert dialled == [str(ip_address(address))]


async def test_a_name_is_resolved_once_and_only_the_addresses_that_passed_are_dialled(peers, dialled):
    answers = [["::1", "127.0.0.1"], ["::1"]]
    guarded = prober(guard=True, allowed=LOOPBACK, resolver=lambda _: answers.pop(0))
    await guarded.probe(peers.kubeconfig("https://api.test"))
    assert (dialled, answers) == (["127.0.0.1"], [["::1"]])


async def test_an_allowed_proxy_is_not_asked_for_its_own_loopback(peers, dialled):
    kubeconfig = peers.kubeconfig("https://[::1]:6443", proxy_url="http://proxy.test")
    verdict = await prober(guard=True, allowed=LOOPBACK).probe(kubeconfig)
    assert (verdict.reason, dialled) == ("ProbeNotAllowed", [])


@pytest.mark.parametrize(
    ("server", "user", "cluster", "says"),
    [
        ("http://api.test", None, {}, "http://"),
        ("api.test:8080", None, {"certificate_authority_data": None}, "http://"),
        ("ftp://api.test", None, {}, "server"),
        ("https://api.test:99999", None, {}, "server"),
        ("https://api\x1b[2J.test", None, {}, "server"),
        ("https://api..test", None, {}, "server"),
        ("https://api.test", None, {"proxy_url": f"ftp://ann:{TOKEN}@proxy.test"}, "proxy-url"),
        ("https://api.test", None, {"tls_server_name": ".\n"}, "tls-server-name"),
        ("https://api.test", {"token": f"{TOKEN}\r\nX-Injected: 1"}, {}, "header"),
        ("https://api.test", {}, {}, "no inline"),
    ],
)
async def test_what_cannot_be_probed_safely_is_not_dialled(peers, dialled, server, user, cluster, says):
    verdict = await prober().probe(peers.kubeconfig(server, user, **cluster))
    assert (verdict.status, verdict.reason, dialled) == (None, "ProbeNotAllowed", [])
    assert says in verdict.message
    assert verdict.message.isprintable()
    assert TOKEN not in verdict.message


async def test_no_plugin_is_run_and_no_file_is_read(peers, tmp_path):
    server = await peers.https()
    certificate, key = peers.ca.issue("me")
    for name, content in {"ca": peers.ca.pem, "crt": certificate, "key": key, "token": b"from-file"}.items():
        (tmp_path / name).write_bytes(content)
    plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "touch"}
    users = [
        {"exec": {**plugin, "args": [str(tmp_path / "ran")]}},
        {"tokenFile": str(tmp_path / "token")},
        {"client-certificate": str(tmp_path / "crt"), "client-key": str(tmp_path / "key")},
        {"client-certificate-data": b64(certificate), "client-key": str(tmp_path / "key")},
    ]
    kubeconfigs = [peers.kubeconfig(server.url, user) for user in users]
    ca_file = {"certificate_authority_data": None, "certificate_authority": str(tmp_path / "ca")}
    for kubeconfig in [*kubeconfigs, peers.kubeconfig(server.url, **ca_file)]:
        assert (await prober().probe(kubeconfig)).reason == "ProbeNotAllowed"
    assert server.connections == 0
    assert not (tmp_path / "ran").exists()

    await prober().probe(peers.kubeconfig(server.url, {"token": TOKEN, "tokenFile": str(tmp_path / "token")}))
    assert f"Bearer {TOKEN}" in server.heard[0]


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
async def test_an_endless_answer_is_cut_short(peers, start):
    async def endless(_peer, _reader, writer):
        writer.write(start)
        while not writer.is_closing():
            writer.write(b"x" * 4096)
            await asyncio.sleep(0)
            await writer.drain()

    server = await peers.listen(endless, peers.tls())
    assert (await prober().probe(peers.kubeconfig(server.url))).reason == "Unavailable"


async def test_probes_wait_for_a_slot_and_leave_no_socket_open_even_if_cancelled(peers):
    def sockets():
        return sum(bool(c.raddr) and c.raddr.port == server.port for c in psutil.Process().net_connections())

    server, fetched = await peers.silent(), []
    bounded = prober(concurrency=4)

    def fetch():
        fetched.append(None)
        return peers.kubeconfig(server.url)

    probes = [asyncio.create_task(bounded.probe(fetch)) for _ in range(40)]
    while server.connections < 4:
        await asyncio.sleep(0.01)
    assert (sockets(), len(fetched)) == (4, 4)
    for probe in probes:
        probe.cancel()
    await asyncio.wait(probes)
    assert (await bounded.probe(peers.kubeconfig((await peers.https()).url))).reason == "Accepted"
    assert sockets() == 0


async def test_hung_lookups_time_out_keep_their_slots_and_leave_the_loops_executor_free(peers):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    dns_is_back, asked = threading.Event(), []

    def hang(host):
        asked.append(host)
        dns_is_back.wait()
        return []

    bounded = prober(concurrency=2, timeout=0.1, resolver=hang)
    probes = [asyncio.create_task(bounded.probe(peers.kubeconfig("https://api.test"))) for _ in range(6)]
    try:
        assert [verdict.reason for verdict in await asyncio.gather(*probes[:2])] == ["DNSFailure"] * 2
        assert await asyncio.to_thread(os.getpid) == os.getpid()
        done, _ = await asyncio.wait(probes[2:], timeout=0.5)  # Five times what a probe with a slot may take.
        assert not done
        assert len(asked) <= 2
    finally:
        dns_is_back.set()
    assert {verdict.reason for verdict in await asyncio.gather(*probes)} == {"DNSFailure"}
