"""Undoes credhealer's work: it stops the operator, removes the webhook, reverts each remedy, and deletes
reports."""

import json
from functools import partial

from credhealer.controller.reversal import Blocker, Reversal, in_parallel, pods_end_in_time
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.kube.errors import Forbidden, KubeError
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import (
    CREDENTIAL_HEALTHS,
    DEPLOYMENTS,
    LEASES,
    WEBHOOK_CONFIGURATIONS,
    Manifest,
)


async def find_blockers(reversal: Reversal) -> list[Blocker]:
    """Returns what the revert would break. It only reads."""
    if reversal.observe:  # such an install keeps nothing up to date
        return []
    await _find_own_reports(reversal)
    return [blocker for remedy in reversal.remedies for blocker in await remedy.revert_blockers(reversal)]


async def cover_what_runs(reversal: Reversal, operator: str) -> None:
    """Widens the revert to all that the operator serves, as the chart has recorded it on the Deployment.

    After an upgrade has failed, `helm uninstall` runs that upgrade's hook, while the operator still has the
    settings from before.
    """
    deployment = await reversal.api.get(DEPLOYMENTS, reversal.own_namespace, operator)
    recorded = deployment and annotation(deployment, names.SCOPE_ANNOTATION, None)
    if recorded and reversal.install_name == operator:
        scope = json.loads(recorded)
        served = dict.fromkeys((*reversal.namespaces, *scope["namespaces"]))
        reversal.namespaces = tuple(served) if reversal.namespaces and scope["namespaces"] else ()
        reversal.observe &= scope["mode"] == "observe"


async def is_forced_by_annotation(reversal: Reversal, operator: str) -> bool:
    """Reads the annotation that forces an uninstall. Helm cannot change the values of one that has failed."""
    deployment = await reversal.api.get(DEPLOYMENTS, reversal.own_namespace, operator)
    return deployment is not None and annotation(deployment, names.FORCE_REVERT_ANNOTATION) == "true"


async def run(reversal: Reversal, operator: str | None) -> None:
    """Reverts. `operator` names a Deployment to stop first."""
    if operator:
        await _stop_operator(reversal, operator)
    # With no install named, --namespace leaves the other namespaces healed.
    if not (reversal.observe or reversal.keep_webhook) and (reversal.install_name or not reversal.namespaces):
        await _delete_webhooks(reversal)
    reports = await _find_own_reports(reversal)
    remedies = () if reversal.observe else reversal.remedies
    for remedy in remedies:
        await remedy.withdraw(reversal)
    for remedy in remedies:
        await remedy.revert(reversal)
    if reversal.install_name and not reversal.failures:
        # With no operator to keep them, the reports would soon be false. But a second revert needs the record
        # of each ServiceAccount that this one could not delete.
        kept = reversal.unfinished | reversal.kept_reports
        reports = [key for key in reports if key not in kept]
        if kept:
            reversal.say(f"Keeping {len(kept)} CredentialHealth objects, which record those accounts.")
        reversal.tell("delete", "deleting", f"{len(reports)} CredentialHealth objects")
        if not reversal.dry_run:
            await in_parallel(reports, lambda key: reversal.api.delete(CREDENTIAL_HEALTHS, *key.split("/")))
        # With --keep-wiring the install lives on, in fewer namespaces, unless it has just been stopped.
        if not reversal.dry_run and (operator or not reversal.keep_wiring):
            await _delete_lease_unless_needed(reversal, lease_name(reversal.install_name))


async def _delete_lease_unless_needed(reversal: Reversal, name: str) -> None:
    """A second revert needs the leader's Lease, which tells this install's accounts from another's."""
    if reversal.unfinished or reversal.is_worth_repeating:
        reversal.say(
            f"Keeping the Lease {reversal.own_namespace}/{name}, so that a later revert can look again."
        )
    else:
        await reversal.api.delete(LEASES, reversal.own_namespace, name)


async def _find_own_reports(reversal: Reversal) -> list[str]:
    """Returns the keys of the named install's reports, and notes which credentials are other installs'."""
    ours: list[str] = []
    if reversal.stamp:
        reversal.of_other_installs.clear()
        async for health in reversal.objects(CREDENTIAL_HEALTHS):
            is_ours = annotation(health, names.INSTALL_ANNOTATION, None) in (None, reversal.stamp)
            (ours.append if is_ours else reversal.of_other_installs.add)(key_of(health))
    return ours


async def _stop_operator(reversal: Reversal, name: str) -> None:
    """Scales the operator to 0 and waits for its pods, since it would put back whatever is taken out."""
    deployment = await reversal.api.get(DEPLOYMENTS, reversal.own_namespace, name)
    if deployment is None:
        return
    reversal.tell("stop", "stopping", f"the operator {reversal.own_namespace}/{name}")
    if reversal.dry_run:
        return
    await reversal.api.patch(
        DEPLOYMENTS, reversal.own_namespace, name, {"spec": {"replicas": 0}}, subresource="scale"
    )
    if not await pods_end_in_time(lambda: reversal.running_pods(deployment)):
        raise KubeError(f"The pods of {name} did not stop, so nothing was undone: delete them, and retry.")


async def _delete_webhooks(reversal: Reversal) -> None:
    """Deletes the webhook configurations, so that no write waits for a webhook that has gone."""
    try:
        if reversal.install_name:
            name = names.webhook_configuration(reversal.own_namespace, reversal.install_name)
            found = [name] if await reversal.api.get(WEBHOOK_CONFIGURATIONS, "", name) else []
        else:
            listed = reversal.api.list(WEBHOOK_CONFIGURATIONS, labels=names.WEBHOOK_SELECTOR)
            found = [one["metadata"]["name"] async for one in listed]
    except Forbidden:
        reversal.say(
            "There is no right to look for a webhook. If there was one, delete its configuration: "
            f"kubectl delete mutatingwebhookconfiguration -l {names.WEBHOOK_SELECTOR}"
        )
        return
    for name in found:
        await reversal.change(WEBHOOK_CONFIGURATIONS, f"/{name}", partial(_delete_webhook, reversal))


async def _delete_webhook(reversal: Reversal, configuration: Manifest) -> None:
    name = configuration["metadata"]["name"]
    if not reversal.dry_run:
        await reversal.api.delete(WEBHOOK_CONFIGURATIONS, "", name)
    reversal.tell("delete", "deleted", f"MutatingWebhookConfiguration {name}")
