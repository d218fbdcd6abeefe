"""Reverts the token file: takes out every link, then every agent, and then the markers that agents obey."""

import base64
from collections.abc import AsyncIterator
from functools import partial

from credhealer.controller.reversal import Reversal, in_parallel, pods_end_in_time
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.kubeconfig import UnreadableKubeconfig, parse
from credhealer.core.kubeconfig.editing import CannotEdit
from credhealer.core.link import has_link, unlink
from credhealer.core.subjects.secret import NO_HELM_RELEASES
from credhealer.kube.errors import ApiError, Forbidden
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import LEASES, SECRETS, Manifest
from credhealer.kube.secrets import amend_key, ask_webhook
from credhealer.remedies.token_file.consumers import wiring
from credhealer.remedies.token_file.consumers.deployments import DEPLOYMENT, STATEFUL_SET, Consumer
from credhealer.remedies.token_file.sidecars.patches import WORKLOADS, unwire


async def revert_token_files(reversal: Reversal) -> None:
    await _unlink_all(reversal)
    unwired: list[Manifest] = []
    for one in () if reversal.keep_wiring else await _wired_consumers(reversal):
        await reversal.change(
            WORKLOADS[one.kind], f"{one.namespace}/{one.name}", partial(_unwire, reversal, unwired)
        )
    await _delete_markers(reversal, unwired)


async def _unlink_all(reversal: Reversal) -> None:
    """Reads every Secret, since one that has lost its label may still have a link."""
    # All are listed first: a list that is read slowly, between writes, expires.
    secrets = reversal.objects(SECRETS, fields=NO_HELM_RELEASES)
    ours = [
        key_of(one)
        async for one in secrets
        if _edits(reversal, one) and key_of(one) not in reversal.of_other_installs
    ]
    await in_parallel(ours, lambda key: reversal.change(SECRETS, key, partial(_unlink, reversal)))


def _edits(reversal: Reversal, manifest: Manifest) -> dict[str, bytes | CannotEdit]:
    """Returns the keys that have a link, each with its text once that is out."""
    edits: dict[str, bytes | CannotEdit] = {}
    for key, encoded in (manifest.get("data") or {}).items():
        raw = base64.b64decode(encoded or "")
        try:
            kubeconfig = parse(raw) if b"credhealer-" in raw.replace(b"\0", b"") else None
            if kubeconfig and has_link(kubeconfig, reversal.token_dir):
                edits[key] = unlink(kubeconfig, reversal.token_dir)
        except UnreadableKubeconfig:
            continue
        except CannotEdit as error:
            edits[key] = error
    return edits


async def _unlink(reversal: Reversal, manifest: Manifest) -> None:
    for key, edit in _edits(reversal, manifest).items():
        if isinstance(edit, CannotEdit) or manifest.get("immutable"):
            cause = edit.message if isinstance(edit, CannotEdit) else "The Secret is immutable."
            reversal.say(
                f"Secret {key_of(manifest)} keeps its link. {cause} client-go falls back on the inline "
                "token, but Flux refuses it until its producer writes it anew."
            )
            continue
        if not reversal.dry_run:
            manifest = await _write(reversal, manifest, key, edit)
        reversal.tell("unlink", "unlinked", f"Secret {key_of(manifest)}")


async def _write(reversal: Reversal, manifest: Manifest, key: str, text: bytes) -> Manifest:
    written = await amend_key(reversal.api, manifest, key, text)
    if _edits(reversal, written).get(key):  # a webhook that still runs took that for its applier's write
        version = written["metadata"]["resourceVersion"]
        written = await ask_webhook(reversal.api, key_of(written), version, names.UNLINK_MANAGER)
    return written


