"""Reverts issued tokens: gets the providers' tokens back, waits for clients, and deletes our accounts."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from functools import partial

from credhealer.controller.remedies.mirror.refresh import refresh_mirror
from credhealer.controller.remedies.reversal import Reversal, in_parallel
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import Subject
from credhealer.core.health.history import History
from credhealer.core.health.renewal import control_plane_to_ask
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.subjects.cluster import cluster_facts
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.kube.errors import KubeError
from credhealer.kube.renewal import RenewalClient
from credhealer.kube.resources import CLUSTERS, SECRETS
from credhealer.workload import accounts
from credhealer.workload.accounts import Account
from credhealer.workload.client import WorkloadError
from credhealer.workload.login import Unsupported, login_of

# Seconds without a new token. A provider answers within a few, and Helm waits 5 minutes for the whole revert.
_PROVIDERS_PATIENCE = 45.0
_AT_ONCE = 48


@dataclass
class _Issued:
    key: str
    account: str
    is_recorded: bool  # in its report. Whoever may write a Secret can make up a token that names our account
    failure: str = ""
    is_waiting: bool = False  # for the provider's token
    refused_token: str = ""  # the fingerprint of a provider's token that got a 401

    def accepts(self, subject: Subject) -> bool:
        """Returns whether the Secret holds a token of the provider's that is worth trying."""
        found = subject.credential
        return bool(found and not found.issued_to and found.fingerprints.token != self.refused_token)

    def fail(self, cause: str) -> None:
        self.failure, self.is_waiting = cause, False


async def revert_issued_tokens(reversal: Reversal) -> None:
    found = await _find(reversal)
    if reversal.dry_run:
        for one in (one for one in found if one.is_recorded):
            reversal.tell("withdraw", "withdrew", f"the issued token of {one.key}")
    elif restored := [one for one in await _get_providers_tokens(reversal, found) if one.is_recorded]:
        reversal.say(
            f"Waiting {reversal.issued_token_drain:g} s for clients to pick up the providers' tokens."
        )
        await asyncio.sleep(reversal.issued_token_drain)
        await in_parallel(restored, partial(_delete_account, reversal), _AT_ONCE)
        # An EKS token can end during that wait, with the role session that signed it.
        renewed = await _get_providers_tokens(reversal, [one for one in restored if one.refused_token])
        await in_parallel(renewed, partial(_delete_account, reversal), _AT_ONCE)
    for one in (one for one in found if one.failure or not one.is_recorded):
        if one.is_recorded:
            reversal.unfinished.add(one.key)
        else:
            one.fail("No CredentialHealth records that account, so its server was not contacted.")
        reversal.say(
            f"The workload cluster of {one.key} {'keeps' if one.is_recorded else 'may keep'} the "
            f"ServiceAccount {one.account}. {one.failure} Once the Secret has the provider's token, run in "
            f"that cluster: {accounts.clean_up_command(one.account)}"
        )


async def _find(reversal: Reversal) -> list[_Issued]:
    """Returns the clusters that have an account of ours by their reports, or claim to by their Secrets."""
    by_key: dict[str, _Issued] = {}
    async for key, status in reversal.statuses():
        if issued := status.get("issuedToken"):
            by_key[key] = _Issued(key, issued["serviceAccount"], is_recorded=True)
    async for secret in reversal.objects(SECRETS, names.CLUSTER_SECRET_SELECTOR):
        if key_of(secret).endswith(names.CLUSTER_SECRET_SUFFIX):
            credential = inspect_secret(secret)[0].credential
            if credential and credential.issued_to:
                by_key.setdefault(
                    key_of(secret), _Issued(key_of(secret), credential.issued_to, is_recorded=False)
                )

    def is_ours(key: str, account: str) -> bool:
        if reversal.stamp:
            return account == names.issued_account(reversal.stamp, key)
        return names.ISSUED_ACCOUNT.fullmatch(account) is not None

    return [
        one for one in by_key.values() if is_ours(one.key, one.account) and reversal.is_abandoned(one.key)
    ]


async def _read(reversal: Reversal, key: str) -> tuple[Subject, Kubeconfig | None]:
    namespace, _, name = key.partition("/")
    if secret := await reversal.api.get(SECRETS, namespace, name):
        inspection, kubeconfig = inspect_secret(secret)
        return Subject(namespace, name, secret_facts(secret), None, inspection), kubeconfig
    return Subject(namespace, name, None, None, None), None


async def _get_providers_tokens(reversal: Reversal, clusters: list[_Issued]) -> list[_Issued]:
    """Asks each provider for its token, and returns the clusters that get one.

    It waits for as long as tokens keep coming, since a provider works through a fleet a few at a time.
    """
    for one in clusters:
        one.is_waiting, one.failure = True, ""
    await in_parallel(clusters, partial(_ask_provider, reversal, RenewalClient(reversal.api)))
    deadline = time.monotonic() + _PROVIDERS_PATIENCE
    while (waiting := [one for one in clusters if one.is_waiting]) and time.monotonic() < deadline:
        await in_parallel(waiting, partial(_look_for_token, reversal), _AT_ONCE)
        if all(one.is_waiting for one in waiting):
            await asyncio.sleep(1)
        else:
            deadline = time.monotonic() + _PROVIDERS_PATIENCE
    for one in waiting:
        one.fail("Its provider wrote no token.")
    return [one for one in clusters if not one.failure]


async def _ask_provider(reversal: Reversal, renewals: RenewalClient, issued: _Issued) -> None:
    """Makes a renewal request if it can. Otherwise the provider may still write by itself."""
    with contextlib.suppress(KubeError):
        subject, _ = await _read(reversal, issued.key)
        served, name = await reversal.api.discover(CLUSTERS), subject.cluster_name
        cluster = served and name and await reversal.api.get(served, subject.namespace, name)
        if not cluster:  # it is a copy, or its Cluster has been moved and may be using the token
            issued.fail(
                "There is no such Cluster here. If it was moved, leave the account to its new install."
            )
            return
        subject = subject._replace(cluster=cluster_facts(cluster))
        asked = control_plane_to_ask(subject, History(needs_token=True))
        if asked and not issued.accepts(subject):
            await renewals.ask(subject.namespace, asked)


async def _look_for_token(reversal: Reversal, issued: _Issued) -> None:
    """Notes whether the provider has written a token, and passes that on to the Secret's mirror."""
    try:
        subject, kubeconfig = await _read(reversal, issued.key)
        if subject.secret and kubeconfig and issued.accepts(subject):
            await refresh_mirror(reversal.api, subject.secret, kubeconfig)
            issued.is_waiting = False
    except KubeError as error:
        issued.fail(str(error))


async def _delete_account(reversal: Reversal, issued: _Issued) -> None:
    account = Account(issued.account, names.short_digest(reversal.stamp) if reversal.stamp else "")
    try:
        subject, kubeconfig = await _read(reversal, issued.key)
        if not (kubeconfig and subject.credential) or subject.credential.issued_to:
            raise Unsupported(
                "The provider's token has left the Secret again. Is the operator still running?"
            )
        tried = subject.credential.fingerprints.token
        await accounts.delete(login_of(kubeconfig), reversal.probe_allow, account)
    except (KubeError, WorkloadError, Unsupported) as error:
        issued.fail(str(error))
        if isinstance(error, WorkloadError) and error.status == 401:
            issued.refused_token = tried
    else:
        reversal.tell("withdraw", "withdrew", f"the issued token of {issued.key}")
