"""What is known of a Secret, its kubeconfig and its Cluster, with the credential itself left out.

These are kept in memory for a whole fleet, so they are small. Times are seconds since the epoch.
"""

from enum import StrEnum
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.reader import NO_TRAITS, Reader, Trait, Use
from credhealer.core.extension.source import Source
from credhealer.core.unstated_ends import UnstatedEnd


class AuthType(StrEnum):
    EKS_TOKEN = "EKSToken"
    JWT = "JWT"
    OKE_TOKEN = "OKEToken"
    OPAQUE_TOKEN = "OpaqueToken"
    CLIENT_CERTIFICATE = "ClientCertificate"
    EXEC = "Exec"
    AUTH_PROVIDER = "AuthProvider"
    BASIC = "Basic"
    NONE = "None"


class TokenType(StrEnum):
    """The two types of ServiceAccount token."""

    TIME_BOUND = "TimeBound"
    SECRET_BASED = "SecretBased"


class ChangeType(StrEnum):
    TOKEN_ONLY = "TokenOnly"
    ENDPOINT = "Endpoint"
    CERTIFICATE_AUTHORITY = "CertificateAuthority"
    CLIENT_CERTIFICATE = "ClientCertificate"
    IDENTITY = "Identity"


class Severity(StrEnum):
    ERROR = "Error"
    WARNING = "Warning"


class LinkPhase(StrEnum):
    SUSPECTED = "Suspected"
    RETRYING = "Retrying"
    REFUSED = "Refused"
    UNREAD = "Unread"


class Finding(NamedTuple):
    reason: Reason
    severity: Severity
    message: str


class Validity(NamedTuple):
    """When a credential starts and ends. Either may be unknown."""

    start: float | None = None
    end: float | None = None


class Fingerprints(NamedTuple):
    """Short one-way digests of a kubeconfig's parts, from which a change can be classified.

    `identity` and `token` are keyed with the Secret's UID, which readers of a status cannot see, so
    that a weak password cannot be guessed from them. They compare only while `secret` is the same.
    """

    secret: str
    endpoint: str
    certificate_authority: str
    client_certificate: str
    identity: str
    token: str


class CredentialFacts(NamedTuple):
    """A kubeconfig that could be read, along its current context."""

    auth_type: AuthType
    server: str  # less any user name, password, query or fragment
    validity: Validity
    ca_validity: Validity
    has_inline_token: bool
    token_file: str | None  # the user's `tokenFile`: our link or somebody else's
    has_link: bool  # on any user
    token_file_name: str | None  # what the agent calls this Secret's file; None if it keeps none
    fingerprints: Fingerprints
    is_entra_token: bool = False
    traits: Trait = NO_TRAITS
    authorities: tuple[bytes, ...] = ()  # a short digest of each certificate in its CA bundle
    spare: Validity | None = None  # of a sound token or certificate that the user has besides
    destination: bytes = b""  # a digest of the settings that decide who receives its token
    is_token_too_long: bool = False  # for an agent to keep
    not_before: float | None = None  # a JWT's `nbf`
    unstated_end: UnstatedEnd | None = None
    unused_traits: Trait = NO_TRAITS  # of the users and clusters that the current context does not name
    server_digest: bytes = b""  # of the whole URL, of which `server` may hide the path
    issued_to: str = ""  # our ServiceAccount in the workload cluster, if the token is that account's
    token_type: TokenType | None = None  # None unless it has a ServiceAccount's token
    planned: Validity | None = None  # of a Secret-based token of ours, which ends only when we delete it
    plugin: str = ""  # the name of the exec plugin that signs in, if it needs one: see `plugin_name`


class Inspection(NamedTuple):
    """All that can be said of one kubeconfig without a clock or a cluster."""

    credential: CredentialFacts | None  # None if it cannot be read; `findings` then says why
    findings: tuple[Finding, ...] = ()
    # Where a Secret holds several, each by its key. `credential` is then the one that ends first.
    parts: tuple["Part", ...] = ()


class Part(NamedTuple):
    key: str
    context: str  # empty for the current one
    inspection: Inspection


