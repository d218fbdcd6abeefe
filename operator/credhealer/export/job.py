"""Reads the Secret, refuses what is unsafe to export, and keeps the folder current."""

import asyncio
import logging
import os
import time
from pathlib import Path

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Severity, Subject
from credhealer.core.findings.in_context import findings
from credhealer.core.sources import LINKABLE, opted_in, source_of
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.errors import CannotRun
from credhealer.export import folder as export_folder
from credhealer.export.folder import KUBECONFIG, Files, NotOurs
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.informer import Informer
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.kube.tasks import until_one_ends, until_signalled
from credhealer.kube.watch import WATCH_TIMEOUT, WatchEvent, object_unless_deleted

log = logging.getLogger(__name__)

_REPAIR_SECONDS = 0.25  # how long a deleted folder stays away
_MOST_ROUNDS = 5  # a Secret that changes faster than it can be read is exported as last seen

# Whoever can write the Secret could otherwise run a program, or send off a file, as the user.
_UNSAFE = {
    "exec": "run a program",
    "auth-provider": "run a login plugin",
    "certificate-authority": "read a local file",
    "client-certificate": "read a local file",
    "client-key": "read a local file",
}
# They depend on this machine's clock, which may be wrong; the server has the last word.
_DATED = (
    Reason.TOKEN_EXPIRED,
    Reason.CERTIFICATE_EXPIRED,
    Reason.CERTIFICATE_NOT_YET_VALID,
    Reason.CA_EXPIRED,
)


class Export:
    def __init__(self, source: str, folder: Path) -> None:
        self.source, self.folder = source, folder
        self.namespace, _, self.name = source.partition("/")
        self._wanted: Files = {}
        self._written: Files = {}
        self._warned: set[str] = set()

    async def once(self, api: Api) -> None:
        """Exports the Secret, and repeats until a fresh read matches what was written.

        Otherwise a slow export could overwrite a concurrent export's newer token with an older one.
        """
        for _ in range(_MOST_ROUNDS):
            self._wanted = self._files_of(await self._read(api))
            if self._wanted == self._written:
                return
            self._write()

    async def follow(self, api: Api) -> None:
        """Watches the Secret and keeps the files current. After a later error, the last good files stay."""
        named = f"metadata.name={self.name}"
        try:
            await api.look_up(SECRETS, self.namespace, named)
            async with api.watch(SECRETS, self.namespace, {"fieldSelector": named}, WATCH_TIMEOUT, True):
                pass  # the server has accepted it
        except Forbidden:
            remedy = "have those rights granted, or leave out --follow"
            raise CannotRun(f"You may not list and watch the Secret {self.source}: {remedy}.") from None
        except KubeError:
            pass  # the watch waits that out
        informer = Informer(SECRETS, self.namespace, self._changed, fields=named)
        await until_one_ends(informer.run(api), self._keep_repairing())

    async def _read(self, api: Api) -> Manifest:
        try:
            secret = await api.get(SECRETS, self.namespace, self.name)
        except Forbidden:
            raise CannotRun(f"You may not get the Secret {self.source}: have that right granted.") from None
        if secret is None:
            raise CannotRun(
                f"There is no Secret {self.source}: "
                f"list the kubeconfig Secrets with `credhealer check -n {self.namespace}`."
            )
        return secret

    def _files_of(self, secret: Manifest) -> Files:
        source = source_of(secret, LINKABLE) or opted_in.SOURCE  # what is exported is a kubeconfig as such
        inspection, kubeconfig = inspect_secret(secret, source)
        for field, danger in _UNSAFE.items():
            if kubeconfig and field in (kubeconfig.user | kubeconfig.cluster):
                raise CannotRun(
                    f"{self.source} is not exported, because its `{field}` would have your tools {danger}: "
                    "store a kubeconfig that has only an inline token or certificate."
                )
        subject = Subject(self.namespace, self.name, secret_facts(secret, source), None, inspection)
        for finding in findings(subject, time.time()):
            if finding.reason == Reason.LOOPBACK_SERVER:
                continue  # it troubles only a pod
            is_grave = finding.severity is Severity.ERROR or finding.reason == Reason.FILE_REFERENCE
            if is_grave and finding.reason not in _DATED:
                raise CannotRun(f"{self.source} is not exported ({finding.reason}). {finding.message}")
            self._warn(f"{finding.reason}: {finding.message}")
        assert kubeconfig  # one that cannot be read has an Error
        return export_folder.files_for(kubeconfig)

    def _write(self) -> None:
        try:
            export_folder.write(self.folder, self._wanted)
        except NotOurs:
            raise CannotRun(
                f"{str(self.folder / KUBECONFIG)!r} was not written by an export: "
                "move it away, or choose another --dir."
            ) from None
        except OSError as error:
            raise CannotRun(
                f"Cannot write in {str(self.folder)!r} ({os.strerror(error.errno or 0)}): "
                "fix that, or choose another --dir."
            ) from None
        before, self._written = self._written, self._wanted
        if before and before[KUBECONFIG] != self._written[KUBECONFIG]:
            log.warning(
                "More than the token of %s has changed: restart the clients that use it.", self.source
            )
        log.info("Exported %s to %s", self.source, self.folder / KUBECONFIG)

    async def _changed(self, event: WatchEvent, **_: object) -> None:
        if (secret := object_unless_deleted(event)) is None:
            self._warn(f"{self.source} was deleted. The last good files stay until it is back.")
            return
        self._warned.clear()
        try:
            self._wanted = self._files_of(secret)
        except CannotRun as refusal:
            self._warn(f"{refusal} The last good files stay.")
        self._repair()

    async def _keep_repairing(self) -> None:
        while True:
            await asyncio.sleep(_REPAIR_SECONDS)
            self._repair()

    def _repair(self) -> None:
        if self._wanted != self._written or not export_folder.is_whole(self.folder):
            try:
                self._write()
            except CannotRun as refusal:
                self._warn(str(refusal))

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


async def run(job: Export, follow: bool, kubeconfig: str | None, context: str | None) -> None:
    async def work() -> None:
        async with connect(kubeconfig, context) as api:
            await job.once(api)
            if follow:
                await job.follow(api)

    await (until_signalled(work()) if follow else work())
