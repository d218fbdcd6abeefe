"""The agent's container never exits unasked, and no failure of one process leaves a stale file."""

import resource
import signal
import subprocess

import psutil
import pytest

from e2e.chaos.tokens import token_files
from e2e.local import manifests
from e2e.local.process import Process, free_port
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for

QUICK = ("--stale-after=4", "--lease-interval=0.2")
AS_PID_1 = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child", *CREDHEALER)


def watcher_of(running):
    (watcher,) = wait_for(running.children, "a watcher")
    return watcher


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("blow", "logged"), [(signal.SIGKILL, "ended by signal 9"), (signal.SIGSTOP, "missed its heartbeat")]
)
def test_a_killed_or_frozen_watcher_loses_its_files_and_is_replaced(
    blow, logged, agent, provider, proxy, proxied, files_become, renewed
):
    prod = provider()
    running = agent(*QUICK, kubeconfig=proxied)
    lease, watcher = renewed(), watcher_of(running)
    files_become(prod.token)
    watcher.send_signal(blow)
    with proxy.refusing(503):  # so that no successor can be what mends the folder
        prod.rotate()
        files_become()
        wait_for(lambda: logged in running.log, "the cause to be logged")
    files_become(prod.token)
    assert has_ended(watcher)
    assert renewed()["metadata"]["uid"] == lease["metadata"]["uid"]


def test_a_watcher_that_runs_out_of_memory_is_replaced(api, agent, provider, namespace, files_become):
    prod = provider()
    running = agent(f"--memory-limit={128 * 2**20}")
    watcher = watcher_of(running)
    allowed, ceiling = watcher.rlimit(resource.RLIMIT_DATA)
    assert 0 < allowed < 64 * 2**20
    watcher.rlimit(resource.RLIMIT_DATA, (2**20, ceiling))
    labels = {manifests.CLUSTER_LABEL: "prod"}
    api.create(manifests.secret(namespace, "big", {"value": bytes(10**6)}, labels=labels))
    wait_for(lambda: has_ended(watcher), "the watcher to fail")
    files_become(prod.rotate())
    assert running.alive


def test_a_watcher_tidies_up_after_a_killed_supervisor(agent, provider, files_become, leases, renewed):
    prod = provider()
    running = agent("--lease-interval=0.2")
    files_become(prod.token)
    renewed()
    watcher = watcher_of(running)
    running.kill()
    files_become()
    wait_for(lambda: has_ended(watcher), "the watcher to end")
    assert not leases()


def test_tokens_keep_flowing_under_a_frozen_supervisor(
    agent, provider, files_become, renewed, proxy, proxied
):
    prod = provider()
    running = agent("--stale-after=10", "--lease-interval=0.2", kubeconfig=proxied)
    watcher = watcher_of(running)
    running.signal(signal.SIGSTOP)
    proxy.requests.clear()
    wait_for(lambda: sum(request.is_watch for request in proxy.requests) >= 9, "over 10 s to pass")
    files_become(prod.rotate())
    renewed()
    running.signal(signal.SIGCONT)
    files_become(prod.rotate())
    renewed()
    assert watcher_of(running) == watcher


def test_an_orphan_that_thaws_leaves_its_successor_in_charge(agent, provider, files_become, leases, renewed):
    prod = provider()
    first = agent("--lease-interval=3600")
    wait_for(leases, "its Lease")
    orphan = watcher_of(first)
    orphan.suspend()
    wait_for(lambda: orphan.status() == psutil.STATUS_STOPPED)
    first.signal(signal.SIGSTOP)
    prod.rotate()
    agent("--lease-interval=0.2")
    lease = renewed()
    files_become(prod.rotate())
    first.kill()
    orphan.resume()
    wait_for(lambda: has_ended(orphan), "the orphan to end")
    files_become(prod.token)
    assert renewed()["metadata"]["uid"] == lease["metadata"]["uid"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_as_pid_1_it_stops_on_a_signal_and_leaves_nothing(number, agent, provider, token_dir, leases):
    provider()
    running = agent(program=AS_PID_1)
    wait_for(leases, "its Lease")
    supervisor = psutil.Process(running.pid).children()[0]
    supervisor.send_signal(number)
    assert running.wait() == 0
    assert not list(token_dir.iterdir())
    assert not leases()


def test_other_signals_do_not_end_it(agent, provider, files_become):
    prod = provider()
    running = agent()
    for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGPIPE):
        running.signal(number)
    files_become(prod.rotate())
    assert running.stop() == 0


