"""The CredentialGrant resource. Its CRD, with the rules by which the API server refuses a bad one, comes from
here."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from credhealer.core.models import Condition, Model

MOST_CLUSTERS_LISTED = 20

_LABEL_KEY = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"
_PLACEHOLDER = r"[{](namespace|cluster|grant)[}]"
_RESERVED = (
    "key.startsWith('credhealer.io/') || key in ['argocd.argoproj.io/secret-type', "
    "'cluster.x-k8s.io/cluster-name']"
)
_NOT_RESERVED = (
    "credhealer.io/*, argocd.argoproj.io/secret-type and cluster.x-k8s.io/cluster-name may not be set"
)

Namespace = Annotated[str, Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")]
ClusterName = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
LabelKey = Annotated[str, Field(max_length=317, pattern=_LABEL_KEY)]
LabelValue = Annotated[str, Field(max_length=63, pattern=r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$")]
Words = Annotated[list[Annotated[str, Field(max_length=253)]], Field(min_length=1, max_length=64)]


def _rules(*rules: tuple[str, str]) -> dict[str, Any]:
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in rules]}


def _is_unchanged(field: str) -> tuple[str, str]:
    rule = (
        f"has(self.{field}) == has(oldSelf.{field}) && (!has(self.{field}) || self.{field} == "
        f"oldSelf.{field})"
    )
    return (
        rule,
        f"secret.{field.strip('_')} cannot be changed, since its readers know it. Make another grant.",
    )


class Expression(Model):
    model_config = ConfigDict(
        json_schema_extra=_rules(
            (
                "(self.operator in ['In', 'NotIn']) == has(self.values)",
                "In and NotIn need values, and Exists and DoesNotExist take none",
            )
        )
    )
    key: LabelKey
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is compared."""
    values: Annotated[list[LabelValue], Field(min_length=1, max_length=64)] | None = None
    """For In and NotIn."""


class LabelSelector(Model):
    match_labels: Annotated[dict[str, LabelValue], Field(max_length=32)] | None = None
    """Labels that it must all have."""
    match_expressions: Annotated[list[Expression], Field(max_length=32)] | None = None
    """Conditions on its labels that must all hold."""


class Clusters(Model):
    namespaces: Annotated[list[Namespace], Field(min_length=1, max_length=256)]
    """Only Clusters in these namespaces match. It is required, so that a tenant in another namespace cannot
    join by labelling a Cluster."""
    names: Annotated[list[ClusterName], Field(min_length=1, max_length=256)] | None = None
    """Only Clusters with one of these names match. Default: any name."""
    selector: LabelSelector | None = None
    """Only Clusters with these labels match. Default: any labels. With names too, a Cluster must match
    both."""


class Secrets(Model):
    model_config = ConfigDict(
        json_schema_extra=_rules(
            (
                "has(self.selector.matchLabels) && size(self.selector.matchLabels) > 0 || "
                "has(self.selector.matchExpressions) && "
                "self.selector.matchExpressions.exists(one, one.operator in ['In', 'Exists'])",
                "secrets.selector must require a label, so that no Secret becomes a source by accident",
            )
        )
    )
    namespaces: Annotated[list[Namespace], Field(min_length=1, max_length=256)]
    """Only Secrets in these namespaces match."""
    selector: LabelSelector
    """Only Secrets with these labels match. A grant's own Secret and a mirror never do."""


class PolicyRule(Model):
    model_config = ConfigDict(
        json_schema_extra=_rules(
            (
                "has(self.nonResourceURLs) ? !has(self.apiGroups) && !has(self.resources) && "
                "!has(self.resourceNames) : has(self.apiGroups) && has(self.resources)",
                "a rule needs either apiGroups and resources, or nonResourceURLs",
            )
        )
    )
    api_groups: Words | None = None
    """As in a ClusterRole. The core group is an empty text."""
    resources: Words | None = None
    """As in a ClusterRole."""
    resource_names: Words | None = None
    """As in a ClusterRole."""
    non_resource_urls: Words | None = Field(None, alias="nonResourceURLs")
    """As in a ClusterRole. They have no effect together with access.namespaces."""
    verbs: Words
    """As in a ClusterRole."""


class Access(Model):
    model_config = ConfigDict(
        json_schema_extra=_rules(
            ("has(self.clusterRole) != has(self.rules)", "give either access.clusterRole or access.rules")
        )
    )
    cluster_role: Annotated[str, Field(min_length=1, max_length=253, pattern=r"^[^/%]+$")] | None = None
    """A ClusterRole that each workload cluster already has, such as view or cluster-admin."""
    rules: Annotated[list[PolicyRule], Field(min_length=1, max_length=64)] | None = None
    """The rules of a ClusterRole that credhealer makes in each workload cluster."""
    namespaces: Annotated[list[Namespace], Field(max_length=64)] | None = None
    """Give the rights only in these namespaces, which must exist. Default: in the whole cluster."""


