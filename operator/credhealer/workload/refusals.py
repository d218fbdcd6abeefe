"""The likely causes when a workload cluster refuses a request about our accounts, each with its remedy."""

import contextlib
from collections.abc import Iterator

from credhealer.workload.client import WorkloadError

# RBAC answers 403, an admission webhook usually 400, and a ValidatingAdmissionPolicy 422.
STATUSES = (400, 403, 422)

OF_THE_PROVIDER = "Make the provider's user an administrator. On GKE that takes roles/container.admin."
OF_BINDING = (
    "AKS Automatic refuses bindings to privileged roles, and so do policies such as Kyverno's "
    "restrict-binding-clusteradmin. Exempt the bindings labelled app.kubernetes.io/managed-by=credhealer. "
    "On GKE, give the provider roles/container.admin."
)
OF_TOKEN_SECRETS = "A policy may forbid Secret-based tokens. Exempt credhealer's, or use the type TimeBound."
_OTHER_NAMESPACE = "Set the chart's accounts.namespace to another namespace."


def of_creating(namespace: str) -> str:
    if namespace == "kube-system":
        return f"GKE Autopilot and AKS Automatic refuse writes in kube-system. {_OTHER_NAMESPACE}"
    return f"See that the provider's user and the cluster's admission policies allow it in {namespace}."


def of_deleting(namespace: str) -> str:
    if namespace.startswith("kube-"):
        return f"ROSA refuses that in {namespace}, so the account stays, with no rights. {_OTHER_NAMESPACE}"
    return "See that the cluster's admission policies allow it."


@contextlib.contextmanager
def explained(advice: str) -> Iterator[None]:
    """Adds the advice to the message of a refusal."""
    try:
        yield
    except WorkloadError as error:
        if error.status not in STATUSES:
            raise
        raise WorkloadError(f"{error} {advice}", error.status) from None