class GrantMarks(NamedTuple):
    """What a grant has noted on the Secret that it made."""

    grant: str
    source: str  # "namespace/name" of the Cluster's own kubeconfig Secret, or of the selected Secret
    digest: str  # see `Grant.content_digest`
    renewal_time: int
    keys: tuple[str, ...]  # those of its keys that are ours
    labels: tuple[tuple[str, str | None], ...]  # those that are ours, with the values that they have now
    proof: str = ""  # a digest of its name and the Cluster's UID, which another tenant cannot make up
    is_whole: bool = True  # none of those keys is missing
    is_disposable: bool = False  # by the grant's deletionPolicy
    has_ended: bool = False  # its token was revoked, or its Cluster is gone
    awaits_revocation: bool = False  # its grant no longer covers it, but its token has yet to be revoked
    cluster_name: str = ""  # empty unless the grant selects Secrets

    @property
    def cluster(self) -> tuple[str, str] | None:
        """The namespace and name of the cluster that `source` stands for."""
        namespace, _, secret = self.source.partition("/")
        name = self.cluster_name or secret.removesuffix(names.CLUSTER_SECRET_SUFFIX)
        # Whoever can write the Secret can write the marks, and these names go into metrics unescaped.
        is_sound = all(map(names.DNS_NAME.fullmatch, (namespace, secret, name)))
        return (namespace, name) if is_sound and (self.cluster_name or name != secret) else None

    def is_kept_by(self, grant: str, source: str) -> bool:
        """Returns whether that grant still keeps the Secret current for the Cluster with that kubeconfig."""
        return (self.grant, self.source) == (grant, source) and not self.has_ended


class SecretFacts(NamedTuple):
    namespace: str
    name: str
    uid: str
    resource_version: str
    selector: str | None  # of the watch that shows it; None unless it is a Cluster's or has opted in
    source: Source
    is_discovered: bool  # a source or a reader has it, and it has not opted out
    read_by: tuple[Reader, ...]  # those that find it by a marker
    cluster_label: str | None
    opted_in: bool
    link_annotation: str | None
    mirror_annotation: str | None
    immutable: bool
    key: str | None  # where the kubeconfig is; None if it is under no key that counts
    applied_by: str | None  # the server-side-apply manager that owns that key
    owner: str | None  # "Kind/name" of its controller, or else of its first owner
    owner_group: str
    written: float | None  # when anybody but us last wrote it, or else when it was created
    size: int = 0  # of all its values, in bytes, which is what the API server limits
    link_blocks_takeover: bool = False  # by `kubectl apply --server-side`, after a plain `kubectl apply`
    registered_as: str = ""  # what the tool that reads it calls the cluster
    granted: GrantMarks | None = None
    revoke_annotation: str | None = None
    renews: bool = False  # it is labelled for self-renewal
    token_type_annotation: str | None = None
    main_key: str | None = None  # of several keys with a credential, the one that stands for the Secret
    has_token_key: bool = False  # `token-file`, which its key `relative` names for pods that mount it
    reader_namespaces: tuple[str, ...] | None = None  # see `Source.reader_namespaces`


class ClusterFacts(NamedTuple):
    name: str
    endpoint: str | None  # `controlPlaneEndpoint` as "host:port", less any scheme
    provisioned: bool  # it has come far enough that its Secret should exist
    paused: bool
    deleting: bool
    link_annotation: str | None
    mirror_annotation: str | None
    control_plane: str | None  # "Kind/name"
    control_plane_group: str | None  # None if it is in another namespace
    is_connected: bool | None = None  # by its RemoteConnectionProbe; None if that is Unknown or absent
    labels: tuple[tuple[str, str], ...] = ()  # only those that the user wants on its series
    uid: str = ""
    all_labels: tuple[tuple[str, str], ...] = ()  # kept only while a selector may need them
    further_labels: int = 0  # a hash of its labels, if it has too many for `all_labels`
    is_yet_to_try: bool = False  # that condition is False only because Cluster API has just met the Cluster
    is_assumed: bool = False  # Clusters cannot be listed, so this comes from the Secret and its report
    revoke_annotation: str | None = None

    @property
    def cannot_connect(self) -> bool:
        return self.is_connected is False

    @property
    def has_failed_to_connect(self) -> bool:
        return self.cannot_connect and not self.is_yet_to_try


