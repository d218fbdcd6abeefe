"""`credhealer export` writes private files that are always whole, and refuses what would be unsafe."""

import os
import shutil
import stat
import subprocess
import time

import pytest

from e2e.chaos.proxy import Proxy
from e2e.chaos.volume import Volume
from e2e.local import manifests
from e2e.local.consumers import Poller
from e2e.local.manifests import user_of
from e2e.local.process import free_port
from e2e.local.provider import Rotation
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from e2e.tools import tool


def kubectl_works(folder):
    command = [tool("kubectl"), f"--kubeconfig={folder / 'kubeconfig'}", "get", "--raw=/api"]
    return subprocess.run(command, cwd="/", capture_output=True).returncode == 0


def set_value(api, prod, value):
    api.patch("Secret", prod.namespace, prod.secret_name, {"data": {"value": manifests.encode(value)}})


def test_it_writes_a_private_kubeconfig_that_holds_no_token(api, export, provider, folder, exported_token):
    prod = provider()
    linked = {"token": prod.token, "tokenFile": f"/var/run/credhealer/credhealer-{'0' * 32}"}
    set_value(api, prod, manifests.kubeconfig(prod.server, prod.ca, linked))
    running = export(program=["sh", "-c", 'umask 0; exec "$@"', "sh", *CREDHEALER])
    assert running.wait() == 0
    assert exported_token() == (folder / "token-file").read_text() == prod.token
    assert user_of((folder / "kubeconfig").read_bytes()).keys() == {"tokenFile"}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert kubectl_works(folder.rename(folder.with_name("moved")))
    assert prod.token[-40:] not in running.log


def test_a_certificate_is_exported_inline_and_takes_the_token_file_away(plane, api, export, provider, folder):
    prod = provider()
    assert export().wait() == 0
    user = manifests.certificate_user(plane.authority.client())
    set_value(api, prod, manifests.kubeconfig(prod.server, prod.ca, user))
    assert export().wait() == 0
    assert not (folder / "token-file").exists()
    assert user_of((folder / "kubeconfig").read_bytes()) == user
    assert kubectl_works(folder)


def test_an_expired_token_is_exported_with_a_warning(export, provider, exported_token):
    prod = provider(lifetime=-60)
    running = export()
    assert running.wait() == 0
    assert exported_token() == prod.token
    assert running.log.count("TokenExpired") == 1


def test_a_new_servers_token_never_reaches_the_file_of_a_running_client(
    export, provider, folder, exported_token
):
    prod = provider()
    running = export("--follow")
    wait_for(lambda: exported_token() == prod.token, "the export")
    old_token, old_file = prod.token, folder / user_of((folder / "kubeconfig").read_bytes())["tokenFile"]
    long_ago = time.time() - 86400
    os.utime(old_file, (long_ago, long_ago))

    prod.server = "https://127.0.0.1:1"
    for _ in range(2):
        prod.rotate()
        wait_for(lambda: exported_token() == prod.token, "the new server's token")
    assert old_file.read_text() == old_token
    assert "restart the clients" in running.log

    os.utime(old_file, (long_ago, long_ago))
    prod.rotate()
    wait_for(lambda: not old_file.exists(), "the old token to be cleared away in time")


def test_following_outlasts_a_broken_or_deleted_source_and_a_deleted_folder(
    api, export, provider, folder, exported_token
):
    prod = provider()
    running = export("--follow")
    wait_for(lambda: exported_token() == prod.token, "the export")
    set_value(api, prod, "users: [{token: PLANTED")
    running.wait_for(lambda: "(Malformed)" in running.log, "it reported the source")
    shutil.rmtree(folder.rename(folder.with_name("gone")))
    wait_for(lambda: exported_token() == prod.token, "the last good files to come back")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    (folder / "token-file").unlink()
    wait_for((folder / "token-file").exists, "one deleted file to come back")

    api.delete("Secret", prod.namespace, prod.secret_name)
    running.wait_for(lambda: "was deleted" in running.log, "it reported the deletion")
    assert exported_token() == prod.token
    prod.create(cluster=False)
    wait_for(lambda: exported_token() == prod.token, "the new Secret's token")
    assert running.stop() == 0
    assert kubectl_works(folder)
    assert "PLANTED" not in running.log


