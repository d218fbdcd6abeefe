"""Watches CredentialGrants, their Secrets, and the registrations that those must not clash with."""

import logging
from collections.abc import Callable
from functools import partial

from pydantic import ValidationError

from credhealer.controller.context import Context
from credhealer.core import names
from credhealer.core.api.metadata import key_of
from credhealer.core.facts import GrantMarks, Subject
from credhealer.core.subjects.grant_marks import marks_in
from credhealer.kube.informer import Informer
from credhealer.kube.resources import CLUSTERS, CREDENTIAL_GRANTS, SECRETS, Manifest
from credhealer.kube.watch import Phase, Watch, WatchEvent, object_unless_deleted
from credhealer.remedies.accounts.grant import origin, registrations
from credhealer.remedies.accounts.grant.grant import Grant, grant_of
from credhealer.remedies.accounts.grant.origin import Origin
from credhealer.remedies.accounts.grant.selection import Selection

log = logging.getLogger(__name__)

# Anybody can write a Secret that claims to be granted for a Cluster, so only this many are followed.
_MOST_SECRETS_OF_A_CLUSTER = 32
_NO_CRD = "the CredentialGrant CRD is missing: run `credhealer crd --grants | kubectl apply -f -`"


def _is_listed(watch: Watch) -> bool:
    return watch.is_healthy and watch.phase is Phase.LISTED