class Copy(NamedTuple):
    """Another Secret that has carried this Secret's link."""

    key: str  # "namespace/name"
    fingerprint: str  # of its UID, so that a later Secret of the same name is not taken for it
    rejected_by: str  # the tool that reads it and rejects a tokenFile, if any
    is_redirected: bool  # it would send this Secret's token to another server


class Subject(NamedTuple):
    """What is judged: a Secret, a missing Secret that something refers to, or a kubeconfig file."""

    namespace: str
    name: str
    secret: SecretFacts | None
    cluster: ClusterFacts | None
    inspection: Inspection | None  # None only while a Cluster's Secret is missing
    management_on_loopback: bool = False
    uses: tuple[Use, ...] = ()  # the objects that name the Secret, and then those that name its mirror
    authorities: tuple[bytes, ...] = ()  # as a credential's, of the Secret `<cluster>-ca`
    is_from_files: bool = False  # so a Secret that is absent may only have been left out
    context: str = ""  # of a plain file
    copies: tuple[Copy, ...] = ()
    redirects: str = ""  # "namespace/name" of the Secret whose token this one would send to another server
    same_server_as: str = ""  # another Secret that registers its server with the same tool
    is_suspended: bool = False  # its control plane is paused, or its Gardener shoot is hibernated

    @property
    def is_paused(self) -> bool:
        """Whether its Cluster or that Cluster's control plane is paused, so that nothing renews it."""
        return self.cluster is not None and (self.cluster.paused or self.is_suspended)

    @property
    def holds_issued_token(self) -> bool:
        """Whether it is a Cluster's Secret, with an issued token in place of the provider's."""
        return bool(self.cluster and (credential := self.credential) and credential.issued_to)

    @property
    def grant(self) -> GrantMarks | None:
        """The marks of the grant that wrote the Secret, if one did."""
        return self.secret.granted if self.secret else None

    @property
    def has_lost_its_grant(self) -> bool:
        """Whether a grant wrote the Secret and has since let go of it, so that no renewal is to come."""
        return self.grant is not None and (self.grant.has_ended or self.grant.awaits_revocation)

    @property
    def is_hibernated(self) -> bool:
        return self.is_suspended and self.cluster is None

    @property
    def cluster_name(self) -> str | None:
        """The Cluster whose kubeconfig this is, whether or not that Cluster exists."""
        if self.cluster:
            return self.cluster.name
        is_a_clusters = self.secret and self.secret.source.name == names.CLUSTER_API_SOURCE
        cluster, suffix, rest = self.name.rpartition(names.CLUSTER_SECRET_SUFFIX)
        return cluster if is_a_clusters and suffix and not rest else None

    @property
    def source_name(self) -> str | None:
        if self.secret:
            return self.secret.source.name
        return names.CLUSTER_API_SOURCE if self.cluster else self.uses[0].reader.name if self.uses else None

    @property
    def readers(self) -> tuple[Use, ...]:
        controllers = self.secret.read_by if self.secret else ()
        return (*(Use("Controller", "", reader.name, reader) for reader in controllers), *self.uses)

    @property
    def strict_readers(self) -> list[Use]:
        """The readers of the Secret itself that reject a link."""
        return [use for use in self.readers if use.reader.rejects_links and not use.is_of_mirror]

    @property
    def is_named(self) -> bool:
        return bool(self.uses) and not self.uses[0].is_of_mirror

    def parts(self) -> list[tuple[str, "Subject"]]:
        """Each of its credentials as a subject of its own, with the words that say which it is."""
        if not (self.inspection and self.inspection.parts):
            return [("", self)]
        return [
            (
                f"Key {key}{f', context {context}' if context else ''}: ",
                self._replace(
                    inspection=inspection, uses=tuple(use for use in self.uses if use.may_read(key))
                ),
            )
            for key, context, inspection in self.inspection.parts
        ]

    def main_part(self) -> "Subject":
        """Returns the subject with only the credential of its main key, if it has several and such a key."""
        parts, key = self.inspection.parts if self.inspection else (), self.secret and self.secret.main_key
        return next((self._replace(inspection=one.inspection) for one in parts if one.key == key), self)

    @property
    def producer(self) -> str | None:
        """Who should renew it, as Kind/name."""
        return (self.secret and self.secret.owner) or (self.cluster and self.cluster.control_plane) or None

    @property
    def credential(self) -> CredentialFacts | None:
        return self.inspection.credential if self.inspection else None