def test_its_lease_goes_at_a_stop_even_if_the_watcher_has_just_died(agent, leases):
    running = agent()
    wait_for(leases, "its Lease")
    watcher = watcher_of(running)
    running.signal(signal.SIGSTOP)
    watcher.kill()
    wait_for(lambda: has_ended(watcher))
    assert running.stop() == 0
    assert not leases()


@pytest.mark.parametrize(
    ("mistake", "named"),
    [("--namespace=Not_A_Name", "Not_A_Name"), ("--no-such-flag", "no-such-flag"), ("--listen", "listen")],
)
def test_a_mistaken_option_exits_at_a_terminal_but_not_in_a_pod(mistake, named, token_dir, tmp_path):
    command = [*CREDHEALER, "agent", f"--token-dir={token_dir}", mistake]
    at_a_terminal = subprocess.run(command, capture_output=True, text=True)
    assert at_a_terminal.returncode == 2
    assert named in at_a_terminal.stderr

    token_dir.mkdir()
    (token_dir / f"credhealer-{'0' * 32}").write_text("stale")
    with Process(command, tmp_path / "log", env={"CREDHEALER_POD_NAME": "consumer-1"}) as in_a_pod:
        in_a_pod.wait_for(lambda: named in in_a_pod.log, "it named the mistake")
        assert not token_files(token_dir)
        assert in_a_pod.stop() == 0


def test_it_waits_out_a_missing_or_broken_kubeconfig_and_a_dead_server(
    plane, agent, provider, files_become, tmp_path
):
    prod, path = provider(), tmp_path / "late.kubeconfig"
    running = agent(kubeconfig=path, wait=False)
    running.wait_for(lambda: "does not exist" in running.log, "it missed the file")
    path.write_text("users: [{user: {token: PLANTED")
    running.wait_for(lambda: "is malformed" in running.log, "it refused the file")
    path.write_bytes(manifests.kubeconfig(f"https://127.0.0.1:{free_port()}", plane.ca, "PLANTED"))
    running.wait_for(lambda: "Connection refused" in running.log, "it missed the server")
    path.write_bytes(plane.kubeconfig.read_bytes())
    files_become(prod.token)
    assert "PLANTED" not in running.log


def test_it_carries_on_without_its_folder_or_its_port(plane, provider, namespace, files_become, tmp_path):
    prod, blocker = provider(), tmp_path / "blocker"
    blocker.write_text("a file where a folder should be")
    flags = [f"--kubeconfig={plane.kubeconfig}", f"-n{namespace}", f"--own-namespace={namespace}"]
    flags += [f"--token-dir={blocker / 'tokens'}", f"--listen=127.0.0.1:{plane.port}"]
    with Process([*CREDHEALER, "agent", *flags], tmp_path / "log") as running:
        running.wait_for(lambda: "Not a directory" in running.log, "it missed the folder")
        running.wait_for(lambda: "choose another --listen" in running.log, "it missed the port")
        blocker.unlink()
        files_become(prod.token, folder=blocker / "tokens")


def test_neither_process_imports_a_heavy_library(agent, provider, files_become):
    prod = provider()
    running = agent(env={"PYTHONPROFILEIMPORTTIME": "1"})
    files_become(prod.rotate())
    imported = {line.rpartition("|")[2].strip() for line in running.log.splitlines()}
    assert "credhealer.agent.store" in imported
    assert not imported & {"aiohttp", "kopf", "pydantic", "cryptography", "kubernetes", "asyncio"}
