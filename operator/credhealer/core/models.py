"""The CredentialHealth resource. Its CRD, and the text of `kubectl explain`, are generated from these."""

from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from credhealer.core import names
from credhealer.core.facts import AuthType, ChangeType, LinkPhase, Severity, Subject, TokenType
from credhealer.core.revocation import Kind, RevokeRequest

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
    """Ready: the kubeconfig has no Error. Fresh: the controller that writes it renews it on time. Reloadable:
    clients can take a new token without reconnecting. InUse: every reader is seen to do so. Connected (only
    for a Cluster): Cluster API reports that it is connected. Reachable (only with probing): the server
    accepts the credential. Mirrored (only if a mirror is wanted): the mirror, a copy of the Secret without
    the token file, is current. Issued (only with issuing): the Secret holds a long-lived token in place of
    the provider's. Granted (only if a CredentialGrant covers the Cluster): the grant's Secret is current.
    Renewed (only with the label credhealer.io/renew): credhealer renews the credential. Retired (present only
    while it is False): each Secret-based token that was replaced has been deleted on time."""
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
    """What changed. Clients must reconnect after any change except TokenOnly. If a Secret with a token is
    deleted and created again, that counts as Identity."""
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


class ReportedLinkFailure(Model):
    phase: LinkPhase
    """Suspected: credhealer has removed the link, and waits for Cluster API to connect. Retrying: it has
    connected, and the link is back. Refused: it failed again, so the link stays out. Unread: it started while
    the link was there and read no token file, so the link stays out."""
    image: str | None = None
    """The image of Cluster API's core controller at the time. When that changes, the link is tried again."""
    retry_end_time: Time | None = None
    """If Cluster API has not failed again by then, the link was not the cause."""


class ReportedReader(Model):
    kind: str
    """Deployment or StatefulSet for a consumer, which is a controller that gets credhealer's agent sidecar.
    Controller for a program that finds the Secret by its label or name. Otherwise, the kind of the object
    that refers to the Secret or its mirror."""
    namespace: str | None = None
    """The object's namespace. Absent if it is cluster-scoped."""
    name: str
    """The object's name."""
    via: str
    """How it gets the token. Link: from the token file that the kubeconfig points at. Mirror: from
    credhealer's copy of the Secret. Secret: from the kubeconfig as it is."""
    state: str
    """For a consumer, this is a reason of the InUse condition, NotReading or NotRunning. It is NoAgent for a
    Cluster API provider that is not configured as a consumer. For any other object it comes from that
    object's status: Ready, Failing (because of the kubeconfig), NotReady, Suspended or Unknown."""
    rotation: str | None = None
    """What it does when the token is replaced: Rereads, Reconnects, KeepsFirstToken or MayKeepFirstToken.
    Absent for a consumer, whose state says so."""
    advice: str | None = None
    """What to do about a reader that does not simply reread a short-lived token."""
    failure: str | None = None
    """Why it is Failing, and what to do, as far as its own status shows."""


class ReportedCredential(Model):
    key: str
    """The Secret's key that holds it."""
    context: str | None = None
    """The kubeconfig context. Only `credhealer check --all-contexts` sets it."""
    auth_type: AuthType | None = None
    """The kind of credential. Absent if it cannot be read."""
    server: str | None = None
    """The API server that it is for."""
    expiration_time: Time | None = None
    """When it expires. Absent where it does not say."""
    ca_expiration_time: Time | None = None
    """When its certificate authority expires."""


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
    """credhealer's ServiceAccount in the workload cluster."""
    fingerprint: str | None = None
    """A digest of the issued token, while it is known to work. It is keyed with the Secret's UID."""
    expiration_time: Time | None = None
    """When the issued token expires."""
    renewal_time: Time | None = None
    """When credhealer will replace it."""
    provider_issue_time: Time | None = None
    """When the provider's latest token was issued. The Fresh condition is about that token."""
    provider_expiration_time: Time | None = None
    """When the provider's latest token expires."""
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
    """Its ServiceAccount in the workload cluster, if that may exist."""
    version: str | None = None
    """A digest of the version of the grant whose rights that ServiceAccount has."""
    reason: str
    """Granted, or the reason why the grant is not in effect."""


class AccountState(StrEnum):
    ACTIVE = "Active"
    ISSUING = "Issuing"
    AWAITING_PROVIDER = "AwaitingProvider"
    ISSUE_FAILED = "IssueFailed"
    REVOKING = "Revoking"
    WITHDRAWING = "Withdrawing"
    NOT_REMOVED = "NotRemoved"
    HELD_ELSEWHERE = "HeldElsewhere"
    NOT_RENEWED = "NotRenewed"  # only in `credhealer access`, for a Secret that is no longer self-renewed


