"""Undoes credhealer's work: its webhook, every link, all wiring, and then what it has recorded."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.consumers import wiring
from credhealer.core.consumers.deployments import DEPLOYMENT, STATEFUL_SET, Consumer, has_ended, selects
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.link import CannotEdit, has_link, unlink
from credhealer.kube.client import Api
from credhealer.kube.errors import ApiError, Conflict, Forbidden, KubeError, NotFound
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import (
    CREDENTIAL_HEALTHS,
    DEPLOYMENTS,
    LEASES,
    PODS,
    SECRETS,
    WEBHOOK_CONFIGURATIONS,
    Manifest,
    Resource,
)
from credhealer.kube.secrets import amend_key, ask_webhook
from credhealer.kube.wiring import WORKLOADS, unwire
from credhealer.revert import blockers
from credhealer.revert.markers import withhold_markers
from credhealer.revert.mirror_readers import Mirror, MirrorSearch

# A Secret that has lost its label may still have a link, so all are read, but for the bulkiest kind.
_NOT_HELM_RELEASES = "type!=helm.sh/release.v1"
# Each conflict means that somebody else's write came between our read and ours.
_ATTEMPTS = 10
# A pod's default grace period, and time for the kubelet to report.
_STOP_TIMEOUT = 90.0
_WORKERS = 8
# The report on mirrors comes after the real work, and must not use up an uninstall hook's time.
_REPORT_TIMEOUT = 60.0


async def _in_parallel(keys: list[str], act: Callable[[str], Awaitable[None]]) -> None:
    pending = iter(keys)

    async def work() -> None:
        for key in pending:
            await act(key)

    await asyncio.gather(*(work() for _ in range(_WORKERS)))


async def _ends_in_time(find_pods: Callable[[], Awaitable[list[Manifest]]]) -> bool:
    """Waits until no pod is found, and returns False if that takes longer than pods take to stop."""
    deadline = time.monotonic() + _STOP_TIMEOUT
    while await find_pods():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.5)
    return True


@dataclass
class Reversal:
    api: Api
    say: Callable[[str], None]
    namespaces: tuple[str, ...]
    consumers: tuple[Consumer, ...]
    token_dir: str | None
    own_namespace: str
    install_name: str | None
    observe: bool
    keep_wiring: bool
    keep_webhook: bool
    dry_run: bool
    still_healed: tuple[str, ...]
    discover: bool
    kueue_namespace: str
    failures: int = 0
    _stopped_operator: bool = False
    _theirs: set[str] = field(default_factory=set)
    _ours: list[str] = field(default_factory=list)
    _unwired: list[Manifest] = field(default_factory=list)

    @property
    def _stamp(self) -> str | None:
        return f"{self.own_namespace}/{self.install_name}" if self.install_name else None

    async def find_blockers(self) -> list[blockers.Blocker]:
        """Returns what the revert would break. It only reads."""
        if self.observe:  # such an install keeps nothing current
            return []
        if self._stamp:
            await self._sort_by_install()
        return list(blockers.of_mirrors(await self._mirrors()))

    async def is_forced_by_annotation(self, operator: str) -> bool:
        """Helm cannot change the values of a release that is `uninstalling`, so this forces its hook."""
        deployment = await self.api.get(DEPLOYMENTS, self.own_namespace, operator)
        return deployment is not None and annotation(deployment, names.FORCE_REVERT_ANNOTATION) == "true"

    async def stop_operator(self, name: str) -> None:
        """A running operator would put back whatever is taken out."""
        self._stopped_operator = True
        deployment = await self.api.get(DEPLOYMENTS, self.own_namespace, name)
        if deployment is None:
            return
        self._tell("stop", "stopping", f"the operator {self.own_namespace}/{name}")
        if self.dry_run:
            return
        await self.api.patch(
            DEPLOYMENTS, self.own_namespace, name, {"spec": {"replicas": 0}}, subresource="scale"
        )
        if not await _ends_in_time(lambda: self._running_pods(deployment)):
            raise KubeError(
                f"The pods of {name} did not stop, so nothing was undone: delete them, and retry."
            )

    async def run(self) -> None:
        # With no install named, --namespace leaves the other namespaces healed.
        if not (self.observe or self.keep_webhook) and (self.install_name or not self.namespaces):
            await self._delete_webhooks()
        if self._stamp:
            await self._sort_by_install()
        if not self.observe:
            await self._unlink_all()
        if not (self.observe or self.keep_wiring):
            for one in await self._wired_consumers():
                await self._change(WORKLOADS[one.kind], f"{one.namespace}/{one.name}", self._unwire)
        if not self.observe:
            await self._delete_markers()
        if self._stamp and not self.failures:
            await self._delete_records()
        await self._report_mirrors()

    async def _mirrors(self) -> list[Mirror]:
        """Returns the mirrors that nobody updates after this revert."""
        search = MirrorSearch(self.api, self.namespaces, self.discover, self.kueue_namespace)
        return await search.run(
            lambda source: source not in self._theirs and source.partition("/")[0] not in self.still_healed
        )

    async def _report_mirrors(self) -> None:
        try:
            async with asyncio.timeout(_REPORT_TIMEOUT):
                for mirror in await self._mirrors():
                    self.say(mirror.farewell)
        except (KubeError, TimeoutError):
            self.say(
                f"Not every mirror was named. List them with: kubectl get secret -A -l {names.MIRROR_LABEL}"
            )

    async def _running_pods(self, workload: Manifest) -> list[Manifest]:
        pods = self.api.list(PODS, workload["metadata"]["namespace"])
        return [pod async for pod in pods if selects(workload, pod) and not has_ended(pod)]

    async def _list(self, resource: Resource, fields: str = "") -> AsyncIterator[Manifest]:
        for namespace in self.namespaces or (None,):
            async for item in self.api.list(resource, namespace, fields=fields):
                yield item

    async def _sort_by_install(self) -> None:
        self._ours, self._theirs = [], set()
        async for health in self._list(CREDENTIAL_HEALTHS):
            if annotation(health, names.INSTALL_ANNOTATION, None) in (None, self._stamp):
                self._ours.append(key_of(health))
            else:
                self._theirs.add(key_of(health))

    async def _unlink_all(self) -> None:
        # All are listed first: a list that is read slowly, between writes, expires.
        secrets = self._list(SECRETS, _NOT_HELM_RELEASES)
        ours = [key_of(one) async for one in secrets if self._edits(one) and key_of(one) not in self._theirs]
        await _in_parallel(ours, lambda key: self._change(SECRETS, key, self._unlink))

    def _edits(self, manifest: Manifest) -> dict[str, bytes | CannotEdit]:
        """The keys that have a link, each with its text once that is out."""
        edits: dict[str, bytes | CannotEdit] = {}
        for key, encoded in (manifest.get("data") or {}).items():
            raw = base64.b64decode(encoded or "")
            try:
                kubeconfig = parse(raw) if b"credhealer-" in raw.replace(b"\0", b"") else None
                if kubeconfig and has_link(kubeconfig, self.token_dir):
                    edits[key] = unlink(kubeconfig, self.token_dir)
            except UnreadableKubeconfig:
                continue
            except CannotEdit as error:
                edits[key] = error
        return edits

    async def _unlink(self, manifest: Manifest) -> None:
        for key, edit in self._edits(manifest).items():
            if isinstance(edit, CannotEdit) or manifest.get("immutable"):
                cause = edit.message if isinstance(edit, CannotEdit) else "The Secret is immutable."
                self.say(
                    f"Secret {key_of(manifest)} keeps its link. {cause} client-go falls back on the inline "
                    "token, but Flux refuses it until its producer writes it anew."
                )
                continue
            if not self.dry_run:
                manifest = await self._write(manifest, key, edit)
            self._tell("unlink", "unlinked", f"Secret {key_of(manifest)}")

    async def _write(self, manifest: Manifest, key: str, text: bytes) -> Manifest:
        written = await amend_key(self.api, manifest, key, text)
        if self._edits(written).get(key):  # a webhook that still runs took that for its applier's write
            version = written["metadata"]["resourceVersion"]
            written = await ask_webhook(self.api, key_of(written), version, names.UNLINK_MANAGER)
        return written

    async def _delete_webhooks(self) -> None:
        """First, so that no write waits for a webhook that has gone."""
        try:
            if self.install_name:
                name = names.webhook_configuration(self.own_namespace, self.install_name)
                found = [name] if await self.api.get(WEBHOOK_CONFIGURATIONS, "", name) else []
            else:
                listed = self.api.list(WEBHOOK_CONFIGURATIONS, labels=names.WEBHOOK_SELECTOR)
                found = [one["metadata"]["name"] async for one in listed]
        except Forbidden:
            self.say(
                "There is no right to look for a webhook. If there was one, delete its configuration: "
                f"kubectl delete mutatingwebhookconfiguration -l {names.WEBHOOK_SELECTOR}"
            )
            return
        for name in found:
            await self._change(WEBHOOK_CONFIGURATIONS, f"/{name}", self._delete_webhook)

    async def _delete_webhook(self, configuration: Manifest) -> None:
        name = configuration["metadata"]["name"]
        if not self.dry_run:
            await self.api.delete(WEBHOOK_CONFIGURATIONS, "", name)
        self._tell("delete", "deleted", f"MutatingWebhookConfiguration {name}")

    async def _wired_consumers(self) -> list[Consumer]:
        if self.consumers:
            lease = self.install_name and await self.api.get(
                LEASES, self.own_namespace, lease_name(self.install_name)
            )
            remembered = (annotation(lease, names.WIRED_CONSUMERS_ANNOTATION, None) or "") if lease else ""
            known = [Consumer.parse(key) for key in remembered.split() if key.count("/") == 1]
            known = [one for one in known if await self._may_read(one)]
            return sorted({str(one): one for one in (*self.consumers, *known)}.values(), key=str)
        found = await self._marked(DEPLOYMENT)
        try:
            return found + await self._marked(STATEFUL_SET)
        except Forbidden:
            self.say("There is no right to list StatefulSets. If one is wired, name it with --consumer.")
            return found

    async def _marked(self, kind: str) -> list[Consumer]:
        async def among(listed: AsyncIterator[Manifest]) -> list[Consumer]:
            marked = [one["metadata"] async for one in listed if wiring.has_our_marks(one)]
            return [Consumer(one["namespace"], one["name"], kind=kind) for one in marked]

        try:
            # Consumers live outside the served namespaces, but must stay wired for the ones left out.
            if not self.namespaces or self._stamp:
                return await among(self.api.list(WORKLOADS[kind]))
        except Forbidden:
            if not self.namespaces:
                raise
        return await among(self._list(WORKLOADS[kind]))

    async def _may_read(self, consumer: Consumer) -> bool:
        try:
            await self.api.get(WORKLOADS[consumer.kind], consumer.namespace, consumer.name)
        except ApiError as error:
            self.say(f"{consumer.kind} {consumer.namespace}/{consumer.name} may still be wired. {error}")
            return False
        return True

    async def _unwire(self, workload: Manifest) -> None:
        owner = annotation(workload, names.INSTALL_ANNOTATION, None)
        title = f"{workload['kind']} {key_of(workload)}"
        if self._stamp and owner not in (None, self._stamp):
            self.say(f"{title} stays wired by another install.")
        elif wiring.has_our_marks(workload):
            if not self.dry_run:
                await unwire(self.api, workload, {})
                self._unwired.append(workload)
            self._tell("unwire", "unwired", title)

    async def _delete_markers(self) -> None:
        """Deletes them once the agents have gone. An agent that still ran would write the withheld token."""
        markers = [
            key
            for namespace in self.namespaces or (None,)
            async for key in withhold_markers(self.api, namespace, self._theirs)
            if key.partition("/")[0] not in self.still_healed
        ]
        if markers and await self._have_agents_gone():
            await _in_parallel(markers, lambda key: self._change(SECRETS, key, self._delete_marker))
            return
        for namespace, name in (key.split("/") for key in markers):
            self.say(
                f"Secret {namespace}/{name} is kept, because it stops the agents that may still run from "
                f"handing out a token. Once they are gone, run: kubectl delete secret -n {namespace} {name}"
            )

    async def _have_agents_gone(self) -> bool:
        async def pods_with_an_agent() -> list[Manifest]:
            pods = [pod for workload in self._unwired for pod in await self._running_pods(workload)]
            return [pod for pod in pods if wiring.named(pod["spec"]["containers"], wiring.AGENT_CONTAINER)]

        try:
            return not (self.keep_wiring or self.failures) and await _ends_in_time(pods_with_an_agent)
        except Forbidden:
            return False

    async def _delete_marker(self, marker: Manifest) -> None:
        metadata = marker["metadata"]
        if not self.dry_run:
            await self.api.delete(SECRETS, metadata["namespace"], metadata["name"])
        self._tell("delete", "deleted", f"Secret {key_of(marker)}")

    async def _delete_records(self) -> None:
        """With no operator to keep them, they would soon be false."""
        self._tell("delete", "deleting", f"{len(self._ours)} CredentialHealth objects")
        if self.dry_run:
            return
        await _in_parallel(self._ours, lambda key: self.api.delete(CREDENTIAL_HEALTHS, *key.split("/")))
        # With --keep-wiring the install lives on, in fewer namespaces, unless it has just been stopped.
        if self.install_name and (self._stopped_operator or not self.keep_wiring):
            await self.api.delete(LEASES, self.own_namespace, lease_name(self.install_name))

    async def _change(
        self, resource: Resource, key: str, edit: Callable[[Manifest], Awaitable[None]]
    ) -> None:
        """Reads and edits until no other write comes between. One failure does not stop the rest."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                if manifest := await self.api.get(resource, *key.split("/", 1)):
                    await edit(manifest)
                return
            except NotFound:
                return
            except KubeError as error:
                if not (isinstance(error, Conflict) and attempts_left):
                    self.failures += 1
                    self.say(f"{key} was not reverted. {error}")
                    return

    def _tell(self, verb: str, done: str, what: str) -> None:
        self.say(f"would {verb} {what}" if self.dry_run else f"{done} {what}")
