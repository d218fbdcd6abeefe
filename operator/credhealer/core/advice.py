"""Says how to get a credential renewed: by the controller that produces it, by self-renewal or by a grant."""

import json
import re
import shlex

from credhealer.core import names
from credhealer.core.extension.source import Maker
from credhealer.core.facts import AuthType, Subject
from credhealer.core.upkeep import Upkeep, is_bound, never_expires, upkeep_of, writer_of

_KAMAJI_KINDS = ("KamajiControlPlane", "TenantControlPlane")
_UNPAUSE = {"metadata": {"annotations": {names.PAUSED_ANNOTATION: None}}, "spec": {"paused": False}}
# An owner reference may hold any text, and a command must not get an option from it.
_REFERENCE = re.compile(r"[A-Za-z][A-Za-z0-9.-]*/[a-z0-9][-a-z0-9.]*")
_OPT_IN = "set the chart's selfRenewal.enabled, and label the Secret"
_IMMUTABLE = "The Secret is immutable, so self-renewal cannot write it."
_SEE_RENEWED = "It is labelled for self-renewal: see its condition Renewed, which `credhealer status` shows."


def kubectl(verb: str, kind: str, name: str, namespace: str, *options: str) -> str:
    """Returns " Run: kubectl ...", to end a message with. Returns "" if no object can have that name."""
    if not _REFERENCE.fullmatch(f"{kind}/{name}"):
        return ""
    place = ["-n", namespace] if namespace else []
    return " Run: " + shlex.join(["kubectl", verb, kind.lower(), name, *place, *options])


def standing_advice(subject: Subject) -> str:
    """Returns how to get a credential renewed that is not late, but that nothing renews. Otherwise ""."""
    upkeep, secret = upkeep_of(subject), subject.secret
    if not secret or secret.renews:
        return _SEE_RENEWED if secret and never_expires(subject) else ""
    if is_bound(subject):
        return ""  # its finding has the remedy
    if never_expires(subject):
        return {Upkeep.SELF_RENEWAL: _self_renewal, Upkeep.GRANT: _grant}.get(upkeep, lambda _: "")(subject)
    return _self_renewal(subject) if upkeep is Upkeep.SELF_RENEWAL and not subject.cluster_name else ""


def renewal_advice(subject: Subject, has_expired: bool) -> str:
    """Returns what to do about a late renewal. Deleting a Secret is advised only once it is useless."""
    upkeep, secret = upkeep_of(subject), subject.secret
    if secret and secret.renews and not (secret.granted or subject.is_paused):
        if upkeep is Upkeep.SIGNING or (upkeep is Upkeep.SELF_RENEWAL and not has_expired):
            return _SEE_RENEWED
        cannot = " An expired credential cannot renew itself." * (upkeep is Upkeep.SELF_RENEWAL)
        return f"{_SEE_RENEWED}{cannot} {_from_its_producer(subject, has_expired)}"
    kind = (subject.producer or "").partition("/")[0]
    if upkeep is Upkeep.SIGNING and not subject.is_paused and kind not in _KAMAJI_KINDS:
        return _signing(subject, has_expired)
    usual = _from_its_producer(subject, has_expired)
    if subject.is_paused or (subject.producer and (subject.cluster or writer_of(subject))):
        return usual
    match upkeep:
        case Upkeep.SELF_RENEWAL if has_expired:
            first = f"An expired credential cannot renew itself, so replace it first. {usual}"
            return f"{first} Then, so that this does not recur, {_OPT_IN}.{_label(subject)}"
        case Upkeep.SELF_RENEWAL:
            return _self_renewal(subject)
        case Upkeep.OTHER_CREDENTIAL if not subject.cluster_name:
            return (
                f"{usual} This kind of token cannot renew itself. For self-renewal, store a ServiceAccount's "
                "token instead. Or use a CredentialGrant, if some Secret always has a working "
                "administrator's credential for this cluster."
            )
        case Upkeep.GRANT if secret and secret.source.maker is Maker.PERSON and not subject.cluster_name:
            return f"{usual} {_grant(subject)}"
    return usual


def _label(subject: Subject) -> str:
    return kubectl("label", "secret", subject.name, subject.namespace, names.RENEW_SELECTOR, "--overwrite")


def _self_renewal(subject: Subject) -> str:
    if subject.credential and subject.credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        offer = "If it is an administrator's, credhealer can exchange it for a token that it keeps renewing"
    else:
        offer = (
            "credhealer can replace it on a schedule, and says if its ServiceAccount needs a Role for that"
        )
    return f"{offer}. Unless Git or a script keeps writing this Secret, {_OPT_IN}.{_label(subject)}"


def _signing(subject: Subject, has_expired: bool) -> str:
    unowned = "The Secret has no owner, and a provider renews only what it owns."
    if (subject.producer or "").startswith("KubeadmControlPlane/"):
        unowned = f"The Secret has no owner, and {subject.producer} renews only a Secret that it owns."
        delete = kubectl("delete", "secret", subject.name, subject.namespace).removeprefix(" Run: ")
        unowned += f" With the CA's key, it writes its own once you run `{delete}`." * bool(
            has_expired and delete
        )
    return (
        f"{unowned} If the Secret {subject.cluster_name}-ca holds the key that signed this certificate, "
        f"self-renewal can sign new ones, even after the expiry: {_OPT_IN}.{_label(subject)}"
    )


def _grant(subject: Subject) -> str:
    writer, source = writer_of(subject), subject.secret and subject.secret.source
    why = f"{writer} writes this Secret, and would undo self-renewal." if writer else _IMMUTABLE
    if source and source.reader:
        return (
            f"{why} A CredentialGrant can give {source.reader.name} a Secret that credhealer renews instead, "
            "starting from another Secret that holds an administrator's credential."
        )
    selects = "its Cluster" if subject.cluster else "this Secret in spec.secrets"
    return (
        f"{why} If this is an administrator's credential, a CredentialGrant that selects {selects} can give "
        "its readers a Secret of their own, which credhealer renews for as long as this one works."
    )


def _from_its_producer(subject: Subject, has_expired: bool) -> str:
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
    if secret and secret.owner and secret.owner == writer_of(subject):
        return f"Look at the Secret's owner, {subject.producer}, and at the logs of its controller.{describe}"
    if subject.producer and not (secret and secret.owner):
        unowned = "The Secret has no owner, and a provider renews only what it owns"
        return f"{unowned}: look at {subject.producer}.{describe}"
    return secret.source.renewal if secret else "Get a new one from its issuer."
