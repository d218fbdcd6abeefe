"""The labels, annotations and other names that are stored in a cluster, and so never change."""

import hashlib
import re

GROUP = "credhealer.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "CredentialHealth"
PLURAL = "credentialhealths"

LONGEST_NAME = 253
DNS_NAME = re.compile("[a-z0-9][-a-z0-9.]{0,252}")

CLUSTER_NAME_LABEL = "cluster.x-k8s.io/cluster-name"
CLUSTER_SECRET_SUFFIX = "-kubeconfig"
CLUSTER_SECRET_KEY = "value"
TOKEN_KEY = "token-file"  # as the AWS provider calls the key that holds only the token
CLUSTER_API_SOURCE = "ClusterAPI"
PAUSED_ANNOTATION = "cluster.x-k8s.io/paused"

WATCH_LABEL = f"{GROUP}/watch"
LINK_ANNOTATION = f"{GROUP}/link"
MIRROR_ANNOTATION = f"{GROUP}/mirror"
KEY_ANNOTATION = f"{GROUP}/kubeconfig-key"
CONTEXT_ANNOTATION = f"{GROUP}/context"  # only ever in the output of `check`
RENEWAL_ANNOTATION = f"{GROUP}/renewal-requested-at"
REVOKE_ANNOTATION = f"{GROUP}/revoke-requested-at"
RENEW_LABEL = f"{GROUP}/renew"
TOKEN_TYPE_ANNOTATION = f"{GROUP}/token-type"
CLUSTER_NAME_ANNOTATION = f"{GROUP}/cluster-name"  # on a grant's source Secret

CLUSTER_SECRET_SELECTOR = CLUSTER_NAME_LABEL
OPTED_IN_SELECTOR = f"{WATCH_LABEL}=true"
RENEW_SELECTOR = f"{RENEW_LABEL}=true"

MIRROR_SUFFIX = "-mirror"
MIRROR_LABEL = f"{GROUP}/is-mirror"
MIRROR_SELECTOR = f"{MIRROR_LABEL}=true"
MIRROR_WAKING_LABEL = f"{GROUP}/waking"
# On a mirror that goes when nothing asks for it. Releases up to 0.2.0 made mirrors unasked, and without it.
MIRROR_ON_REQUEST_ANNOTATION = f"{GROUP}/made-on-request"

# On an empty Secret by which the operator tells the agents to stop keeping one token file of that namespace.
# Its value is the file's `reads.digest`, in hexadecimal.
WITHHOLD_LABEL = f"{GROUP}/withhold"

AGENT_LABEL = f"{GROUP}/agent"
AGENT_SELECTOR = f"{AGENT_LABEL}=true"
AGENT_TOKEN_DIR_ANNOTATION = f"{GROUP}/token-dir"
AGENT_NAMESPACES_ANNOTATION = f"{GROUP}/namespaces"
AGENT_READS_ANNOTATION = f"{GROUP}/reads"
AGENT_WITHHELD_ANNOTATION = f"{GROUP}/withheld"
AGENT_OVER_SHARE_ANNOTATION = f"{GROUP}/over-share"
ALL_NAMESPACES = "*"
# In the token folder, for the liveness probe. Every release of the agent removes a file of this name when
# it starts, so an agent that keeps no heartbeat is never judged by one that another has left.
HEARTBEAT_FILE = ".credhealer-0.tmp"

INSTALL_ANNOTATION = f"{GROUP}/install"
MODE_ANNOTATION = f"{GROUP}/mode"
WIRING_HASH_ANNOTATION = f"{GROUP}/wiring-hash"
WIRING_WITHDRAWN_ANNOTATION = f"{GROUP}/wiring-withdrawn"
WIRED_CONSUMERS_ANNOTATION = f"{GROUP}/wired-consumers"
FORCE_REVERT_ANNOTATION = f"{GROUP}/force-revert"  # a user sets it on the operator's Deployment
SCOPE_ANNOTATION = f"{GROUP}/scope"  # the chart sets it on the operator's Deployment
SUMMARY_ANNOTATION = f"{GROUP}/summary"
PROBE_ANNOTATION = f"{GROUP}/probed-by"  # only ever in the answer to a dry run

WEBHOOK_SELECTOR = f"{GROUP}/webhook=true"

# A standby's webhook sets it on a CredentialHealth, to tell the leader of a provider's token that it
# replaced.
SWAPPED_ANNOTATION = f"{GROUP}/swapped-token"

