"""The CredentialHealth resource. Its CRD, and the text of `kubectl explain`, are generated from these."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from credhealer.core import names
from credhealer.core.facts import AuthType, ChangeType, Severity, Subject

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Truth = Literal["True", "False", "Unknown"]

TRUTHS: dict[bool | None, Truth] = {True: "True", False: "False", None: "Unknown"}


class Verdict(NamedTuple):
    """A condition, less its type and time. A `status` of None is Unknown."""

    status: bool | None
    reason: str  # a Reason, but one that is read from a status may be a later release's
    message: str


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        defer_build=True,
        cache_strings=False,  # or thousands of old times and fingerprints stay in memory
    )

    def manifest(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Condition(Model):
    type: str
    """Ready: no finding is an Error. Fresh: its producer renews it on time. Reloadable: a rotation needs
    no reconnect. InUse: every reader is seen to take new tokens without reconnecting. Connected, for a
    Cluster: Cluster API says that it is connected. Reachable, when probing: the server accepts it.
    Mirrored, when a mirror is wanted: the mirror is current. Issued, when issuing is on: the Secret holds
    a long-lived token in place of the provider's. Granted, when a CredentialGrant covers the Cluster: its
    Secret is current."""
    status: Truth
    """True, False, or Unknown."""
    reason: str
    """The cause, in one word that programs can rely on."""
    message: str
    """The cause and the remedy, for people."""
    last_transition_time: Time
    """When the status last changed."""

    @property
    def verdict(self) -> Verdict:
        status = None if self.status == "Unknown" else self.status == "True"
        return Verdict(status, self.reason, self.message)


class ReportedFinding(Model):
    reason: str
    """The kind of fault, in one word that programs can rely on."""
    severity: Severity
    """An Error makes Ready False. A Warning does not."""
    message: str
    """What is wrong, and what to do."""


class Change(Model):
    type: ChangeType
    """What changed. After any but TokenOnly, consumers must reconnect. A token's Secret that is
    recreated counts as Identity."""
    time: Time
    """When the Secret was written."""


class RenewalRequests(Model):
    count: int
    """How often the Secret's owner has been asked for a new token, since the token was last on time and
    working."""
    last_time: Time
    """When it was last asked."""
    failure: str | None = None
    """Why the last request could not be made."""


class ReportedTrial(Model):
    start_time: Time
    """When the link was first seen."""
    failure: str | None = None
    """Why it has ended. The link then stays out."""
    rotations_survived: int | None = None
    """How many rotations Cluster API's connection was seen to survive. The trial succeeds at 2."""


class ReportedReader(Model):
    kind: str
    """Deployment or StatefulSet for a consumer, Controller for a program that finds the Secret by its label
    or name, or the kind of an object that names the Secret or its mirror."""
    namespace: str | None = None
    """Absent for an object that has none."""
    name: str
    """The object's name."""
    via: str
    """Link, Mirror, or Secret for one that reads the kubeconfig as it is."""
    state: str
    """Of a consumer: a reason of InUse, NotReading or NotRunning; NoAgent for a provider that is not named
    as one. Of another object, by its own status: Ready, Failing if it blames the kubeconfig, NotReady,
    Suspended or Unknown."""
    rotation: str | None = None
    """What it does when the token is replaced: Rereads, Reconnects, KeepsFirstToken or MayKeepFirstToken.
    Absent for a consumer, whose state says so."""
    advice: str | None = None
    """What to do about a reader that does not simply reread a short-lived token."""


class ReportedCredential(Model):
    key: str
    """The Secret's key that holds it."""
    context: str | None = None
    """Only from `credhealer check --all-contexts`."""
    auth_type: AuthType | None = None
    """The kind of credential. Absent if it cannot be read."""
    server: str | None = None
    """The API server that it is for."""
    expiration_time: Time | None = None
    """When it ends. Absent where it does not say."""
    ca_expiration_time: Time | None = None
    """When its certificate authority ends."""


class ReportedCopy(Model):
    namespace: str
    """The copy's namespace."""
    name: str
    """The copy's name."""
    fingerprint: str
    """A digest of the copy's UID, which tells it from a later Secret of the same name."""
    rejected_by: str | None = None
    """The tool that reads the copy and rejects any tokenFile, such as Flux."""
    redirected: bool | None = None
    """The copy names this Secret's token file, but another server, proxy or certificate authority."""


class IssuedToken(Model):
    service_account: str
    """credhealer's ServiceAccount in the workload cluster's kube-system namespace."""
    fingerprint: str | None = None
    """A digest of the issued token, while it is known to work. It is keyed with the Secret's UID."""
    expiration_time: Time | None = None
    """When the issued token ends."""
    renewal_time: Time | None = None
    """When it is to be replaced."""
    provider_issue_time: Time | None = None
    """When the provider's latest token was issued. Fresh judges that token."""
    provider_expiration_time: Time | None = None
    """When the provider's latest token ends."""
    needs_provider_token: bool | None = None
    """credhealer is waiting for the provider's token, so the webhook lets that through."""
    withdrawal_time: Time | None = None
    """When the provider's token was back in the Secret for good. The ServiceAccount is deleted soon after."""


