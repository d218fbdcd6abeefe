"""What must come true once the faults stop: every link, file, mirror, status and metric series."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from credhealer.core.names import HEARTBEAT_FILE
from e2e.chaos.fleet import APPLIED, MIRRORED, STRICT
from e2e.chaos.rig import FLEET, SYSTEM, Rig
from e2e.chaos.tokens import token_files
from e2e.local.api import ApiError, path_of
from e2e.local.eks import eks_expiry
from e2e.local.invariants import condition
from e2e.local.manifests import secret_value, user_of
from e2e.local.provider import Provider


def differences(rig: Rig) -> list[str]:
    checks = (_processes, _files, _secrets, _statuses, _metrics)
    try:
        with rig.fleet.lock:
            return [found for check in checks for found in check(rig)]
    except ApiError as error:  # a server that has just restarted answers 429 until its caches are filled
        return [f"the API server answers {error.status}"]


def _expected_reason(rig: Rig, provider: Provider) -> str:
    if provider.name.endswith("-control"):
        return "OptedOut"
    if provider.name in APPLIED and not rig.has_webhook:
        return "ManagedByApply"
    return "StrictConsumer" if provider.name == STRICT else "Linked"


def _mismatch(what: str, found: set[str], wanted: set[str]) -> Iterator[str]:
    if found - wanted:
        yield f"orphaned {what}: {sorted(found - wanted)}"
    if wanted - found:
        yield f"missing {what}: {sorted(wanted - found)}"


def _processes(rig: Rig) -> Iterator[str]:
    for part in rig.parts:
        if not part.glance("/readyz"):
            yield f"{part.name} is not ready"
    if (leaders := sum(replica.leads() for replica in rig.replicas)) != 1:
        yield f"there are {leaders} leaders"
    if (leases := len(rig.api.items("Lease", SYSTEM, labelSelector="credhealer.io/agent"))) != 1:
        yield f"there are {leases} agent Leases"


def _files(rig: Rig) -> Iterator[str]:
    owners = {provider.token: provider.name for provider in rig.fleet.providers()}
    files = token_files(rig.token_dir)
    yield from _mismatch(
        "files", {owners.get(token, name) for name, token in files.items()}, set(owners.values())
    )
    with suppress(FileNotFoundError):
        if (entries := len({*os.listdir(rig.token_dir)} - {HEARTBEAT_FILE})) != len(owners):
            yield f"the folder has {entries} entries for {len(owners)} Secrets"


def _secrets(rig: Rig) -> Iterator[str]:
    secrets = {secret["metadata"]["name"]: secret for secret in rig.api.items("Secret", FLEET)}
    paths = {token: str(rig.token_dir / name) for name, token in token_files(rig.token_dir).items()}
    mirrors = {f"{name}-kubeconfig-mirror": rig.fleet.members[name].provider for name in (MIRRORED, STRICT)}
    providers = rig.fleet.providers()
    written = {provider.secret_name for provider in providers}
    written |= {provider.user_secret_name for provider in providers if provider.name not in APPLIED}
    yield from _mismatch("Secrets", set(secrets), {*mirrors, *written})
    for provider in providers:
        link = user_of(secret_value(secrets[provider.secret_name])).get("tokenFile")
        if link != (paths.get(provider.token, "") if _expected_reason(rig, provider) == "Linked" else None):
            yield f"{provider.name} has {'a wrong' if link else 'no'} link"
    for name, provider in mirrors.items():
        if name in secrets:
            (owner,) = secrets[name]["metadata"]["ownerReferences"]
            if owner["uid"] != secrets[provider.secret_name]["metadata"]["uid"]:
                yield f"{name} is owned by a Secret that is gone"
            if secret_value(secrets[name], "token-file").decode() != provider.token:
                yield f"{name} has an old token"


def _statuses(rig: Rig) -> Iterator[str]:
    listed = rig.api.request("GET", path_of("CredentialHealth", FLEET))["items"]
    healths = {health["metadata"]["name"]: health for health in listed}
    providers = {provider.secret_name: provider for provider in rig.fleet.providers()}
    yield from _mismatch("CredentialHealths", set(healths), set(providers))
    for name in healths.keys() & providers.keys():
        health, provider = healths[name], providers[name]
        status = health.get("status", {})
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(eks_expiry(provider.token)))
        mirrored = "Current" if provider.name in (MIRRORED, STRICT) else None
        found = [condition(health, type_).get("reason") for type_ in ("Ready", "Reloadable", "Mirrored")]
        found += [status.get("expirationTime"), status.get("server")]
        if found != (wanted := ["Valid", _expected_reason(rig, provider), mirrored, expiry, provider.server]):
            yield f"the status of {name} says {found}, not {wanted}"


def _metrics(rig: Rig) -> Iterator[str]:
    providers = {provider.secret_name: provider for provider in rig.fleet.providers()}
    for replica in rig.replicas:
        families = text_string_to_metric_families(replica.glance("/metrics") or "")
        samples = [sample for family in families for sample in family.samples]
        leads = any(sample.name == "credhealer_leader" and sample.value for sample in samples)
        about = {sample.labels["secret"] for sample in samples if "secret" in sample.labels}
        yield from _mismatch(f"series of {replica.name}", about, set(providers) if leads else set())
        for name, labels, value, *_ in samples:
            provider = providers.get(labels.get("secret", ""))
            if name == "credhealer_agents" and value != (labels["state"] == "live"):
                yield f"{value:g} agents are counted as {labels['state']}"
            if name == "credhealer_webhook_working" and leads and value != rig.has_webhook:
                yield f"the webhook's metric says {value:g}"
            if provider is None:
                continue
            if name.endswith("credential_expiry_timestamp_seconds") and value != eks_expiry(provider.token):
                yield f"the expiry metric of {provider.name} is old"
            if labels.get("type") == "Reloadable" and labels["reason"] != _expected_reason(rig, provider):
                yield f"the Reloadable metric of {provider.name} says {labels['reason']}"
