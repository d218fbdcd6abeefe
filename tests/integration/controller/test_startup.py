"""Bad flags and variables are refused before anything starts, with the cause."""

import os
import socket
import subprocess

import pytest
from click.testing import CliRunner

from credhealer.cli.main import main
from e2e.local.services import CREDHEALER
from e2e.local.wait import PATIENCE

BAD = [
    ("run", "--mode", "fix"),
    ("run", "--namespace", "Not_One"),
    ("run", "--namespace", "a/../b"),
    ("run", "--consumer", "no-namespace"),
    ("run", "--former-consumer", "a/b/c/d"),
    ("run", "--max-capi-version", "1.14.2.1"),
    ("run", "--consumer", "daemonset:a/b"),
    ("run", "--agent-metrics-port", "80"),
    ("run", "--listen", "8080"),
    ("run", "--listen", ":65536"),
    ("run", "--qps", "0"),
    ("run", "--qps", "nan"),
    ("run", "--lease-duration", "-1"),
    ("run", "--lease-duration", "nan"),
    ("run", "--agent-timeout", "inf"),
    ("run", "--link-interval", "30s"),
    ("run", "--probe-allow", "localhost"),
    ("run", "--agent-resources", "{"),
    ("run", "--agent-resources", '{"memory": "1Gi"}'),
    ("run", "--install-name", "Mine"),
    ("run", "--log-level", "loud"),
    ("revert", "--consumer", "no-namespace"),
    ("revert", "--stop-operator", "a/b"),
    ("wiring", "--agent-image-pull-policy", "Sometimes"),
]


@pytest.mark.parametrize("by", ["flag", "variable"])
@pytest.mark.parametrize(("command", "flag", "value"), BAD)
def test_a_bad_setting_is_named_and_nothing_starts(command, flag, value, by):
    variable = "CREDHEALER_" + flag[2:].upper().replace("-", "_")
    args, env = ([f"{flag}={value}"], {}) if by == "flag" else ([], {variable: value})
    done = CliRunner().invoke(main, [command, *args], env=env | {"CREDHEALER_KUBECONFIG": "/nonexistent"})
    assert done.exit_code == 2
    assert f"Invalid value for '{flag}'" in done.stderr


@pytest.mark.parametrize("command", ["run", "revert", "wiring"])
def test_every_flag_has_its_variable(command):
    for flag in main.get_command(None, command).params:
        assert flag.envvar == "CREDHEALER_" + flag.opts[0][2:].upper().replace("-", "_")


def test_no_cluster_or_a_port_in_use_gives_one_sentence(plane):
    def complaint(*flags):
        command, env = [*CREDHEALER, "run", *flags], os.environ | {"KUBECONFIG": "/nonexistent"}
        env.pop("KUBERNETES_SERVICE_HOST", None)
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=PATIENCE)
        assert done.returncode == 2
        (sentence,) = done.stderr.splitlines()
        return sentence

    assert "'/nonexistent' does not exist" in complaint()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"--listen=127.0.0.1:{taken.getsockname()[1]}"
        assert "change --listen" in complaint(f"--kubeconfig={plane.kubeconfig}", listen)