class GrantWatch:
    def __init__(
        self, context: Context, on_grant: Callable[[str], None], on_secret: Callable[[GrantMarks], None]
    ) -> None:
        """`on_grant` gets the name of a grant that has changed, and `on_secret` the marks of a Secret."""
        self.by_name: dict[str, Grant] = {}
        self.last_seen: dict[str, Grant] = {}  # deleted ones too, whose Secrets may not show their last spec
        self.stored: dict[str, Manifest] = {}  # each one's resourceVersion and status
        self.selections: dict[str, Selection] = {}  # of the grants that select Secrets
        self.registrations = registrations.Registrations()
        self.last_source: dict[str, str] = {}  # of each Secret that has vanished while a grant kept it
        self._unreadable: set[str] = set()
        self._secrets: dict[
            str, tuple[GrantMarks, str]
        ] = {}  # those that are kept, with their resourceVersions
        self._secrets_of: dict[str, set[str]] = {}  # by the key of the Cluster's Secret
        self._context, self._on_grant_change, self._on_secret_change = context, on_grant, on_secret

        grants = Informer(CREDENTIAL_GRANTS, None, self._on_grant)
        self._secret_watch = Informer(SECRETS, None, self._on_secret, names.GRANT_LABEL)
        others = [Informer(SECRETS, None, self._on_registration, one) for one in registrations.SELECTORS]
        self._watches = [grants, self._secret_watch, *others]
        context.watches.add_for_remedy(grants, if_absent=_NO_CRD)
        context.watches.add_for_secrets(self._secret_watch, shows=lambda secret: secret.granted)
        for watch in others:
            context.watches.add(watch)

    @property
    def is_complete(self) -> bool:
        """Whether the absence of a grant or a selected Secret can be trusted. Until then, nothing changes."""
        watches = (*self._watches, *(one.watch for one in self.selections.values()))
        return not self._unreadable and all(map(_is_listed, watches))

    @property
    def clusters(self) -> Watch:
        return self._context.watches.get(CLUSTERS, None)

    @property
    def knows_clusters(self) -> bool:
        """Whether the absence of a Cluster can be trusted too. While their CRD is missing, it cannot."""
        return self.is_complete and _is_listed(self.clusters)

    def origin_for(self, grant: Grant, subject: Subject) -> Origin | None:
        """Returns what the grant starts from in that Secret, or None if it does not cover it."""
        if selection := self.selections.get(grant.name):
            return selection.origins.get(f"{subject.namespace}/{subject.name}")
        cluster = origin.of_cluster(subject)
        return cluster if cluster and grant.covers_cluster(cluster) else None

    def covering(self, subject: Subject) -> dict[str, Origin]:
        """Returns the names of the grants that cover that Secret, each with its origin."""
        return {name: one for name, grant in self.by_name.items() if (one := self.origin_for(grant, subject))}

    def version_of(self, key: str) -> str | None:
        """Returns the resourceVersion of a Secret that a grant keeps."""
        return self._secrets[key][1] if key in self._secrets else None

    def secrets_of(self, source_key: str) -> dict[str, GrantMarks]:
        """Returns the Secrets that say that they are kept for that Cluster."""
        return {key: self._secrets[key][0] for key in self._secrets_of.get(source_key, ())}

    def put_secret(self, secret: Manifest) -> None:
        key, marks, version = key_of(secret), marks_in(secret), secret["metadata"]["resourceVersion"]
        self._context.store.put_secret(secret)
        self._secret_watch.track_for_deletion(key)
        before = self.forget_secret(key)
        if (
            marks
            and not marks.has_ended
            and len(self._secrets_of.get(marks.source, ())) < _MOST_SECRETS_OF_A_CLUSTER
        ):
            self._secrets[key] = (marks, version)
            self._secrets_of.setdefault(marks.source, set()).add(key)
        for one in filter(None, (before, marks)):
            self._on_secret_change(one)

    def forget_secret(self, key: str) -> GrantMarks | None:
        """Notes that no grant keeps that Secret, and returns the marks that it had."""
        self.last_source.pop(key, None)
        if key not in self._secrets:
            return None
        marks, _ = self._secrets.pop(key)
        self._secrets_of[marks.source].remove(key)
        if not self._secrets_of[marks.source]:
            del self._secrets_of[marks.source]
        return marks

    async def _on_secret(self, event: WatchEvent) -> None:
        if secret := object_unless_deleted(event):
            self.put_secret(secret)
            return
        # It is deleted, or has lost its label. Either way it is no longer a grant's.
        key, store = key_of(event["object"]), self._context.store
        if marks := self.forget_secret(key):
            if marks.source in store.records:
                self.last_source[key] = marks.source
            self._on_secret_change(marks)
        store.refetch_if_relevant(event["object"], is_gone=True)

    async def _on_registration(self, event: WatchEvent) -> None:
        self.registrations.put(key_of(event["object"]), object_unless_deleted(event))

    async def _on_grant(self, event: WatchEvent) -> None:
        name, manifest = event["object"]["metadata"]["name"], object_unless_deleted(event)
        before, after = self.by_name.pop(name, None), None
        self.stored.pop(name, None)
        self._unreadable.discard(name)
        if manifest:
            try:
                after = self.by_name[name] = self.last_seen[name] = grant_of(manifest)
            except ValidationError:
                log.error(
                    "cannot read the CredentialGrant %s, so no grant is served: apply this release's CRD",
                    name,
                )
                self._unreadable.add(name)
                return
            self.stored[name] = {
                "version": manifest["metadata"]["resourceVersion"],
                "status": manifest.get("status"),
            }
        self._on_grant_change(name)
        self._follow_selection(name, after)
        if before != after:
            chosen = (grant.spec.clusters or grant.spec.secrets for grant in (before, after) if grant)
            namespaces = {namespace for one in chosen if one for namespace in one.namespaces}
            # A request to revoke is also for an account that remains in a namespace no longer listed.
            is_request = before and after and before.revoke_annotation != after.revoke_annotation
            for key, record in self._context.store.records.items():
                is_source = record.subject.cluster or record.selected_by or record.has_leftovers
                if is_source and (is_request or record.subject.namespace in namespaces):
                    self._context.store.enqueue(key)

    def _follow_selection(self, name: str, grant: Grant | None) -> None:
        wanted = (
            (tuple(grant.spec.secrets.namespaces), grant.selector) if grant and grant.spec.secrets else None
        )
        if name in self.selections and self.selections[name].spec != wanted:
            self.selections.pop(name).stop()
        if wanted and name not in self.selections:
            self.selections[name] = Selection(self._context, *wanted, partial(self._on_grant_change, name))
