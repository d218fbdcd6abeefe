"""Runs `credhealer export` against the shared control plane."""

import itertools

import pytest

from e2e.local.manifests import user_of
from e2e.local.process import Process
from e2e.local.services import CREDHEALER


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "out" / "prod"


@pytest.fixture
def export(plane, namespace, folder, tmp_path, cleanup):
    """Starts an export, and does not wait for it."""
    numbers = itertools.count()

    def start(*args, name="prod-kubeconfig", kubeconfig=plane.kubeconfig, program=CREDHEALER):
        flags = [f"--kubeconfig={kubeconfig}", f"--dir={folder}", "--log-level=debug", *args]
        command = [*program, "export", f"{namespace}/{name}", *flags]
        running = Process(command, tmp_path / f"export-{next(numbers)}.log")
        cleanup.callback(lambda: print(running.log))
        return cleanup.enter_context(running)

    return start


@pytest.fixture
def exported_token(folder):
    """The token that a client would send, or None while a file is missing."""

    def read():
        try:
            return (folder / user_of((folder / "kubeconfig").read_bytes())["tokenFile"]).read_text()
        except FileNotFoundError:
            return None

    return read
