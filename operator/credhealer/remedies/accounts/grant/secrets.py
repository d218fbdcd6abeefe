"""Reads and writes a grant's Secret. Only the keys and labels that its annotation lists are ever changed."""

import base64
from collections.abc import Mapping

from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import GrantMarks, Subject
from credhealer.core.subjects.grant_marks import annotation_for, marks_in
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import is_labelled_kubeconfig
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest
from credhealer.remedies.accounts.grant import released_names
from credhealer.remedies.accounts.grant.grant import Grant
from credhealer.remedies.accounts.grant.origin import Origin
from credhealer.remedies.accounts.grant.registrations import Clash
from credhealer.remedies.accounts.source import AccountSource
from credhealer.workload.tokens import AccountToken, account_token


async def read_own(api: Api, key: str, grant: str, source_key: str, origin: Origin) -> Manifest | None:
    """Returns the Secret, or None if there is none. Raises Clash unless this grant may write it."""
    if key == source_key:
        raise Clash(Reason.NAME_TAKEN, f"The Secret {key} is the grant's source. Use another secret.name.")
    found = await api.get(SECRETS, *key.split("/"))
    if found is None:
        return None
    marks = marks_in(found)
    if marks and marks.source != source_key:
        raise of_another_source(key, marks.source, origin)
    if marks and marks.grant != grant and not marks.has_ended:
        raise Clash(
            Reason.NAME_TAKEN, f"The Secret {key} is the grant {marks.grant}'s. Use another secret.name."
        )
    if not marks and (annotation(found, names.ADOPT_ANNOTATION) != grant or is_labelled_kubeconfig(found)):
        raise Clash(
            Reason.NAME_TAKEN,
            f"The Secret {key} was not made by a grant, so it is left alone. To have this grant take it "
            f"over, stop whatever writes it, and annotate it with {names.ADOPT_ANNOTATION}={grant}.",
        )
    return found


def of_another_source(key: str, other_source: str, origin: Origin) -> Clash:
    whose = f"already for the Secret {printable(other_source)}" if origin.is_secret else "another Cluster's"
    return Clash(Reason.NAME_TAKEN, f"The Secret {key} is {whose}. {origin.how_to_rename}")


def text_in(secret: Manifest, key: str) -> str:
    return base64.b64decode(secret.get("data", {}).get(key, "")).decode(errors="replace")


def proxy_url_in(secret: Manifest | None) -> str:
    kubeconfig = inspect_secret(secret)[1] if secret else None
    return str(kubeconfig.cluster.get("proxy-url", "")) if kubeconfig else ""


def token_in(secret: Manifest, grant: str, source: AccountSource) -> tuple[AccountToken, GrantMarks] | None:
    """Returns the token that the grant has delivered there, if it is for the server that the source names."""
    marks, kubeconfig, server = marks_in(secret), inspect_secret(secret)[1], source.anonymous_login
    if not (marks and marks.is_kept_by(grant, source.key) and kubeconfig and server):
        return None
    stored = [
        kubeconfig.cluster.get(field) or None
        for field in ("server", "certificate-authority-data", "tls-server-name")
    ]
    token = account_token(kubeconfig.token or "", source.install)
    is_for_source = stored == [one or None for one in (server.server, server.ca, server.tls_name)]
    return (token, marks) if token and is_for_source and source.is_own(grant, token.service_account) else None


def check_adoption(found: Manifest, source: Subject) -> None:
    """Raises Clash unless a Secret that may be adopted is for this cluster. Two Clusters can fill in one
    name."""
    theirs, ours = inspect_secret(found)[0].credential, source.credential
    if not (theirs and ours and theirs.server_digest == ours.server_digest):
        raise Clash(
            Reason.NAME_TAKEN, f"The Secret {key_of(found)} is for another server, so it is not adopted."
        )


