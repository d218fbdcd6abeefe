"""Recognises the tokens that end at a time that they do not state."""

import re
from enum import Enum


class UnstatedEnd(Enum):
    """A kind of such token. Its value says when the token ends."""

    POD = (
        "The token is bound to a pod, from which it was probably copied. It ends when that pod is deleted, "
        "whatever expiry it states."
    )
    NODE = "The token is bound to a node. It ends when that node is deleted, whatever expiry it states."
    OPENSHIFT = (
        "The token comes from a person's OpenShift login. It lasts a day by default, and ends when they log "
        "out."
    )
    RANCHER_KUBECONFIG = (
        "The token comes from a kubeconfig that a person downloaded from Rancher. It lasts 30 days by "
        "default, and ends when their user is deactivated."
    )
    RANCHER_KEY = (
        "The token is a person's Rancher API key or session. It ends at the time that Rancher has on record "
        "for it, or when their user is deactivated."
    )
    GOOGLE = "The token is a Google access token, as gcloud prints it. It lasts an hour by default."
    DIGITALOCEAN = (
        "The token is a person's DigitalOcean token. One from a downloaded kubeconfig lasts 7 days by "
        "default."
    )
    GITLAB_PERSON = (
        "The token is a person's GitLab access token. It ends at the time that GitLab has on record for it."
    )
    GITLAB_JOB = "The token belongs to a GitLab CI job, and ends with that job."

    @property
    def remedy(self) -> str:
        if self in _OF_A_PROXY:
            return (
                "Keep replacing it, or store a ServiceAccount's token together with the API server's own "
                "address."
            )
        return "Store a ServiceAccount's token in its place."


# The proxies that take these tokens refuse a ServiceAccount's.
_OF_A_PROXY = (
    UnstatedEnd.RANCHER_KUBECONFIG,
    UnstatedEnd.RANCHER_KEY,
    UnstatedEnd.GITLAB_PERSON,
    UnstatedEnd.GITLAB_JOB,
)
# By the kind in a ServiceAccount token's boundObjectRef. A token is bound to a Secret only on purpose.
BY_BOUND_OBJECT = {"Pod": UnstatedEnd.POD, "Node": UnstatedEnd.NODE}
# Rancher's tokens for its own use, such as `u-abcde:...` in a Cluster's Secret, do not end.
_BY_PREFIX = re.compile(
    r"(?P<OPENSHIFT>sha256~)"
    r"|(?P<RANCHER_KUBECONFIG>(ext/)?kubeconfig-[-.a-z0-9]{1,253}:)"
    r"|(?P<RANCHER_KEY>(ext/)?token-[a-z0-9]{1,63}:)"
    r"|(?P<GOOGLE>ya29\.)"
    r"|(?P<DIGITALOCEAN>do[op]_v1_)"
    r"|(?P<GITLAB_PERSON>pat:[0-9]{1,20}:)"
    r"|(?P<GITLAB_JOB>ci:[0-9]{1,20}:)"
)


def by_prefix(token: str) -> UnstatedEnd | None:
    found = _BY_PREFIX.match(token)
    return UnstatedEnd[found.lastgroup] if found and found.lastgroup else None
