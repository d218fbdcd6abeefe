"""The agent keeps one true file for each kubeconfig Secret, whatever happens to its folder."""

import shutil
import stat
import subprocess
import threading

from e2e.chaos.tokens import token_files
from e2e.chaos.volume import Volume
from e2e.local import manifests
from e2e.local.pki import Authority
from e2e.local.services import CREDHEALER
from e2e.local.wait import holds_for, wait_for

WATCHED = {"credhealer.io/watch": "true"}


def test_a_file_follows_its_secret_from_creation_to_deletion(api, agent, provider, files_become, token_dir):
    first = provider("first")
    running = agent()
    (name,) = files_become(first.token)
    assert stat.S_IMODE((token_dir / name).stat().st_mode) == 0o644

    assert files_become(first.rotate()).keys() == {name}
    second = provider("second", cluster=False)
    files_become(first.token, second.token)
    api.delete("Secret", first.namespace, first.secret_name)
    files_become(second.token)
    assert not [token for token in first.tokens + second.tokens if token[-40:] in running.log]


def test_a_new_server_or_ca_or_uid_gets_a_new_file_and_the_old_one_goes(api, agent, provider, files_become):
    prod = provider()
    agent()
    names = set(files_become(prod.token))
    prod.server = "https://127.0.0.1:1"
    names |= set(files_become(prod.rotate()))
    prod.ca = Authority().certificate
    names |= set(files_become(prod.rotate()))
    api.delete("Secret", prod.namespace, prod.secret_name)
    names |= set(files_become(prod.create(cluster=False).token))
    assert len(names) == 4


def test_only_kubeconfig_secrets_with_a_token_get_a_file(
    plane, api, agent, provider, namespace, files_become
):
    def config(user):
        return {"value": manifests.kubeconfig(plane.server, plane.ca, user)}

    of_prod = {manifests.CLUSTER_LABEL: "prod"}
    certificate = manifests.certificate_user(plane.authority.client())
    for secret in (
        manifests.secret(namespace, "unlabelled-kubeconfig", config("no")),
        manifests.secret(namespace, "prod-user-kubeconfig", config("no"), labels=of_prod),
        manifests.secret(namespace, "opted-in", config("yes"), labels=WATCHED),
        manifests.cluster_secret(namespace, "certificate", config(certificate)),
        manifests.cluster_secret(namespace, "empty", {}),
        manifests.cluster_secret(namespace, "binary", bytes(range(256))),
        manifests.cluster_secret(namespace, "deep", "[" * 50_000),
    ):
        api.create(secret)
    provider(namespace=api.new_namespace())
    prod = provider()
    running = agent()
    files_become("yes", prod.token)

    api.patch("Secret", namespace, prod.secret_name, {"data": {"value": manifests.encode("{broken")}})
    files_become("yes")
    api.patch("Secret", namespace, "opted-in", {"metadata": {"labels": None}})
    files_become()
    assert "CRITICAL" not in running.log


def test_a_secret_keeps_its_file_when_it_passes_between_the_two_watches(api, agent, provider, files_become):
    prod = provider(labels=WATCHED)
    agent()
    for label in (None, "prod", None, "prod"):
        labels = {manifests.CLUSTER_LABEL: label}
        api.patch("Secret", prod.namespace, prod.secret_name, {"metadata": {"labels": labels}})
        files_become(prod.rotate())


def test_a_reader_never_sees_part_of_a_token(agent, provider, files_become, token_dir):
    prod = provider()
    agent()
    (name,) = files_become(prod.token)
    seen, done = set(), threading.Event()

    def read():
        while not done.wait(0.0002):
            seen.add(token_files(token_dir).get(name))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(100):
            prod.rotate()
        files_become(prod.token)
        wait_for(lambda: prod.token in seen)
    finally:
        done.set()
        reader.join()
    assert len(seen) > 1
    assert seen <= set(prod.tokens)


def test_a_deleted_folder_or_file_is_put_back_without_a_rotation(agent, provider, files_become, token_dir):
    tokens = [provider(name).token for name in ("one", "two")]
    token_dir.mkdir(mode=0o700)
    agent()
    name, _ = files_become(*tokens)
    (token_dir / name).unlink()
    files_become(*tokens)
    shutil.rmtree(token_dir.rename(token_dir.with_name("gone")))
    files_become(*tokens)
    assert stat.S_IMODE(token_dir.stat().st_mode) == 0o700


def test_it_removes_its_own_files_at_start_and_stop_and_no_others(agent, provider, files_become, token_dir):
    prod = provider()
    crashed = agent()
    (name,) = files_become(prod.token)
    crashed.close()
    others = {"notes.txt", "credhealer", f"{name}.bak", f"my-{name}"}
    for other in others:
        (token_dir / other).write_text("mine")

    cut_off = agent(kubeconfig=token_dir / "no-such-kubeconfig", wait=False)
    wait_for(lambda: not (token_dir / name).exists(), "the leftover to go")
    cut_off.stop()
    running = agent()
    assert (token_dir / name).read_text() == prod.token
    assert running.stop() == 0
    assert {path.name for path in token_dir.iterdir()} == others


def test_in_a_full_folder_a_file_goes_rather_than_grow_stale(
    agent, provider, files_become, renewed, cleanup, tmp_path
):
    volume = cleanup.enter_context(Volume(tmp_path / "volume"))
    prod, other = provider(), provider("other")
    running = agent("--lease-interval=0.2", token_dir=volume.path)
    with volume.full():
        prod.rotate("long" * 2000)  # it will not fit into the room that its old file gives back
        files_become(other.token, folder=volume.path)
        wait_for(lambda: "it is full" in running.log, "the cause to be logged")
        assert not running.ready()
        files_become(other.rotate(), folder=volume.path)
    files_become(prod.token, other.token, folder=volume.path)
    renewed()


def test_on_a_read_only_volume_it_stops_renewing_and_later_catches_up(
    agent, provider, files_become, leases, renewed, cleanup, tmp_path
):
    volume = cleanup.enter_context(Volume(tmp_path / "volume"))
    prod = provider()
    running = agent("--lease-interval=0.2", token_dir=volume.path)
    renewed()
    with volume.read_only():
        prod.rotate()
        wait_for(lambda: running.metric("credhealer_agent_file_write_failures_total"), "a failed write")
        assert not running.ready()
        renewals = set()

        def at_most_the_one_under_way():
            renewals.add(leases()[0]["spec"]["renewTime"])
            return len(renewals) <= 2

        holds_for(at_most_the_one_under_way, 2)
    files_become(prod.token, folder=volume.path)
    renewed()

    with volume.read_only():
        assert running.stop() == 0
    assert leases(), "while a file remains, so must the Lease that gets the links taken out"


def test_in_a_write_protected_folder_a_stale_file_is_emptied(agent, provider, files_become, token_dir):
    without_roots_override = ["unshare", "--map-user=1000", "--map-group=1000", *CREDHEALER]
    subprocess.run([*without_roots_override, "--version"], check=True)
    prod = provider()
    agent(program=without_roots_override)
    token_dir.chmod(0o555)
    prod.rotate()
    files_become("")
    token_dir.chmod(0o755)
    files_become(prod.token)
