"""`make demo` shows what it says, and leaves nothing behind."""

import re
import signal
import subprocess
import sys

import psutil
import pytest

from e2e import ROOT
from e2e.local.process import Process
from e2e.local.wait import wait_for

pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def demo(tmp_path, scratch):
    command = [sys.executable, "-m", "e2e.demo", "--keep"]
    with Process(command, tmp_path / "demo.log", {"TMPDIR": str(scratch)}, ROOT) as process:
        yield process
        print(process.log)


def interrupt_and_check_that_nothing_is_left(demo, scratch):
    started = demo.children()
    assert {"etcd", "kube-apiserver"} <= {process.name() for process in started}

    demo.signal(signal.SIGINT)

    assert demo.wait() == 130
    assert "Traceback" not in demo.log
    assert not list(scratch.iterdir())
    wait_for(lambda: all(map(has_ended, started)), "its processes to end")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_plain_client_gets_401s_the_healed_ones_none_and_one_can_look_around(demo, scratch):
    demo.wait_for(lambda: "tail -f" in demo.log, "the demo's end", timeout=480)  # it runs for two minutes

    assert re.search(r"plain client got a 401 for [1-9]", demo.log)
    assert re.search(r"client with a token file got a 401 for 0 of [1-9]", demo.log)
    assert re.search(r"client with an issued token got a 401 for 0 of [1-9]", demo.log)
    assert re.search(r"linked-kubeconfig .* Linked +Reloading +[1-9]", demo.log)
    assert re.search(r"3 clusters: 2 healed of 3 that need healing. [1-9] reconnects? avoided", demo.log)
    assert "3 credentials: 0 with a problem." in demo.log
    assert re.search(r"renewed-kubeconfig got a 401 for 1 of \d+ requests, and works", demo.log)
    assert re.search(r"forgotten-kubeconfig got a 401 for \d+ of \d+ requests, and is locked out", demo.log)
    assert re.search(r"^forgotten-kubeconfig +False +TokenExpired", demo.log, re.MULTILINE)
    assert "renewed-kubeconfig has Renewed=True" in demo.log
    assert "not as it should be" not in demo.log
    assert "Contested" not in demo.log
    suggested = re.findall(r"^    ((?:export|kubectl|ls) .*)$", demo.log, re.MULTILINE)
    script = "\n".join([f"export KUBECACHEDIR='{demo.log_file.parent}'", *suggested])
    seen = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout
    assert re.search(r"issued-kubeconfig +issued +True", seen)
    assert re.search(r" credhealer-[0-9a-f]+$", seen, re.MULTILINE)
    interrupt_and_check_that_nothing_is_left(demo, scratch)


def test_ctrl_c_while_it_starts_cleans_up(demo, scratch):
    demo.wait_for(lambda: "Starting the operator" in demo.log, "its control plane", timeout=480)

    interrupt_and_check_that_nothing_is_left(demo, scratch)
