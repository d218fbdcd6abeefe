"""A network namespace with only loopback, so that the AWS SDK can reach nothing but moto."""

import os
import shutil
import subprocess
import sys
from typing import NoReturn

import psutil

from e2e.tools import MissingTool

_MARK = "E2E_STACK_ISOLATED"


def is_inside() -> bool:
    return _MARK in os.environ


def restart_inside() -> NoReturn:
    """Runs this command again in a new namespace, without the user's AWS settings and proxies."""
    unshare = [_program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*unshare, _program("ip"), "link", "set", "lo", "up"]).returncode:
        raise MissingTool("Cannot make a network namespace. Allow unprivileged user namespaces.")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    os.execve(unshare[0], [*unshare, sys.executable, *sys.orig_argv[1:]], kept | {_MARK: "1"})


def bring_up_loopback() -> None:
    if others := [name for name, link in psutil.net_if_stats().items() if link.isup and name != "lo"]:
        sys.exit(f"The stack runs only where there is nothing but loopback, and {others[0]} is up.")
    subprocess.run([_program("ip"), "link", "set", "lo", "up"], check=True)


def _program(name: str) -> str:
    if found := shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin"):
        return found
    raise MissingTool(f"{name} is not on the PATH. The stack needs Linux, with util-linux and iproute2.")
