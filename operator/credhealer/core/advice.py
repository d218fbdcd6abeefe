"""Says how to get a credential renewed, in terms of the controller that produces it."""

import json
import re
import shlex

from credhealer.core import names
from credhealer.core.facts import AuthType, Subject

_KAMAJI_KINDS = ("KamajiControlPlane", "TenantControlPlane")
_UNPAUSE = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: None}}, "spec": {"paused": False}}
# An owner reference may hold any text, and a command must not get an option from it.
_REFERENCE = re.compile(r"[A-Za-z][A-Za-z0-9.-]*/[a-z0-9][-a-z0-9.]*")


def kubectl(verb: str, kind: str, name: str, namespace: str, *options: str) -> str:
    """Returns " Run: kubectl ...", to end a message with. Returns "" if no object can have that name."""
    if not _REFERENCE.fullmatch(f"{kind}/{name}"):
        return ""
    place = ["-n", namespace] if namespace else []
    return " Run: " + shlex.join(["kubectl", verb, kind.lower(), name, *place, *options])


def renewal_advice(subject: Subject, has_expired: bool) -> str:
    """Returns what to do about a late renewal. Deleting a Secret is advised only once it is useless."""
    namespace, secret, cluster = subject.namespace, subject.secret, subject.cluster
    kind, _, name = (subject.producer or "").partition("/")
    describe = kubectl("describe", kind, name, namespace)
    if secret and secret.granted:
        describe = kubectl("describe", "credentialgrant", secret.granted.grant, "")
        return (
            "credhealer renews it for a CredentialGrant. See that the operator runs, with grants "
            f"on.{describe}"
        )
    if cluster and cluster.paused:
        patch = ("--type=merge", "-p", json.dumps(_UNPAUSE, separators=(",", ":")))
        command = kubectl("patch", "clusters.cluster.x-k8s.io", cluster.name, namespace, *patch)
        return f"Its Cluster is paused, which stops renewal: unpause it.{command}"
    if cluster and subject.is_paused:
        kind, _, name = (cluster.control_plane or "").partition("/")
        command = kubectl("annotate", kind, name, namespace, f"{names.PAUSED_ANNOTATION}-")
        return (
            f"Its control plane, {cluster.control_plane}, is paused, which stops renewal: unpause "
            f"it.{command}"
        )
    is_certificate = subject.credential and subject.credential.auth_type is AuthType.CLIENT_CERTIFICATE
    if is_certificate and (kind in _KAMAJI_KINDS or subject.source_name == "Kamaji"):
        late = "Kamaji renews it a day before it expires, so check that Kamaji is running."
        # Cluster API's Secret is a copy of the one that Kamaji keeps for the control plane.
        original = subject.name if subject.source_name == "Kamaji" else f"{name}-admin-kubeconfig"
        delete = kubectl("delete", "secret", original, namespace)
        return (
            f"{late} It issues a new one once its Secret is deleted.{delete}"
            if has_expired
            else late + describe
        )
    if is_certificate and kind == "KubeadmControlPlane" and secret:
        if secret.owner:
            return (
                f"The kubeadm provider renews it at half its life, unless {subject.producer} fails to "
                f"reconcile. Look at that, and at the logs of its controller.{describe}"
            )
        delete = kubectl("delete", "secret", subject.name, namespace) if has_expired else ""
        return (
            f"The Secret has no owner, and {subject.producer} renews only a Secret that it owns. Once this "
            "one is deleted, it writes its own from the cluster's CA Secret, which must hold the CA's "
            f"key.{delete}"
        )
    if secret and secret.owner:
        return f"Look at the Secret's owner, {subject.producer}, and at the logs of its controller.{describe}"
    if subject.producer:
        unowned = "The Secret has no owner, and a provider renews only what it owns"
        return f"{unowned}: look at {subject.producer}.{describe}"
    return secret.source.renewal if secret else "Get a new one from its issuer."