GRANT_KIND, GRANT_PLURAL = "CredentialGrant", "credentialgrants"
GRANT_LABEL = GRANT_ANNOTATION = f"{GROUP}/grant"  # on each Secret that a grant keeps
ADOPT_ANNOTATION = f"{GROUP}/adopt-by-grant"  # a user sets it on a Secret that the named grant may take over
# The Secret that records which Cluster each deleted Secret of a grant was for, in that Secret's namespace.
RELEASED_NAMES_SECRET = "credhealer-released-names"

# Our objects in workload clusters.
ACCOUNT_NAMESPACE = "kube-system"  # by default
ISSUED_ACCOUNT_PREFIX, GRANT_ACCOUNT_PREFIX = "credhealer-issued-", "credhealer-grant-"
OUR_ACCOUNT = re.compile(f"(?:{ISSUED_ACCOUNT_PREFIX}|{GRANT_ACCOUNT_PREFIX})[0-9a-f]{{12}}")
# Followed by a digest of the credential that it is for. No survey deletes one, since only its Secret knows.
RENEWED_ACCOUNT_PREFIX = "credhealer-renewed-"
TOKEN_SECRET_PREFIX = "credhealer-token-"
OWNER_LABEL = f"{GROUP}/owner"  # a digest of what a token Secret is for
WATCHED_SINCE_ANNOTATION, WAS_USED_ANNOTATION = f"{GROUP}/watched-since", f"{GROUP}/used-after-replacement"
ORIGINALS_ANNOTATION = f"{GROUP}/replaces"  # the token Secrets that were there before credhealer's
REVOKES_ANNOTATION = f"{GROUP}/revokes"
HAS_TOKEN_SECRETS_ANNOTATION = f"{GROUP}/has-token-secrets"
ACCOUNT_LABEL = f"{GROUP}/account"
INSTALL_LABEL = f"{GROUP}/install"
SOURCE_LABEL = SOURCE_ANNOTATION = f"{GROUP}/source"  # the label has a digest of what the annotation has
HOLDER_ANNOTATION, FORMER_HOLDER_ANNOTATION = f"{GROUP}/holder", f"{GROUP}/former-holder"
TOKEN_END_ANNOTATION = f"{GROUP}/token-expiration"
REVOCATIONS_ANNOTATION = f"{GROUP}/made-after"  # digests of the requests to revoke that came before it
# On the leader's Lease, once the install has had issuing or grants turned on. A revert then looks everywhere.
MAKES_ACCOUNTS_ANNOTATION = f"{GROUP}/makes-accounts"
# After the install's name: the ConfigMap that lists the accounts which a revert could not delete.
REMAINING_ACCOUNTS_SUFFIX = "-remaining-accounts"
REMAINING_ACCOUNTS_LABEL, REMAINING_ACCOUNTS_KEY = f"{GROUP}/remaining-accounts", "record.json"
SELF_RENEWED_KEY = "self-renewed.json"

FIELD_MANAGER = "credhealer"
# Of the empty patches by which the operator asks its webhook for a change.
LINK_MANAGER, UNLINK_MANAGER = "credhealer-link", "credhealer-unlink"
WIRING_FIELD_MANAGER = "credhealer-wiring"

DEFAULT_TOKEN_DIR = "/var/run/credhealer"


def series_label(cluster_label: str) -> str:
    """As kube-state-metrics names a copied label, so that it can clash with none of Prometheus's or ours."""
    return "label_" + re.sub("[^A-Za-z0-9]", "_", cluster_label)


def webhook_configuration(own_namespace: str, install_name: str) -> str:
    return f"credhealer.{own_namespace}.{install_name}"


def short_digest(*parts: str) -> str:
    """Returns 12 hexadecimal digits that stand for those names, in a label or in another name."""
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]


def issued_account(install: str, secret_key: str, *variant: str) -> str:
    """Returns the name of the ServiceAccount whose token that install puts into that Secret."""
    return ISSUED_ACCOUNT_PREFIX + short_digest(install, secret_key, *variant)


def grant_account(install: str, source_key: str, grant: str, *variant: str) -> str:
    """Returns the name of a grant's ServiceAccount in the cluster whose kubeconfig Secret has that key."""
    return GRANT_ACCOUNT_PREFIX + short_digest(install, source_key, grant, *variant)