async def _wired_consumers(reversal: Reversal) -> list[Consumer]:
    if reversal.consumers:
        lease = reversal.install_name and await reversal.api.get(
            LEASES, reversal.own_namespace, lease_name(reversal.install_name)
        )
        remembered = (annotation(lease, names.WIRED_CONSUMERS_ANNOTATION, None) or "") if lease else ""
        known = [Consumer.parse(key) for key in remembered.split() if key.count("/") == 1]
        known = [one for one in known if await _may_read(reversal, one)]
        return sorted(
            {str(one): one for one in (*map(Consumer.parse, reversal.consumers), *known)}.values(), key=str
        )
    found = await _marked(reversal, DEPLOYMENT)
    try:
        return found + await _marked(reversal, STATEFUL_SET)
    except Forbidden:
        reversal.say("There is no right to list StatefulSets. If one is wired, name it with --consumer.")
        return found


async def _marked(reversal: Reversal, kind: str) -> list[Consumer]:
    async def among(listed: AsyncIterator[Manifest]) -> list[Consumer]:
        marked = [one["metadata"] async for one in listed if wiring.has_our_marks(one)]
        return [Consumer(one["namespace"], one["name"], kind=kind) for one in marked]

    try:
        # Consumers live outside the served namespaces, but must stay wired for the ones left out.
        if not reversal.namespaces or reversal.stamp:
            return await among(reversal.api.list(WORKLOADS[kind]))
    except Forbidden:
        if not reversal.namespaces:
            raise
    return await among(reversal.objects(WORKLOADS[kind]))


async def _may_read(reversal: Reversal, consumer: Consumer) -> bool:
    try:
        await reversal.api.get(WORKLOADS[consumer.kind], consumer.namespace, consumer.name)
    except ApiError as error:
        reversal.say(f"{consumer.kind} {consumer.namespace}/{consumer.name} may still be wired. {error}")
        return False
    return True


async def _unwire(reversal: Reversal, unwired: list[Manifest], workload: Manifest) -> None:
    owner = annotation(workload, names.INSTALL_ANNOTATION, None)
    title = f"{workload['kind']} {key_of(workload)}"
    if reversal.stamp and owner not in (None, reversal.stamp):
        reversal.say(f"{title} stays wired by another install.")
    elif wiring.has_our_marks(workload):
        if not reversal.dry_run:
            await unwire(reversal.api, workload, {})
            unwired.append(workload)
        reversal.tell("unwire", "unwired", title)


async def _delete_markers(reversal: Reversal, unwired: list[Manifest]) -> None:
    """Deletes the withholding markers once the agents have gone. One that still ran would write the token."""
    markers = [
        key_of(one)
        async for one in reversal.objects(SECRETS, names.WITHHOLD_LABEL)
        if _is_ours(reversal, one)
    ]
    if markers and await _have_agents_gone(reversal, unwired):
        await in_parallel(
            markers, lambda key: reversal.change(SECRETS, key, partial(_delete_marker, reversal))
        )
        return
    for namespace, name in (key.split("/") for key in markers):
        reversal.say(
            f"Secret {namespace}/{name} is kept, because it stops the agents that may still run from "
            f"handing out a token. Once they are gone, run: kubectl delete secret -n {namespace} {name}"
        )


def _is_ours(reversal: Reversal, marker: Manifest) -> bool:
    """Returns whether it is a marker that this revert covers. A Secret with data is a user's, whatever its
    labels."""
    metadata = marker["metadata"]
    owners = metadata.get("ownerReferences") or ()
    sources = [f"{metadata['namespace']}/{one['name']}" for one in owners if one["kind"] == "Secret"]
    return bool(sources) and all(map(reversal.is_abandoned, sources)) and not marker.get("data")


async def _have_agents_gone(reversal: Reversal, unwired: list[Manifest]) -> bool:
    async def pods_with_an_agent() -> list[Manifest]:
        pods = [pod for workload in unwired for pod in await reversal.running_pods(workload)]
        return [pod for pod in pods if wiring.named(pod["spec"]["containers"], wiring.AGENT_CONTAINER)]

    try:
        return not (reversal.keep_wiring or reversal.failures) and await pods_end_in_time(pods_with_an_agent)
    except Forbidden:
        return False


async def _delete_marker(reversal: Reversal, marker: Manifest) -> None:
    metadata = marker["metadata"]
    if not reversal.dry_run:
        await reversal.api.delete(SECRETS, metadata["namespace"], metadata["name"])
    reversal.tell("delete", "deleted", f"Secret {key_of(marker)}")