class ReportedGrant(Model):
    name: str
    """The CredentialGrant."""
    uid: str | None = None
    """Its UID. A grant that is made again under the same name gets new tokens."""
    secret: str | None = None
    """Its Secret for this Cluster, as namespace/name."""
    service_account: str | None = None
    """Its ServiceAccount in the workload cluster's kube-system namespace, if that may exist."""
    version: str | None = None
    """A digest of the version of the grant whose rights that ServiceAccount has."""
    reason: str
    """Granted, or why not."""


class Digests(Model):
    secret: str
    """Of the Secret's UID."""
    endpoint: str
    """Of the server's address."""
    certificate_authority: str
    """Of what the server is verified against."""
    client_certificate: str
    """Of the client certificate, without its key."""
    identity: str
    """Of the user, less its token. It is keyed with the Secret's UID."""
    token: str
    """Of the token. It is keyed with the Secret's UID."""


class Spec(Model):
    secret_name: str
    """The Secret that holds the kubeconfig, in the same namespace."""
    cluster_name: str | None = None
    """The Cluster API Cluster whose kubeconfig it is, if any."""


class Status(Model):
    source: str | None = None
    """Whose layout the Secret has, such as ClusterAPI, ArgoCD or Istio; or else whose object names it."""
    credentials: list[ReportedCredential] | None = None
    """Each credential, where the Secret holds several. The other fields describe the one that expires first.
    Of more than 100, the 100 that expire first are listed."""
    credentials_omitted: int | None = None
    """How many more there are. They are checked like the others."""
    registered_as: str | None = None
    """What Argo CD or Istio calls the cluster."""
    auth_type: AuthType | None = None
    """The kind of credential that the current context's user has."""
    server: str | None = None
    """The API server that the current context names."""
    expiration_time: Time | None = None
    """When the credential ends. Absent where it does not say."""
    ca_expiration_time: Time | None = None
    """When the certificate authority ends, against which the server is verified."""
    last_change: Change | None = None
    """The last change in the kubeconfig's meaning. Reformatting and linking are no change."""
    last_rotation_time: Time | None = None
    """When the token alone last changed."""
    token_rotations: int = 0
    """How many times the token alone has been seen to change."""
    expiries_survived: int | None = None
    """Reconnects avoided: how often the token that a consumer would still have held ran out while it was
    seen to go on reading. Several consumers count once."""
    reconnect_due_time: Time | None = None
    """While the token file is not being read: when any connection from before the link must have ended."""
    readers: list[ReportedReader] | None = None
    """The wired consumers, and then the objects that name the Secret or its mirror. At most 20."""
    readers_omitted: int | None = None
    """How many more there are. Those that are Failing are the last to be left out."""
    copies: list[ReportedCopy] | None = None
    """The copies of this Secret that keep it from being linked. At most 20."""
    rotation_intervals: list[int] | None = None
    """The seconds between the latest rotations, oldest first, from which Fresh learns what is on time."""
    rotates: bool | None = None
    """The token has been seen to rotate, here or before the Secret was moved, so it is short-lived."""
    renewal_requests: RenewalRequests | None = None
    """Present while the token is late or refused, and credhealer has asked for a new one."""
    issued_token: IssuedToken | None = None
    """Present while credhealer may have a ServiceAccount in the workload cluster for an issued token."""
    grants: list[ReportedGrant] | None = None
    """The CredentialGrants that cover this Cluster, and those that have yet to be revoked."""
    link_is_intermittent: bool | None = None
    """Its producer writes so often that the Secret has its link only now and then."""
    trial: ReportedTrial | None = None
    """Present from the first link under `credhealer.io/link: trial`, until that annotation goes."""
    opted_out_by_cluster: bool | None = None
    """Its Cluster forbids a link. That still holds if the Cluster is deleted before the Secret."""
    findings: list[ReportedFinding] = Field(default_factory=list)
    """Everything that is wrong, Errors first."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """Ready, Fresh and Reloadable, and where they apply InUse, Connected, Reachable, Mirrored, Issued and
    Granted."""
    fingerprints: Digests | None = None
    """One-way digests of the last kubeconfig that could be read, by which a change is classified after a
    restart. Neither a credential nor the name of a token file can be had from them."""

    def condition(self, type_: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == type_:
                return condition
        return None


class CredentialHealth(Model):
    """The state of one kubeconfig Secret, whose name it has. credhealer writes it, and undoes any edit."""

    spec: Spec
    """The credential that is described."""
    status: Status | None = None
    """What credhealer found."""


def spec_of(subject: Subject) -> dict[str, str]:
    cluster = subject.cluster_name
    return {"secretName": subject.name, **({"clusterName": cluster} if cluster else {})}


def credential_health(subject: Subject, status: Status) -> dict[str, Any]:
    metadata: dict[str, Any] = {"name": subject.name}
    metadata |= {"namespace": subject.namespace} if subject.namespace else {}
    metadata |= {"annotations": {names.CONTEXT_ANNOTATION: subject.context}} if subject.context else {}
    return {
        "apiVersion": names.API_VERSION,
        "kind": names.KIND,
        "metadata": metadata,
        "spec": spec_of(subject),
        "status": status.manifest(),
    }
