"""Scans a cluster for the credentials that the operator would find, and for unlabelled kubeconfigs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress

from pydantic import ValidationError

from credhealer.check.progress import progress
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.health.freshness import renewal_due
from credhealer.core.health.history import recall
from credhealer.core.kubeconfig.address import is_loopback
from credhealer.core.models import Status
from credhealer.core.sources import ALL_OTHERS, SELECTORS
from credhealer.core.subjects.authority import CLUSTER_CA_SUFFIX
from credhealer.core.subjects.census import Census, Scope
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.mirror import is_mirror
from credhealer.core.subjects.secret import NO_HELM_RELEASES
from credhealer.core.subjects.suspension import may_be_suspended_by
from credhealer.errors import CannotRun
from credhealer.kube.client import Api, connect
from credhealer.kube.errors import ApiError, Forbidden
from credhealer.kube.namespaces import require_namespaces
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_HEALTHS, SECRETS, Manifest, resource_of
from credhealer.kube.suspension import is_suspended_by
from credhealer.remedies.inspector import Inspector

_CLUSTERS_UNSEEN = (
    "You may not list Clusters, so a missing or unlabelled Secret of theirs goes unseen: ask for that right."
)
_ONLY_RENEWED = f"{names.RENEW_SELECTOR},{ALL_OTHERS}"
# Seconds in which a running operator brings a mirror up to date after a rotation.
_TIME_TO_FOLLOW = 2.0


class Scan:
    """One scan of a cluster. `reported` holds the operator's statuses, for each credential's history."""

    def __init__(self, scope: Scope, inspectors: Iterable[Inspector]) -> None:
        self._inspectors = inspectors
        self.census = Census(scope)
        self.reported: dict[str, Status] = {}
        self._mirror_versions: dict[str, str] = {}

    async def run(
        self,
        kubeconfig: str | None,
        context: str | None,
        namespaces: Sequence[str] | None,
        wanted: Sequence[str],
    ) -> None:
        """Scans the namespaces into `census`, or all namespaces if `namespaces` is None.

        `wanted` names the Secrets to check. If it is empty, all are checked.
        """
        async with connect(kubeconfig, context) as api:
            self.census.on_loopback = is_loopback(api.server)
            scopes = [None] if namespaces is None else [*dict.fromkeys(namespaces or [api.namespace])]
            await require_namespaces(api, scopes)
            with progress() as show:
                # These come first, so that no status is newer than the Secret that it is compared with.
                await self._read_others(api, scopes, show)
                for scope in scopes:
                    await (
                        self._named(api, scope, wanted) if scope and wanted else self._all(api, scope, show)
                    )
                await self._look_again_at_mirrors(api)
                await self._look_for_suspensions(api)
                for inspector in self._inspectors:
                    await inspector.look_in_cluster(api, self.census)

    async def _look_for_suspensions(self, api: Api) -> None:
        """Finds out which late renewals are explained by a paused control plane or a hibernated shoot."""
        refs = set()
        for subject, _, _ in self.census.found():
            due = renewal_due(subject, recall(self.reported.get(f"{subject.namespace}/{subject.name}")))
            if due and due <= time.time() and (ref := may_be_suspended_by(subject)):
                refs.add(ref)
        self.census.suspended.update([ref for ref in refs if await is_suspended_by(api, ref)])

    def _add(self, manifest: Manifest, is_asked_for: bool = False) -> None:
        """Adds a Secret to the census. A mirror that is found several times is added only once."""
        if is_mirror(manifest):
            if key_of(manifest) in self._mirror_versions:
                return
            self._mirror_versions[key_of(manifest)] = manifest["metadata"]["resourceVersion"]
        self.census.add_secret(manifest, is_asked_for=is_asked_for)

    async def _look_again_at_mirrors(self, api: Api) -> None:
        """Waits briefly, and then refetches the mirrors that are outdated or missing.

        This keeps a rotation during the scan from being reported as a fault.
        """
        census = self.census
        behind, missing = census.mirrors.behind(), census.missing_mirrors()
        if behind or missing:
            await asyncio.sleep(_TIME_TO_FOLLOW)
        for key in [*behind, *missing]:
            try:
                found = await api.get(SECRETS, *key.split("/"))
            except Forbidden:
                census.notes.append(
                    f"The mirror {key} may not be read, so it is not checked: ask for that right."
                )
                continue
            if key in missing:
                self._add(found) if found else census.add_missing(key)
            elif found and found["metadata"]["resourceVersion"] != self._mirror_versions[key]:
                census.mirrors.leave_uncompared(key)

    async def _read_others(self, api: Api, scopes: Sequence[str | None], show: Callable[[str], None]) -> None:
        census = self.census
        for scope in scopes:
            with suppress(Forbidden):
                async for health in api.list(CREDENTIAL_HEALTHS, scope):
                    with suppress(ValidationError):  # not written yet, or edited by hand
                        self.reported[key_of(health)] = Status.model_validate(health.get("status"))
                    show(f"Read {len(self.reported):,} reports")
            try:
                async for cluster in api.list(CLUSTERS, scope):
                    census.add_cluster(cluster)
                    show("Reading Clusters")
            except Forbidden:
                census.notes.append(_CLUSTERS_UNSEEN)
        for kind, reader in census.kinds:
            is_elsewhere = reader.home and None not in scopes and reader.home not in scopes
            for scope in () if is_elsewhere else scopes if kind.is_namespaced else [None]:
                try:
                    async for manifest in api.list(resource_of(kind), scope):
                        census.add_use(kind, reader, manifest)
                        show(f"Reading {kind.plural}")
                except ApiError as error:
                    remedy = "ask for that right" if isinstance(error, Forbidden) else "look at its API"
                    unseen = f"{kind.plural}.{kind.group} cannot be listed"
                    census.notes.append(f"{unseen}, so what they name may go unseen: {remedy}.")

    async def _all(self, api: Api, scope: str | None, show: Callable[[str], None]) -> None:
        census = self.census
        async for manifest in self._secrets(api, scope):
            self._add(manifest)
            show(f"Checked {len(census):,} credentials")
        for key in census.awaited():
            namespace, _, name = key.partition("/")
            if scope in (None, namespace):
                unlisted = await api.get(SECRETS, namespace, name)
                self._add(unlisted) if unlisted else census.add_missing(key)
                show(f"Checked {len(census):,} credentials")

    async def _secrets(self, api: Api, scope: str | None) -> AsyncIterator[Manifest]:
        lists = (
            [{"fields": NO_HELM_RELEASES}]
            if self.census.scope.discover
            else [{"labels": one} for one in (*SELECTORS, _ONLY_RENEWED, names.MIRROR_SELECTOR)]
        )
        for query in lists:
            async for manifest in api.list(SECRETS, scope, query.get("labels", ""), query.get("fields", "")):
                yield manifest

    async def _named(self, api: Api, namespace: str, wanted: Sequence[str]) -> None:
        """Adds the Secrets given by name. A name that matches no Secret is tried as a Cluster's name."""
        census, awaited = self.census, self.census.awaited()
        for given in wanted:
            for name in (given, given + names.CLUSTER_SECRET_SUFFIX):
                if manifest := await api.get(SECRETS, namespace, name):
                    self._add(manifest, is_asked_for=True)
                    await self._look_for_its_pair(api, manifest)
                    await self._look_for_its_authority(api, namespace, name)
                    break
                if f"{namespace}/{name}" in awaited:
                    census.add_missing(f"{namespace}/{name}")
                    break
            else:
                raise CannotRun(
                    f"There is no file {given}, and no such Secret in {namespace}: check the name."
                )

    async def _look_for_its_pair(self, api: Api, manifest: Manifest) -> None:
        """Adds the mirror of a Secret that was asked for, or compares such a mirror with its source."""
        key, mirrors = key_of(manifest), self.census.mirrors
        other = key.removesuffix(names.MIRROR_SUFFIX) if is_mirror(manifest) else key + names.MIRROR_SUFFIX
        try:
            found = await api.get(SECRETS, *other.split("/"))
        except Forbidden:
            mirrors.leave_uncompared(key)
            return
        if found and is_mirror(manifest):
            mirrors.add_source(other, inspect_secret(found)[1])
        elif found and is_mirror(found):
            self._add(found)

    async def _look_for_its_authority(self, api: Api, namespace: str, secret: str) -> None:
        cluster = secret.removesuffix(names.CLUSTER_SECRET_SUFFIX)
        with suppress(Forbidden):
            if cluster != secret and (
                found := await api.get(SECRETS, namespace, cluster + CLUSTER_CA_SUFFIX)
            ):
                self.census.note_authority(found)
