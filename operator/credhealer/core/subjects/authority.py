"""Cluster API's CA Secrets. Only their certificates are read, and never their keys."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, label
from credhealer.core.api.reasons import Reason
from credhealer.core.expiry import UNKNOWN
from credhealer.core.extension.source import Source
from credhealer.core.facts import AuthType, CredentialFacts, Fingerprints, Inspection
from credhealer.core.kubeconfig import UnreadableKubeconfig
from credhealer.core.kubeconfig.certificates import digests, read_authority
from credhealer.core.subjects.credential import unreadable
from credhealer.core.subjects.secret import kubeconfig_bytes

CLUSTER_CA_SUFFIX = "-ca"
SUFFIXES = (CLUSTER_CA_SUFFIX, "-etcd", "-proxy")
_KEY = "tls.crt"

SOURCE = Source(
    names.CLUSTER_API_SOURCE,
    keys=lambda _: (_KEY,),
    words=(
        ("the server cannot be verified", "nothing that it has signed is trusted"),
        ("the cluster's CA", "it"),
        (", and put the new one in certificate-authority-data", ""),
    ),
)


def cluster_of(manifest: Manifest, suffixes: tuple[str, ...] = SUFFIXES) -> str | None:
    """Returns the name of the cluster whose CA this Secret holds, or None if it is no CA Secret."""
    cluster, name = label(manifest, names.CLUSTER_NAME_LABEL), manifest["metadata"]["name"]
    is_one = cluster and name.startswith(cluster) and name.removeprefix(cluster) in suffixes
    return cluster if is_one and SOURCE.keys_in(manifest) else None


def inspect_authority(manifest: Manifest) -> Inspection:
    try:
        pem = kubeconfig_bytes(manifest, _KEY, SOURCE)
    except UnreadableKubeconfig as error:
        return unreadable(error.reason, error.message)
    if (found := read_authority(pem)) is None:
        return unreadable(
            Reason.MALFORMED, f"The key {_KEY} holds no PEM certificate. Restore it from a backup."
        )
    no_prints = Fingerprints(*[""] * len(Fingerprints._fields))
    facts = CredentialFacts(AuthType.NONE, "", UNKNOWN, found.validity, False, None, False, None, no_prints)
    return Inspection(facts._replace(authorities=digests(pem)))


def authorities_in(manifest: Manifest) -> tuple[bytes, ...]:
    """Returns the digests of the certificates in a `<cluster>-ca` Secret, or () for any other Secret."""
    found = inspect_authority(manifest).credential if cluster_of(manifest, (CLUSTER_CA_SUFFIX,)) else None
    return found.authorities if found else ()


def kubeconfig_beside(secret: str) -> str:
    return secret.removesuffix(CLUSTER_CA_SUFFIX) + names.CLUSTER_SECRET_SUFFIX
