"""Debian's registry, with no login, for the packaged image and chart."""

import json
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.cluster import REGISTRY_CAS
from e2e.local.pki import Authority
from e2e.local.process import Process, free_port
from e2e.tools import tool


@contextmanager
def running(host: str, tls: bool = True) -> Iterator[str]:
    """Yields its HOST:PORT. The node trusts it, and so does a program that is given `ca_file`."""
    port = free_port()
    address = f"{host}:{port}"
    with tempfile.TemporaryDirectory() as scratch:
        folder, http = Path(scratch), dict[str, object](addr=address)
        if tls:
            authority = Authority("registry")
            files = {"certificate": folder / "tls.crt", "key": folder / "tls.key"}
            for file, content in zip(files.values(), authority.server(host), strict=True):
                file.write_bytes(content)
            http["tls"] = {part: str(file) for part, file in files.items()}
            ca_file(address).parent.mkdir(parents=True, exist_ok=True)
            ca_file(address).write_bytes(authority.certificate)
        storage = {"filesystem": {"rootdirectory": str(folder / "storage")}}
        (folder / "config.yml").write_text(json.dumps({"version": 0.1, "storage": storage, "http": http}))
        with Process([tool("docker-registry"), "serve", folder / "config.yml"], folder / "log") as process:
            process.wait_for(lambda: _accepts(host, port), "it listened")
            yield address


def ca_file(address: str) -> Path:
    return REGISTRY_CAS / address / "ca.crt"


def _accepts(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((host, port))
