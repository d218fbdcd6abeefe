"""How the controllers that write kubeconfig Secrets behave, according to their source code."""

from typing import NamedTuple

from credhealer.core.facts import AuthType, Subject

CONTROL_PLANES, INFRASTRUCTURE = "controlplane.cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
PEOPLES_SUFFIX = "-user"


class Producer(NamedTuple):
    """How one kind of controller renews its Secret. Times are in seconds."""

    asked_in: str = ""  # the API group of its control plane, if any change to that brings a new token
    period: int = 0  # between renewals by default, where its tokens do not state their end
    longest_pause: int = 0  # for which an update of the cluster may excuse it from renewing
    renews_late: bool = False  # around its token's end
    watches_its_secret: bool = False  # and so undoes a link at once
    may_write_no_secret: bool = False
    margin: int = 0  # how much of a credential's life is left when it is overdue, if it renews near the end
    token_life: int = 0  # where its tokens do not state their end
    renews_login_tokens: bool = False  # it signs in to OpenShift as a person would


_WATCHER = Producer(watches_its_secret=True)
# Each margin is half of the producer's own: a day for Kamaji, 30 days for HyperShift and an hour for ROSA.
_KAMAJI = _WATCHER._replace(margin=12 * 3600)

_BY_KIND = {
    "AWSManagedControlPlane": Producer(CONTROL_PLANES),
    # Its token lasts an hour, so a pause is excused for four fifths of that.
    "GCPManagedControlPlane": Producer(INFRASTRUCTURE, period=600, longest_pause=48 * 60, token_life=3600),
    "OCIManagedControlPlane": Producer(INFRASTRUCTURE, period=180, longest_pause=30 * 60, token_life=240),
    "ROSAControlPlane": Producer(period=600, may_write_no_secret=True, margin=1800, renews_login_tokens=True),
    "HostedControlPlane": Producer(margin=15 * 86400),
    "AzureManagedControlPlane": Producer(INFRASTRUCTURE, renews_late=True),
    "AzureASOManagedControlPlane": Producer(INFRASTRUCTURE, renews_late=True, watches_its_secret=True),
    "KamajiControlPlane": _KAMAJI,
    "TenantControlPlane": _KAMAJI,
    "K0smotronControlPlane": _WATCHER,
    "ExternalSecret": _WATCHER,
}


def producer_of(owner: str | None) -> Producer:
    """Returns the Producer for an owner given as "Kind/name", or the defaults for an unknown kind."""
    return _BY_KIND.get((owner or "").partition("/")[0], Producer())


def secrets_producer(subject: Subject) -> Producer:
    return producer_of(subject.secret.owner if subject.secret else None)


def is_for_people(subject: Subject) -> bool:
    """Returns whether this is the kubeconfig that the AWS or GCP provider writes for human users.

    It has a plugin, and is labelled for a Cluster `<name>-user`. No controller reads it, unless there really
    is such a Cluster.
    """
    secret, credential = subject.secret, subject.credential
    return bool(
        secret
        and credential
        and not (subject.cluster or secret.opted_in)
        and (secret.cluster_label or "").endswith(PEOPLES_SUFFIX)
        and credential.auth_type in (AuthType.EXEC, AuthType.AUTH_PROVIDER)
    )
