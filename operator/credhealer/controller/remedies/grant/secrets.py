"""Reads and writes a grant's Secret. Only the keys and labels that its annotation lists are ever changed."""

import base64
from collections.abc import Mapping

from credhealer.controller.remedies.grant.registrations import Clash
from credhealer.core import names
from credhealer.core.api.metadata import annotation, key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import GrantMarks, Subject
from credhealer.core.grants.grant import Grant
from credhealer.core.subjects.grant_marks import annotation_for, marks_in
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import is_labelled_kubeconfig
from credhealer.kube.client import Api
from credhealer.kube.resources import SECRETS, Manifest


async def read_own(api: Api, key: str, grant: str, source_key: str) -> Manifest | None:
    """Returns the Secret, or None if there is none. Raises Clash unless this grant may write it."""
    found = await api.get(SECRETS, *key.split("/"))
    if found is None:
        return None
    marks = marks_in(found)
    if marks and marks.source != source_key:
        raise Clash(
            Reason.NAME_TAKEN, f"The Secret {key} is another Cluster's. Rename one of the two Clusters."
        )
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


def check_adoption(found: Manifest, source: Subject) -> None:
    """Raises Clash unless a Secret that may be adopted is for this cluster. Two Clusters can fill in one
    name."""
    theirs, ours = inspect_secret(found)[0].credential, source.credential
    if not (theirs and ours and theirs.server_digest == ours.server_digest):
        raise Clash(
            Reason.NAME_TAKEN, f"The Secret {key_of(found)} is for another server, so it is not adopted."
        )


def desired(
    key: str, found: Manifest | None, grant: Grant, source: Subject, data: Mapping[str, bytes]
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
    else:
        metadata["annotations"][names.KEY_ANNOTATION] = grant.data_key(source)
    ours = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return secret | {"metadata": metadata, "data": kept | ours}


async def write(api: Api, secret: Manifest, found: Manifest | None, marks: GrantMarks) -> Manifest:
    """Creates the Secret, or patches the version that was read. It has no owner, so nothing collects it."""
    metadata = secret["metadata"]
    metadata["annotations"] |= annotation_for(f"{metadata['namespace']}/{metadata['name']}", marks)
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


async def end(api: Api, key: str, grant: str, source_key: str, may_delete: bool) -> None:
    """Marks that grant's Secret as no longer kept, or deletes it if the grant had asked for that."""
    namespace, _, name = key.partition("/")
    found = await api.get(SECRETS, namespace, name)
    marks = found and marks_in(found)
    if not (found and marks and marks.is_kept_by(grant, source_key)):
        return
    version = found["metadata"]["resourceVersion"]
    if marks.is_disposable and may_delete:
        await api.delete(SECRETS, namespace, name, version)
    else:
        ended = annotation_for(key, marks._replace(has_ended=True))
        await api.patch(
            SECRETS, namespace, name, {"metadata": {"resourceVersion": version, "annotations": ended}}
        )
