"""Reverts issued tokens and grants: deletes every account of ours, and names each one that remains.

No grant's Secret is deleted, since an ApplicationSet would follow suit.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from credhealer.controller.reversal import Reversal, in_parallel
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import ClusterFacts, Subject
from credhealer.core.health import clean_up
from credhealer.core.subjects.cluster import cluster_facts, secret_name_of
from credhealer.core.subjects.inspection import inspect_secret, read_key
from credhealer.core.subjects.secret import by_content, secret_facts
from credhealer.kube.errors import KubeError
from credhealer.kube.resources import CLUSTERS, SECRETS
from credhealer.remedies.accounts import removal, status_record
from credhealer.remedies.accounts.grant import secrets
from credhealer.remedies.accounts.grant.blockers import kept_secrets
from credhealer.remedies.accounts.reports import (
    Install,
    RemainingAccounts,
    Report,
    describe_self_renewed,
    own_reports,
    read_install,
)
from credhealer.remedies.accounts.reverted_cluster import NO_CLUSTER, RevertedCluster, remains_of
from credhealer.remedies.accounts.state import ISSUED, Account, HeldToken, Now
from credhealer.remedies.accounts.survey import survey
from credhealer.workload.client import WorkloadError, connect
from credhealer.workload.service_accounts import ServiceAccount
from credhealer.workload.tokens import account_token

# Seconds without a new token. A provider answers within a few, and Helm waits 5 minutes for the whole revert.
_PROVIDERS_PATIENCE = 45.0
# Seconds before each further try, after a 429 or a server's error. A Retry-After makes them longer.
_PAUSES = (1, 2, 4)
_AT_ONCE = 48


class AccountsRevert:
    def __init__(self, reversal: Reversal) -> None:
        self._reversal, self._remaining = reversal, RemainingAccounts(reversal)
        self._connect = partial(connect, allowed=reversal.probe_allow)
        self._facts: dict[str, ClusterFacts] = {}  # of every Cluster, by its Secret's key
        self._selected: set[str] = set()  # the keys of the other Secrets that grants start from
        self._lacks_reports = False
        self._recorded: set[str] = set()  # the names of the ServiceAccounts in any report

    async def run(self) -> None:
        reversal = self._reversal
        clusters = await self._find_clusters()
        # These stay on purpose, since their Secrets have nothing to go back to. So they fail no revert.
        for key, renewals in self._remaining.self_renewed.items():
            for line in describe_self_renewed(key, renewals) if reversal.covers(key) else ():
                reversal.say(line)
        if reversal.dry_run:
            for cluster in clusters:
                for account in cluster.unfinished:
                    self._tell(cluster, account)
            return
        # First, in case the revert is cut off.
        await self._remaining.write(remains_of(clusters))
        await in_parallel(clusters, self._revoke_grants, _AT_ONCE)
        await self._withdraw_issued_tokens([one for one in clusters if one.may_sign_in])
        remains = remains_of(clusters)
        # No failure, or a Cluster that the operator could never reach would block every uninstall.
        for cluster in (one for one in clusters if one.survey_error and one.source.key not in remains):
            reversal.is_worth_repeating |= cluster.source.anonymous_login is not None
            reversal.say(
                f"The cluster of {cluster.source.key} was not searched, and no account is on record for it. "
                f"{cluster.survey_error}"
            )
        for line in (line for one in remains.values() for line in one.lines):
            reversal.say(line)
        reversal.unfinished |= remains.keys()
        if await self._remaining.write(remains):
            reversal.say(f"The ConfigMap {self._remaining} lists what remains, and is kept.")

    async def _find_clusters(self) -> list[RevertedCluster]:
        """Returns the clusters to contact. Only our own records say which, never a Secret's own claim."""
        reversal = self._reversal
        if (reports := await own_reports(reversal)) is None:
            reversal.say("There is no right to list CredentialHealths, so no ServiceAccount is deleted.")
            reports, self._lacks_reports = {}, True
        stamps = {report.install for report in reports.values()} | set(filter(None, [reversal.stamp]))
        installs = {stamp: await read_install(reversal, stamp) for stamp in stamps}
        left = await self._remaining.read()
        self._remaining.add_self_renewed(reports)
        keys = left.keys() | {
            key for key, report in reports.items() if status_record.has_accounts(report.status)
        }
        if keys or any(install.makes_accounts for install in installs.values()):
            self._facts = {
                f"{one['metadata']['namespace']}/{secret_name_of(one['metadata']['name'])}": cluster_facts(
                    one
                )
                async for one in reversal.objects(CLUSTERS)
            }
        clusters: dict[str, RevertedCluster] = {}
        for key in sorted(keys | set(filter(reversal.is_abandoned, self._facts))):
            report: Report | None = reports.get(key)
            stamp = report.install if report else reversal.stamp or ""
            install = installs.get(stamp, Install())
            if key in keys or install.makes_accounts:
                source = status_record.recalled(
                    key, stamp, install.holder, report.status if report else None, left.get(key, ())
                )
                clusters[key] = RevertedCluster(source, self._facts.get(key))
                self._selected |= {key} if source.cluster_name else set()
                self._recorded |= {
                    one.service_account.name for each in source.accounts.values() for one in each.tracked
                }
        for key, marks in (await kept_secrets(reversal, reports)).items():
            if marks.source in clusters:
                clusters[marks.source].secrets[key] = marks
            else:
                self._name_unrecorded(key, "a grant's")
        async for secret in reversal.objects(SECRETS, names.CLUSTER_SECRET_SELECTOR):
            key = key_of(secret)
            if key in clusters or not (
                key.endswith(names.CLUSTER_SECRET_SUFFIX) and reversal.is_abandoned(key)
            ):
                continue
            if (credential := inspect_secret(secret)[0].credential) and credential.issued_to:
                self._name_unrecorded(key, "an issued", credential.issued_to)
        return list(clusters.values())

    def _name_unrecorded(self, key: str, kind: str, account: str = "") -> None:
        """Anybody may have made that claim up, so it fails the revert only if we cannot read our records."""
        self._reversal.failures += self._lacks_reports
        command = (
            f" Once it has the provider's token, run there: {clean_up.of_account(account)}" if account else ""
        )
        self._reversal.say(
            f"The Secret {key} claims to hold {kind} token. No CredentialHealth records that account, so its "
            f"server was not contacted.{command}"
        )

    async def _revoke_grants(self, cluster: RevertedCluster) -> None:
        """Looks what the cluster has, and deletes all but the issued token's account."""
        try:
            if not cluster.may_sign_in:
                raise WorkloadError(NO_CLUSTER)
            await self._read_secret(cluster)
            await self._read_grants_tokens(cluster)
            await self._survey(cluster)
        except (KubeError, WorkloadError) as error:
            for account in cluster.unfinished:
                account.removing.error = WorkloadError(str(error))
            return
        await self._remove(cluster, with_issued=False)

    async def _withdraw_issued_tokens(self, clusters: list[RevertedCluster]) -> None:
        """Gets the providers' tokens back, lets clients pick them up, and deletes whatever is left."""
        reversal, remove = self._reversal, partial(self._remove, with_issued=True)
        restored = await self._get_providers_tokens([one for one in clusters if _needs_provider(one)])
        if any(ISSUED in (account.grant for account in one.unfinished) for one in restored):
            reversal.say(
                f"Waiting {reversal.issued_token_drain:g} s for clients to pick up the providers' tokens."
            )
            await asyncio.sleep(reversal.issued_token_drain)
        await in_parallel(restored, remove, _AT_ONCE)
        # An EKS token can end during that wait, with the role session that signed it.
        refused = [
            one for one in restored if any(account.removing.needs_new_login for account in one.unfinished)
        ]
        await in_parallel(await self._get_providers_tokens(refused), remove, _AT_ONCE)

    async def _get_providers_tokens(self, clusters: list[RevertedCluster]) -> list[RevertedCluster]:
        """Asks each provider for its token, and returns the clusters that get one.

        It waits for as long as tokens keep coming, since a provider works through a fleet a few at a time.
        """
        await in_parallel(clusters, self._ask_provider)
        deadline = time.monotonic() + _PROVIDERS_PATIENCE
        while (waiting := [one for one in clusters if one.is_waiting]) and time.monotonic() < deadline:
            await in_parallel(waiting, self._look_for_token, _AT_ONCE)
            if all(one.is_waiting for one in waiting):
                await asyncio.sleep(1)
            else:
                deadline = time.monotonic() + _PROVIDERS_PATIENCE
        for account in (account for one in waiting for account in one.unfinished):
            account.removing.error = account.removing.error or WorkloadError(
                "Its provider wrote no token, so deleting the account would lock the Secret's readers out."
            )
        return [one for one in clusters if not one.is_waiting]

    async def _ask_provider(self, cluster: RevertedCluster) -> None:
        """Asks if that is possible. Otherwise the provider may still write by itself."""
        cluster.is_waiting, subject = True, cluster.source.subject
        for remedy in self._reversal.remedies if subject and not cluster.has_providers_token else ():
            with contextlib.suppress(KubeError):
                assert subject
                await remedy.ask_provider(self._reversal, subject)

    async def _look_for_token(self, cluster: RevertedCluster) -> None:
        with contextlib.suppress(KubeError):
            await self._read_secret(cluster, passes_token_on=True)
            cluster.is_waiting = not cluster.has_providers_token

    async def _read_secret(self, cluster: RevertedCluster, passes_token_on: bool = False) -> None:
        source, reversal = cluster.source, self._reversal
        namespace, _, name = source.key.partition("/")
        manifest = await reversal.api.get(SECRETS, namespace, name)
        secret = secret_facts(manifest, None if cluster.facts else by_content(manifest)) if manifest else None
        key = secret and (secret.main_key or secret.key)
        inspection, kubeconfig = (
            read_key(manifest, key, secret.source) if manifest and secret and key else (None, None)
        )
        if not (secret and kubeconfig):
            source.subject = None
            return
        source.follow(
            Subject(namespace, name, secret, cluster.facts, inspection), lambda: kubeconfig, Now.read()
        )
        token = account_token(kubeconfig.token or "", source.install)
        if token and source.is_own(ISSUED, token.service_account):
            source.accounts.setdefault(ISSUED, Account(ISSUED)).held = HeldToken(token, renewal_time=0)
        for remedy in reversal.remedies if passes_token_on and cluster.has_providers_token else ():
            await remedy.follow_secret(reversal, secret, kubeconfig)

    async def _read_grants_tokens(self, cluster: RevertedCluster) -> None:
        """Adds the grants' own tokens to our logins, in case the provider's is refused."""
        for key, marks in cluster.secrets.items():
            found = await self._reversal.api.get(SECRETS, *key.split("/"))
            if found and (delivered := secrets.token_in(found, marks.grant, cluster.source)):
                account = cluster.source.accounts.setdefault(marks.grant, Account(marks.grant))
                account.held = HeldToken(delivered[0], renewal_time=0)

    async def _survey(self, cluster: RevertedCluster) -> None:
        source, say = cluster.source, self._reversal.say

        async def look() -> None:
            found = await survey(self._connect, source, self._may_have_cluster, self._recorded.__contains__)
            cluster.of_lost_clusters = [one for one, _ in found.in_use if one.marks.holder == source.holder]
            for name in (
                one.service_account.name for one, _ in found.in_use if one.marks.holder != source.holder
            ):
                say(
                    f"{name} stays in the cluster of {source.key}: another install may be using it. If none "
                    f"is, run there: {clean_up.of_account(name)}"
                )
            for name in found.unmarked:
                say(
                    f"The cluster of {source.key} has an account of an earlier release that nothing here "
                    f"uses. Unless another management cluster does, run there: {clean_up.of_account(name)}"
                )

        cluster.survey_error = await _with_retries(look)
        if cluster.survey_error and cluster.survey_error.status == 401 and source.provider:
            source.provider.is_refused = True

    def _may_have_cluster(self, key: str) -> bool:
        """Returns whether that Secret has a Cluster, or is in a namespace that this revert does not read."""
        namespaces = self._reversal.namespaces
        return (
            key in self._facts
            or key in self._selected
            or (bool(namespaces) and key.partition("/")[0] not in namespaces)
        )

    async def _remove(self, cluster: RevertedCluster, with_issued: bool) -> None:
        source = cluster.source
        if with_issued:
            with contextlib.suppress(KubeError):
                await self._read_secret(cluster)
            if cluster.survey_error:
                await self._survey(cluster)
        for account in cluster.unfinished:
            account.is_on_hold = account.grant == ISSUED and not (with_issued and cluster.has_providers_token)
            account.removing.hurry()
        due = [account for account in cluster.unfinished if not account.is_on_hold]
        queue = deque(sorted(due, key=lambda one: one.grant == ISSUED))
        while queue:
            account = queue.popleft()
            if error := await _with_retries(partial(self._remove_account, cluster, account)):
                account.removing.fail(error, Now.read())
            else:
                account.removing.succeed()
            if isinstance(error, removal.StillNeeded) and account.removing.failures == 1:
                queue.append(account)  # for one more try, after the others
            if account.removing.needs_new_login and source.provider:
                source.provider.is_refused = True
        await self._end_secrets(cluster)

    async def _remove_account(self, cluster: RevertedCluster, account: Account) -> None:
        source = cluster.source

        def tell(removed: ServiceAccount, outcome: removal.Outcome) -> None:
            if outcome is not removal.Outcome.DELETED:
                self._reversal.say(f"The ServiceAccount {removed.name} of {source.key} {outcome.value}.")
            elif not account.tracked:
                self._tell(cluster, account)

        with contextlib.suppress(WorkloadError):  # it may still be deleted at its old address
            await removal.locate(self._connect, source, account)
        await removal.remove_all(self._connect, source, account, account.tracked, tell)

    async def _end_secrets(self, cluster: RevertedCluster) -> None:
        unfinished = {account.grant for account in cluster.unfinished}
        for key, marks in list(cluster.secrets.items()):
            if marks.grant not in unfinished:
                del cluster.secrets[key]
                try:
                    await secrets.end(
                        self._reversal.api, key, marks.grant, marks.source, None, may_delete=False
                    )
                except KubeError as error:
                    self._reversal.failures += 1
                    self._reversal.say(f"{key} was not reverted. {error}")

    def _tell(self, cluster: RevertedCluster, account: Account) -> None:
        if account.grant == ISSUED:
            self._reversal.tell("withdraw", "withdrew", f"the issued token of {cluster.source.key}")
        else:
            self._reversal.tell("revoke", "revoked", f"the grant {account.grant} of {cluster.source.key}")


def _needs_provider(cluster: RevertedCluster) -> bool:
    error = cluster.survey_error
    was_refused = error is not None and error.status == 401 and cluster.source.anonymous_login is not None
    return was_refused or any(
        one.grant == ISSUED or one.removing.needs_new_login for one in cluster.unfinished
    )


async def _with_retries(act: Callable[[], Awaitable[None]]) -> WorkloadError | None:
    """Acts, and again while the server is only busy. Returns the last error, if it never succeeds."""
    for pause in (*_PAUSES, None):
        try:
            await act()
            break
        except WorkloadError as error:
            if pause is None or not (error.status == 429 or error.status >= 500):
                return error
            await asyncio.sleep(max(pause, error.retry_after))
    return None