class ReportedAccount(Model):
    namespace: str
    """The ServiceAccount's namespace in the workload cluster."""
    name: str
    """The ServiceAccount's name."""
    uid: str | None = None
    """Its UID, by which credhealer recognises its cluster at a new address. Absent until it has been made."""
    grant: str | None = None
    """The CredentialGrant that it is for. Absent if it is for an issued token."""
    grant_uid: str | None = None
    """That grant's UID."""
    version: str | None = None
    """A digest of the version of the grant to whose rights it is limited."""
    server: str
    """The API server of the cluster that it is in. After the Secret has been pointed at another cluster, this
    differs from the Secret's."""
    endpoint: str
    """A digest of that server's address."""
    holder: str
    """The management cluster that uses it, as the ServiceAccount's annotation credhealer.io/holder has it."""
    role: str | None = None
    """The ClusterRole that it was last bound to. For a grant with rules, that has the ServiceAccount's own
    name. Absent if it is not known."""
    role_namespaces: list[str] | None = None
    """The namespaces in which it has that role. Absent if it has it in the whole cluster."""
    secret: str | None = None
    """The Secret that holds its token, as namespace/name."""
    expiration_time: Time | None = None
    """When the last of the tokens that credhealer got for it expires, or is due for deletion."""
    token_type: TokenType | None = None
    """SecretBased if it has had tokens of that type, which end only when credhealer deletes them."""
    cluster_name: str | None = None
    """What grants call its cluster. Present only if the Secret that they start from is not a Cluster's."""
    state: str | None = None
    """Active: its Secret has a working token. Issuing, AwaitingProvider or IssueFailed: its Secret has none
    yet. Revoking: it is about to be replaced, on request. Withdrawing: it is about to be deleted. NotRemoved:
    deleting it has failed. HeldElsewhere: another management cluster made it for this Secret, and may be
    using it."""
    revocations: list[str] | None = None
    """Digests of the requests to revoke that came before it was made, and so do not apply to it."""


class WorkloadObject(Model):
    namespace: str
    """Its namespace in the workload cluster."""
    name: str
    """Its name."""
    server: str
    """The API server of the cluster that it is in."""
    endpoint: str
    """A digest of that server's address."""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class OriginalToken(Model):
    secret: str
    """The Secret in the workload cluster that holds it, as namespace/name."""
    last_used: str | None = None
    """The day of its last use, in UTC. credhealer itself used it on the day that it replaced it."""


class ReportedRenewal(Model):
    key: str
    """The Secret's key that holds the credential."""
    reason: str
    """Renewed, or the reason why it is not."""
    server: str | None = None
    """The API server that it is for."""
    service_account: str | None = None
    """The ServiceAccount whose token it is, as namespace/name."""
    token_type: TokenType | None = None
    """The type of that token."""
    token_secret: WorkloadObject | None = None
    """The Secret in the workload cluster that holds it, if credhealer made that."""
    fingerprint: str | None = None
    """A digest of the credential, if credhealer wrote it. It is keyed with the Secret's UID."""
    renewal_time: Time | None = None
    """When credhealer will replace it."""
    expiration_time: Time | None = None
    """When it expires. For a Secret-based token, when credhealer means to delete it, once it is replaced."""
    accounts: list[WorkloadObject] | None = None
    """The ServiceAccounts that credhealer may have made in exchange for a certificate. Each is listed before
    it is created, and until it is seen to be gone."""
    other_accounts: list[WorkloadObject] | None = None
    """Those that were made for a Secret of this name by another management cluster, or by this one before a
    restore. They may be in use, so credhealer deletes one only after its tokens have expired."""
    certificate_expiration_time: Time | None = None
    """When the certificate that was exchanged for a token expires. Nothing can revoke it before then."""
    original_tokens: list[OriginalToken] | None = None
    """The Secret-based tokens that were in the Secret before credhealer's. Only `credhealer revoke` deletes
    them."""
    replaced_tokens: list[WorkloadObject] | None = None
    """The Secrets in the workload cluster that may hold other tokens which credhealer made for it."""


class Overwrites(Model):
    count: int
    """How often. At 2, credhealer stops renewing until the label is removed and set again."""
    writer: str
    """The field manager that did it last, and the Secret's owner if it has one."""
    last_time: Time
    """When."""


class TokenInUse(Model):
    token: str
    """The Secret in the workload cluster that holds the replaced token, as namespace/name."""
    secret: str
    """The Secret from which readers got it, as namespace/name."""
    readers: str
    """The readers of that Secret, as far as credhealer knows them."""


class ReportedRevocation(Model):
    kind: Kind
    """What has the annotation credhealer.io/revoke-requested-at."""
    grant: str | None = None
    """The name of the CredentialGrant, if that has it."""
    requested_at: str
    """The annotation's value."""
    completion_time: Time | None = None
    """When the old tokens were found to be refused. Absent until then."""
    failure: str | None = None
    """Why it is not done yet. The operator keeps trying."""

    @property
    def request(self) -> RevokeRequest:
        return RevokeRequest(self.kind, self.requested_at, self.grant or "")