def test_following_outlasts_a_failing_server_and_a_full_disk(plane, export, provider, cleanup, tmp_path):
    proxy, volume = cleanup.enter_context(Proxy(plane)), cleanup.enter_context(Volume(tmp_path / "disk"))
    proxied = tmp_path / "proxied"
    proxied.write_bytes(manifests.kubeconfig(proxy.server, plane.ca, plane.admin_token))
    prod, token_file = provider(), volume.path / "token-file"
    running = export("--follow", f"--dir={volume.path}", kubeconfig=proxied)
    running.wait_for(lambda: sum(request.is_watch for request in proxy.requests) >= 2, "it was watching")
    with volume.full():
        with proxy.refusing(503):
            proxy.cut()
            prod.rotate()
            proxy.compact()
        running.wait_for(lambda: "No space left" in running.log, "it reported the disk")
        assert token_file.read_text() == prod.tokens[0]
    wait_for(lambda: token_file.read_text() == prod.token, "the new token")


def test_a_slow_export_does_not_leave_an_older_token(
    plane, export, provider, exported_token, cleanup, tmp_path
):
    proxy, proxied = cleanup.enter_context(Proxy(plane)), tmp_path / "proxied"
    proxied.write_bytes(manifests.kubeconfig(proxy.server, plane.ca, plane.admin_token))
    prod = provider()
    with proxy.holding(lambda _: len(proxy.requests) > 1) as caught:
        slow = export(kubeconfig=proxied)
        slow.wait_for(caught.is_set, "it read again")
        prod.rotate()
    assert slow.wait() == 0
    assert exported_token() == prod.token


def test_twenty_exports_into_one_folder_never_fail_a_reader(
    export, provider, folder, exported_token, cleanup, tmp_path
):
    prod = provider()
    assert export().wait() == 0
    client = cleanup.enter_context(
        Poller(tmp_path / "poller.log", files=[folder / "kubeconfig"], interval=0.2)
    )
    seen = set()

    def read_until(done, what):
        deadline = time.monotonic() + 400  # twenty interpreters start at once
        while not done():
            for _ in range(20):
                seen.update((exported_token(), (folder / "token-file").read_text()))
                time.sleep(0.001)
            assert time.monotonic() < deadline, f"waited too long for {what}"

    followers = [export("--follow") for _ in range(10)]
    with Rotation([prod], 0.3):
        singles = [export() for _ in range(10)]
        read_until(lambda: not any(single.alive for single in singles), "the single exports")
        read_until(lambda: all(one.log.count("Exported") > 10 for one in followers), "ten rotations each")
    prod.rotate()
    read_until(lambda: prod.token in seen, "the last token")
    wait_for(lambda: exported_token() == prod.token, "the last token to stay")

    assert [single.wait() for single in singles] + [follower.stop() for follower in followers] == [0] * 20
    assert seen <= set(prod.tokens)
    assert len(seen) > 2
    wait_for(lambda: client.latest()["ok"], "client-go to be served")
    assert client.latest()["unauthorized"] == 0
    assert len(list(folder.iterdir())) == 3


PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "PLANTED"}


@pytest.mark.parametrize(
    ("user", "cluster", "said"),
    [
        ({"token": "PLANTED", "exec": PLUGIN}, {}, "`exec` would have your tools run a program"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "PLANTED"}}}, {}, "`auth-provider`"),
        ({"token": "PLANTED", "tokenFile": "some-file"}, {}, "FileReference"),
        ({"token": "PLANTED"}, {"certificate-authority": "ca.pem"}, "read a local file"),
        ({}, {}, "NoCredentials"),
    ],
)
def test_it_refuses_what_is_not_self_contained(user, cluster, said, plane, api, namespace, export, folder):
    value = manifests.kubeconfig(plane.server, None, user, cluster=cluster)
    api.create(manifests.secret(namespace, "any", {"config": value}))
    running = export(name="any")
    assert running.wait() == 2
    assert said in running.log
    assert "PLANTED" not in running.log
    assert not folder.exists()


def test_each_mistake_gets_one_line_and_exit_2(plane, namespace, export, provider, tmp_path):
    provider()
    (tmp_path / "kubeconfig").write_text("my own")
    dead = tmp_path / "dead"
    dead.write_bytes(manifests.kubeconfig(f"https://127.0.0.1:{free_port()}", plane.ca, "token"))
    get_only = [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]
    runs = {
        "There is no Secret": export(name="absent"),
        "does not exist": export(kubeconfig=tmp_path / "absent"),
        "cannot be reached": export(kubeconfig=dead),
        "may not get": export(kubeconfig=plane.account(namespace, "nobody", []).kubeconfig),
        "leave out --follow": export(
            "--follow",
            "--log-level=error",
            kubeconfig=plane.account(namespace, "getter", get_only).kubeconfig,
        ),
        "Not a directory": export(f"--dir={dead}/below"),
        "was not written by an export": export(f"--dir={tmp_path}"),
    }
    for said, running in runs.items():
        assert running.wait() == 2
        (line,) = running.log.splitlines()
        assert said in line
    assert (tmp_path / "kubeconfig").read_text() == "my own"