class SecretTemplate(Model):
    model_config = ConfigDict(
        json_schema_extra=_rules(
            (
                "self.format == 'Kubeconfig' || !(has(self.key) || has(self.tokenFileKeys) && "
                "self.tokenFileKeys)",
                "secret.key and secret.tokenFileKeys are only for the format Kubeconfig",
            ),
            ("!has(self.name) || self.name.contains('{cluster}')", "secret.name must contain {cluster}"),
            (
                "!has(self.key) || !(self.key in ['relative', 'token-file'])",
                "secret.key cannot be relative or token-file, which tokenFileKeys writes",
            ),
            (
                f"!has(self.labels) || !self.labels.exists(key, {_RESERVED})",
                f"in secret.labels, {_NOT_RESERVED}",
            ),
            (
                f"!has(self.labels) || self.labels.all(key, key.matches('{_LABEL_KEY}'))",
                "a key in secret.labels is not a valid label key",
            ),
            (
                f"!has(self.copyClusterLabels) || !self.copyClusterLabels.exists(key, {_RESERVED})",
                f"in secret.copyClusterLabels, {_NOT_RESERVED}",
            ),
            *map(_is_unchanged, ("format", "__namespace__", "name", "key")),
        )
    )
    format: Literal["ArgoCD", "Kubeconfig"]
    """ArgoCD writes one of Argo CD's cluster Secrets. Kubeconfig writes a plain kubeconfig."""
    namespace: Namespace | None = None
    """Where the Secrets go. Default: the namespace of each Cluster, or of each selected Secret."""
    name: Annotated[str, Field(max_length=128, pattern=f"^([-a-z0-9.]|{_PLACEHOLDER})+$")] | None = None
    """Each Secret's name, in which {namespace}, {cluster} and {grant} are filled in. Default:
    {namespace}-{cluster} for ArgoCD, and {cluster}-{grant} for Kubeconfig."""
    key: Annotated[str, Field(max_length=128, pattern=f"^([-A-Za-z0-9_.]|{_PLACEHOLDER})+$")] | None = None
    """The key that holds the kubeconfig, filled in like the name. Default: value. Istio needs {cluster}."""
    token_file_keys: bool | None = None
    """Also write the keys `relative` and `token-file`, for a pod that mounts the Secret."""
    labels: Annotated[dict[str, LabelValue], Field(max_length=32)] | None = None
    """Labels to put on each Secret."""
    copy_cluster_labels: Annotated[list[LabelKey], Field(max_length=32)] | None = None
    """The keys of the labels to copy from the Cluster or the selected Secret, as for ApplicationSet's
    cluster generator."""
    deletion_policy: Literal["Keep", "Delete"] | None = None
    """What becomes of a Secret once its token is revoked, or its Cluster is gone. Default: Keep. Beware of
    Delete: when a cluster's Secret goes, an ApplicationSet deletes its Applications."""


class GrantSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=_rules(
            ("has(self.clusters) != has(self.secrets)", "give either clusters or secrets")
        )
    )
    clusters: Clusters | None = None
    """Which Cluster API Clusters get a Secret."""
    secrets: Secrets | None = None
    """In place of clusters: the Secrets to start from. Each holds an administrator's credential for one
    cluster, and credhealer never writes it. Its {cluster} is its annotation credhealer.io/cluster-name, or
    else its Cluster API label, or else its name without -kubeconfig."""
    access: Access
    """What the token may do in each workload cluster."""
    secret: SecretTemplate
    """The Secret to write for each Cluster."""
    token_life: str | None = Field(
        None,
        max_length=16,
        pattern=r"^(([0-9]{1,7}[hms]){1,3}|[0-9]{1,3}d)$",
        json_schema_extra=_rules(
            (
                "self.endsWith('d') ? int(self.replace('d', '')) >= 1 && int(self.replace('d', '')) <= 365 : "
                "duration(self) >= duration('10m') && duration(self) <= duration('8760h')",
                "tokenLife must be between 10m and 8760h",
            )
        ),
    )
    """How long each token should last, such as 12h or 90d. Default: 24h. It is renewed at half of the life
    that the workload cluster grants."""
    token_type: Literal["TimeBound", "SecretBased"] | None = None
    """Default: TimeBound, which expires by itself, and whose life the workload cluster may cap. A SecretBased
    token has no cap, and works until credhealer deletes it."""


class UnreadyCluster(Model):
    namespace: str
    """The namespace of the Cluster, or of the selected Secret."""
    name: str
    """Its name."""
    reason: str
    """The cause, in one word that programs can rely on."""
    message: str
    """The cause and the remedy, for people."""


class GrantStatus(Model):
    observed_generation: int
    """The generation of the spec that this status describes."""
    matched_clusters: int
    """How many Clusters or Secrets match."""
    ready_clusters: int
    """How many of those have a current Secret and the rights that the spec asks for."""
    failures: list[UnreadyCluster] | None = None
    """The Clusters for which something has failed. At most 20."""
    failures_omitted: int | None = None
    """How many more there are. Each Cluster's CredentialHealth has its own condition Granted."""
    waiting: list[UnreadyCluster] | None = None
    """The matching Clusters that are not ready although nothing has failed, such as those that are still
    being provisioned. At most 20."""
    waiting_omitted: int | None = None
    """How many more there are."""
    conditions: list[Condition] = Field(
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    )
    """Ready is True when every matching Cluster is ready."""


class CredentialGrant(Model):
    """Gives a tool its own Secret, and its own ServiceAccount, for each matching Cluster or Secret. Whoever
    can create one can get any right in those clusters."""

    model_config = ConfigDict(
        json_schema_extra=_rules(
            ("size(self.metadata.name) <= 63", "the name may have at most 63 characters")
        )
    )
    spec: GrantSpec
    """What to grant."""
    status: GrantStatus | None = None
    """How far credhealer has come."""