class GrantedBy(Model):
    grant: str
    """The CredentialGrant."""
    cluster_namespace: str
    """The namespace of the Cluster that the Secret is for."""
    cluster_name: str
    """That Cluster's name, or what the grant calls the cluster of a Secret that it has selected."""
    secret_name: str | None = None
    """The name of that Secret, which is in clusterNamespace. Absent if the grant selects Clusters."""


class Digests(Model):
    secret: str
    """A digest of the Secret's UID."""
    endpoint: str
    """A digest of the server's address."""
    certificate_authority: str
    """A digest of what the server is verified against."""
    client_certificate: str
    """A digest of the client certificate, without its key."""
    identity: str
    """A digest of the user, without its token. It is keyed with the Secret's UID."""
    token: str
    """A digest of the token. It is keyed with the Secret's UID."""


class Spec(Model):
    secret_name: str
    """The Secret that holds the kubeconfig, in the same namespace."""
    cluster_name: str | None = None
    """The Cluster API Cluster whose kubeconfig it is, if any."""


class Status(Model):
    source: str | None = None
    """The tool whose Secret format this is, such as ClusterAPI, ArgoCD or Istio. Otherwise, the tool whose
    object refers to the Secret."""
    credentials: list[ReportedCredential] | None = None
    """Each credential, where the Secret holds several. The other fields describe the one that expires first.
    Of more than 100, the 100 that expire first are listed."""
    credentials_omitted: int | None = None
    """How many more there are. They are checked like the others."""
    registered_as: str | None = None
    """What Argo CD or Istio calls the cluster."""
    granted_by: GrantedBy | None = None
    """The grant that wrote the Secret, and its Cluster, as the Secret's own label and annotation say."""
    auth_type: AuthType | None = None
    """The kind of credential that the current context's user has."""
    server: str | None = None
    """The API server that the current context names."""
    expiration_time: Time | None = None
    """When the credential expires. Absent where it does not say."""
    ca_expiration_time: Time | None = None
    """When the certificate authority that verifies the server expires."""
    last_change: Change | None = None
    """The last change to the kubeconfig. Reformatting it, or adding credhealer's tokenFile, does not
    count."""
    last_rotation_time: Time | None = None
    """When the token alone last changed."""
    token_rotations: int = 0
    """How many times the token alone has been seen to change."""
    expiries_survived: int | None = None
    """The number of reconnects avoided: how often the provider's token expired while an issued token healed
    the cluster, or a consumer kept reading the token file. It counts once, however many readers there are."""
    reconnect_due_time: Time | None = None
    """When a consumer that connected before the token file was added must have reconnected. Present only
    while the token file is not being read."""
    readers: list[ReportedReader] | None = None
    """The controllers that have credhealer's agent sidecar, and then the objects that refer to the Secret or
    its mirror. At most 20 are listed."""
    readers_omitted: int | None = None
    """How many more there are. Those that are Failing are the last to be left out."""
    copies: list[ReportedCopy] | None = None
    """The copies of this Secret that prevent it from getting a token file. At most 20 are listed."""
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
    accounts: list[ReportedAccount] | None = None
    """Every ServiceAccount that credhealer may have in the workload cluster. Each is listed before it is
    created, and until it is seen to be gone."""
    renewals: list[ReportedRenewal] | None = None
    """With self-renewal, how each of the Secret's credentials stands."""
    overwrites: Overwrites | None = None
    """Present after something else has replaced a credential that self-renewal wrote."""
    tokens_in_use: list[TokenInUse] | None = None
    """The replaced Secret-based tokens that are due for deletion, but are kept because they are in use."""
    revocations: list[ReportedRevocation] | None = None
    """The requests to revoke tokens: those that are in effect, and the last few before them."""
    link_is_intermittent: bool | None = None
    """The Secret is rewritten so often that it has credhealer's tokenFile (the link) only part of the
    time."""
    link_failure: ReportedLinkFailure | None = None
    """Present after Cluster API has failed to connect while the Secret had credhealer's tokenFile (the link),
    until the link is known not to be the cause."""
    opted_out_by_cluster: bool | None = None
    """An annotation on its Cluster forbids a token file. That still holds if the Cluster is deleted before
    the Secret."""
    findings: list[ReportedFinding] = Field(default_factory=list)
    """Everything that is wrong, Errors first."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """Ready, Fresh and Reloadable, and where they apply InUse, Connected, Reachable, Mirrored, Issued,
    Granted, Renewed, Retired and Revoked."""
    fingerprints: Digests | None = None
    """One-way digests of the last readable kubeconfig, which let the operator tell what changed while it was
    not running. They reveal neither a credential nor the name of a token file."""

    def condition(self, type_: str) -> Condition | None:
        for condition in self.conditions:
            if condition.type == type_:
                return condition
        return None


class CredentialHealth(Model):
    """The health of the kubeconfig Secret of the same name. credhealer writes it, and undoes any edit."""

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
