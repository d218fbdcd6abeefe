"""What every part of the stack shares: the management cluster, a CA, a folder and a way to be stopped."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from e2e.local.base import LocalCluster
from e2e.local.manifests import credhealer_crds
from e2e.local.pki import Authority
from e2e.local.plane import ControlPlane
from e2e.local.process import Process
from e2e.tools import Controller


class Site(LocalCluster):
    def __init__(self, folder: Path, cleanup: ExitStack, release: Controller, flux: Controller) -> None:
        self.release, self.flux, self.authority = release, flux, Authority()
        crds = credhealer_crds()
        super().__init__(folder, cleanup, crds, "management", audit=True, authority=self.authority)
        self.token_root, self.tls = folder / "tokens", folder / "tls"
        self.private_token_root = self.token_root / "private"  # out of the first manager's sight
        self.private_token_root.mkdir(parents=True)
        self.decoys = folder / "decoys"  # what is seen in the place of hidden token files
        self.decoys.mkdir()
        self.tls.mkdir()
        serving = self.authority.server("127.0.0.1")
        (self.tls / "tls.crt").write_bytes(serving.certificate)
        (self.tls / "tls.key").write_bytes(serving.key)
        (self.tls / "ca.crt").write_bytes(self.authority.certificate)

    def new_plane(
        self, name: str, audit: bool = False, args: Sequence[str] = (), hosts: Sequence[str] = ()
    ) -> ControlPlane:
        plane = ControlPlane(self.folder / name, audit, args, authority=self.authority, hosts=hosts)
        return self.cleanup.enter_context(plane)

    def run_without_token_files(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str], root: Path | None = None
    ) -> Process:
        """As in a pod that has no agent."""
        return self.run_with_mount(name, command, env, self.decoys, root or self.token_root)

    def run_with_mount(
        self, name: str, command: Sequence[str | Path], env: Mapping[str, str], folder: Path, at: Path
    ) -> Process:
        """Starts a program that alone sees `folder` at that path, as a container sees a volume."""
        mount = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"']
        return self.run(name, [*mount, folder, at, *command], env)