def desired(
    key: str, found: Manifest | None, grant: Grant, source: Origin, data: Mapping[str, bytes]
) -> Manifest:
    """Returns the Secret with the grant's labels and that data, and all that others have put into it."""
    namespace, _, name = key.partition("/")
    secret = found or {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name},
    }
    before, metadata = found and marks_in(found), dict(secret["metadata"])
    old_labels, old_keys = (dict(before.labels), before.keys if data else ()) if before else ({}, ())
    theirs = {key: value for key, value in metadata.get("labels", {}).items() if key not in old_labels}
    metadata["labels"] = theirs | grant.labels(source)
    metadata["annotations"] = dict(metadata.get("annotations", {}))
    metadata["annotations"].pop(names.ADOPT_ANNOTATION, None)
    kept = {key: value for key, value in secret.get("data", {}).items() if key not in old_keys}
    if grant.is_for_argo_cd:  # Applications may refer to this, so a name that is there stays
        kept.setdefault("name", base64.b64encode(name.encode()).decode())
        # With it Argo CD lists cluster-scoped kinds too, which a RoleBinding never allows.
        if grant.claim.rights.namespaces and text_in(secret, "clusterResources") == "true":
            kept["clusterResources"] = base64.b64encode(b"false").decode()
    else:
        metadata["annotations"][names.KEY_ANNOTATION] = grant.data_key(source)
    ours = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return secret | {"metadata": metadata, "data": kept | ours}


async def write(api: Api, secret: Manifest, found: Manifest | None) -> Manifest:
    """Creates the Secret, or patches the version that was read. It has no owner, so nothing collects it."""
    metadata = secret["metadata"]
    if found is None:
        return await api.create(SECRETS, secret)

    def replacing(before: Manifest, after: Manifest, field: str) -> Manifest:
        return {field: dict.fromkeys(before.get(field, ())) | after[field]}

    changed = replacing(found["metadata"], metadata, "labels") | replacing(
        found["metadata"], metadata, "annotations"
    )
    if not marks_in(found):  # it is being adopted, and must not be collected with its former owner
        changed["ownerReferences"] = None
    patch = {
        "metadata": changed | {"resourceVersion": metadata["resourceVersion"]},
        **replacing(found, secret, "data"),
    }
    return await api.patch(SECRETS, metadata["namespace"], metadata["name"], patch)


async def end(
    api: Api, key: str, grant: str, source_key: str, last_seen: Grant | None, may_delete: bool
) -> None:
    """Marks that grant's Secret as no longer kept, or deletes it if the grant had asked for that.

    `last_seen` is the grant's last known spec. A change to Keep counts even before the Secret shows it.
    """
    namespace, _, name = key.partition("/")
    found = await api.get(SECRETS, namespace, name)
    marks = found and marks_in(found)
    if not (found and marks and marks.is_kept_by(grant, source_key)):
        return
    version = found["metadata"]["resourceVersion"]
    if marks.is_disposable and may_delete and (not last_seen or last_seen.deletes_secrets):
        # In a Cluster's own namespace, no other Cluster can fill in this name.
        if not last_seen or last_seen.spec.secret.namespace or marks.cluster_name:
            await released_names.remember(api, key, source_key)
        await api.delete(SECRETS, namespace, name, version)
    else:
        await _mark(api, key, version, marks._replace(has_ended=True, awaits_revocation=False))


async def mark_as_awaiting_revocation(api: Api, key: str, grant: str, source_key: str) -> None:
    """Notes on that grant's Secret that it will not be renewed, although its token may still work."""
    found = await api.get(SECRETS, *key.split("/"))
    marks = found and marks_in(found)
    if found and marks and marks.is_kept_by(grant, source_key) and not marks.awaits_revocation:
        await _mark(api, key, found["metadata"]["resourceVersion"], marks._replace(awaits_revocation=True))


async def _mark(api: Api, key: str, version: str, marks: GrantMarks) -> None:
    namespace, _, name = key.partition("/")
    metadata = {"resourceVersion": version, "annotations": annotation_for(key, marks)}
    await api.patch(SECRETS, namespace, name, {"metadata": metadata})
