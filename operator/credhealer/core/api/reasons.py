"""Every reason that a finding or a condition can have. Programs rely on them, so none is ever renamed."""

from enum import StrEnum


class Reason(StrEnum):
    """`make reference` makes a page of the comments and docstrings here."""

    # Findings.
    SECRET_MISSING = "SecretMissing"
    """A running Cluster has no kubeconfig Secret, or an object such as a Flux Kustomization refers to a
    Secret that does not exist. Read the log of the controller that should write it, or restore it."""
    MISSING_CLUSTER_LABEL = "MissingClusterLabel"
    """Cluster API cannot see the Secret. The message has the `kubectl label` command."""
    LABEL_MISSING = "LabelMissing"
    """The Secret has the keys of an Argo CD cluster, but not the label by which Argo CD finds it. The message
    has the `kubectl label` command."""
    KEY_MISSING = "KeyMissing"
    """The Secret does not have the data key in which its reader expects the kubeconfig."""
    MALFORMED = "Malformed"
    """client-go cannot load the kubeconfig. The message names the cause and the line."""
    TOO_LARGE = "TooLarge"
    """The Secret, its token or its namespace is over [a limit](../limits.md#size-limits). The message says
    which. It is an Error if the Secret was not read. It is also a reason of `Reloadable`, where the Secret,
    its token or its namespace is too large for a link."""
    ENCRYPTED = "Encrypted"
    """The Secret was applied without being decrypted. With Flux, set `spec.decryption`."""
    DOUBLE_ENCODED = "DoubleEncoded"
    """The kubeconfig was base64-encoded twice. Put the plain text under `stringData`."""
    CONTEXT_MISSING = "ContextMissing"
    """`current-context` is unset, or leads to no cluster or user."""
    NO_CREDENTIALS = "NoCredentials"
    """The user has no credential, so requests would be anonymous. Check its field names, which are
    case-sensitive."""
    TOKEN_MALFORMED = "TokenMalformed"
    """No server would accept the token. It contains white space or the word `Bearer`, is something that a
    script wrote by mistake (such as `null`, `***` or a placeholder), or is a damaged EKS token or JWT."""
    TOKEN_EXPIRED = "TokenExpired"
    """The token has expired. An EKS token expires 15 minutes after its `X-Amz-Date`. Check the controller
    that owns the Secret."""
    TOKEN_NOT_YET_VALID = "TokenNotYetValid"
    """The token is dated over 5 minutes ahead. That is an Error for a JWT's `nbf`, which servers enforce,
    and otherwise a Warning. Check the clocks."""
    LOGIN_TOKEN = "LoginToken"
    """Warning. The token comes from a person's login or from a CI job, and ends at a time that it does not
    state. credhealer recognises those of OpenShift, Rancher and GitLab, and those of Google and DigitalOcean
    where no controller replaces them. Store a ServiceAccount's token instead."""
    BOUND_TOKEN = "BoundToken"
    """Warning. The token is bound to a pod or a node, and ends when that is deleted, whatever expiry it
    states. Store a token from `kubectl create token` instead."""
    BASIC_AUTH = "BasicAuth"
    """Warning. The user has only a password, which API servers have not accepted since Kubernetes 1.19."""
    CERTIFICATE_UNUSABLE = "CertificateUnusable"
    """Kubernetes refuses the certificate. It lacks `clientAuth` or a common name, is signed with SHA-1, has
    an RSA key of under 1,024 bits, or has a negative serial number. Have a new one issued."""
    CERTIFICATE_EXPIRED = "CertificateExpired"
    """The client certificate has expired, so have it renewed. The kubeadm provider renews only a Secret that
    it owns."""
    CERTIFICATE_NOT_YET_VALID = "CertificateNotYetValid"
    """The certificate's validity starts in the future. Check the clocks."""
    CA_EXPIRED = "CAExpired"
    """Every certificate of the CA has expired."""
    CA_EXPIRES_SOON = "CAExpiresSoon"
    """Warning. The CA has under 10% of its life, and under 180 days, left."""
    CA_MISSING = "CAMissing"
    """Warning. The kubeconfig has no CA, and the system's root certificates are unlikely to verify this
    server."""
    CA_MISMATCH = "CAMismatch"
    """Warning. Its CA is not the one in `<cluster>-ca`."""
    EXPIRES_SOON = "ExpiresSoon"
    """Warning. The credential expires within the time given to `check --expires-within`."""
    KEY_MISMATCH = "KeyMismatch"
    """The private key is absent, or is not the certificate's."""
    EXEC_PLUGIN = "ExecPlugin"
    """The kubeconfig runs an exec plugin, which Cluster API rejects and Flux ignores. Store a token or a
    certificate instead. For Argo CD it is a Warning, and only if the stock image lacks the plugin."""
    AUTH_PROVIDER = "AuthProvider"
    """The kubeconfig uses a legacy auth-provider plugin. Store a token or a certificate instead."""
    INTERACTIVE_LOGIN = "InteractiveLogin"
    """Signing in needs a browser or a prompt, which a controller does not have. Use a machine identity."""
    FILE_REFERENCE = "FileReference"
    """The kubeconfig refers to a file that its reader does not have or refuses to open. Embed the file with
    `kubectl config view --raw --minify --flatten`."""
    COPIED_LINK = "CopiedLink"
    """The Secret was copied from a linked Secret, together with its `tokenFile`. That is a Warning. It is an
    Error if the copy names another server, because a consumer would send the source's token there."""
    DUPLICATE_SERVER = "DuplicateServer"
    """Warning. Two of Argo CD's Secrets name one server, and Argo CD uses only one of them."""
    GRANT_ENDED = "GrantEnded"
    """A CredentialGrant created the Secret, but no longer renews it. Restore the grant, or delete the
    Secret. The message says if its token has yet to be revoked."""
    LOOPBACK_SERVER = "LoopbackServer"
    """The server is a loopback address, which inside a pod means that pod itself. For kind, use `kind get
    kubeconfig --internal`."""
    INSECURE_TRANSPORT = "InsecureTransport"
    """It is a Warning if the server's certificate is not verified, and an Error if the kubeconfig uses plain
    HTTP for a server that speaks TLS."""
    ENDPOINT_MISMATCH = "EndpointMismatch"
    """Warning. The server is not the Cluster's `controlPlaneEndpoint`, which is normal behind a proxy."""
    READER_FAILING = "ReaderFailing"
    """An object that reads the Secret, such as a Flux Kustomization, blames the credential in its own status.
    The message has the cause. `credhealer check` lists it as an Error, unless another Error explains the
    failure. The operator puts it into the report's `readers`, from which `credhealer status` shows it."""

    # Ready.
    VALID = "Valid"
    """True. No finding is an Error."""
    PROVISIONING = "Provisioning"
    """Unknown. The Cluster is too new to have a Secret."""
    PAUSED = "Paused"
    """Unknown. The Cluster is paused and has no Secret. It is also the reason of `Connected=Unknown` for a
    paused Cluster, and of `Fresh=False` when the Cluster or its control plane is paused and renewal is
    late."""
    HIBERNATED = "Hibernated"
    """Unknown. The Gardener shoot is hibernated, so nothing uses or renews its token. `Fresh` has this reason
    too."""
    CERTIFICATE_NOT_READ = "CertificateNotRead"
    """Unknown. A plain kubeconfig names its client certificate by path, and `check` opens no such path."""
    DELETING = "Deleting"
    """Unknown. The Cluster is being deleted. `Fresh` has this reason too."""

    # Shared by several conditions.
    NOT_READY = "NotReady"
    """The kubeconfig has an error, so fix what `Ready` reports first. Until then, credhealer removes its
    link."""
    OBSERVE_ONLY = "ObserveOnly"
    """False. In `observe` mode, and for a plain file, nothing is linked or mirrored."""
    CONTESTED = "Contested"
    """False if another controller keeps removing the link or the issued token (turn on the webhook), or keeps
    changing the mirror or a grant's Secret.
    Unknown if the producer rewrites the Secret so often that it has its link only part of the time."""
    WRITE_FAILED = "WriteFailed"
    """False. The API server refuses credhealer's write of the link, the issued token or the mirror, or the
    kubeconfig cannot be edited safely."""

    # Fresh.
    ON_TIME = "OnTime"
    """True. The credential is not yet due for renewal."""
    ROTATION_OVERDUE = "RotationOverdue"
    """False. The token was not replaced on time. Read the log of its owner's controller."""
    RENEWS_LATE = "RenewsLate"
    """False, but no alert pages for it. The producer replaces a token only around its expiry, which is too
    late for client-go. Renewal requests prevent that for both Azure providers. The token counts as overdue 7
    minutes after its expiry."""
    MAY_BE_UPDATING = "MayBeUpdating"
    """Unknown. The GKE and OKE providers write no token while the cluster is being updated. The token counts
    as overdue after 48 minutes for GKE, and 30 minutes for OKE."""
    RENEWAL_OVERDUE = "RenewalOverdue"
    """False. The certificate was not renewed on time."""
    NO_EXPIRY = "NoExpiry"
    """Unknown. The credential does not say when it expires, and credhealer has not yet learned how often it
    rotates. A token that is bound to a pod or a node has this reason too."""

    # Reloadable.
    LINKED = "Linked"
    """True. The kubeconfig points at a token file, and each consumer has an agent that keeps that file
    current. If the producer rewrites the Secret very often, it means that the consumers connected while the
    link was there."""
    NOT_NEEDED = "NotNeeded"
    """True. No link is needed, because the kubeconfig has no inline token, has one that lasts over a day and
    has not rotated, has an issued token, is self-renewed, or was written by a grant. It is also a reason of
    `Issued`, for a certificate or a token that lasts long enough."""
    OPTED_OUT = "OptedOut"
    """False. The Secret or its Cluster is annotated `credhealer.io/link: never`, or the kubeconfig has a
    `tokenFile` of its own. A Secret that is not a Cluster's also has this reason, unless it is annotated
    `credhealer.io/link: always`."""
    IMMUTABLE = "Immutable"
    """False. The Secret is immutable, so credhealer cannot edit it. Have its producer leave out
    `immutable`."""
    AWAITING_ROTATION = "AwaitingRotation"
    """False. The token does not say when it expires, so credhealer links the Secret only after it has seen
    the token rotate."""
    MANAGED_BY_APPLY = "ManagedByApply"
    """False. A link would conflict with its producer's server-side apply. Turn on the webhook."""
    STRICT_CONSUMER = "StrictConsumer"
    """False. A reader of the Secret or of a copy of it, such as Flux, rejects `tokenFile`. Turn on issued
    tokens, or point that reader at the mirror. Unknown if credhealer cannot list the readers."""
    TOKEN_FILE_WITHHELD = "TokenFileWithheld"
    """False. A copy of the Secret points at the same token file but at another server, which would receive
    the token. The agents therefore keep no file for it. Delete the copy, and then restart the consumers."""
    UNSUPPORTED_CONSUMER = "UnsupportedConsumer"
    """False. Cluster API, or the cluster's provider, is not [a version that is known to accept a
    link](../guides/token-file.md#which-versions-accept-it), or its version cannot be read. Turn on issued
    tokens."""
    DISCONNECTED = "Disconnected"
    """False. The Cluster reports that Cluster API cannot connect, so the Secret has no link until it can. See
    `Connected`."""
    LINK_REFUSED = "LinkRefused"
    """False. Cluster API seems to refuse the link, although its version should accept it. The link stays out
    until Cluster API's image changes. Turn on issued tokens. It is also an Error from `credhealer check`, for
    a Secret that has a link beside a version that is not known to accept one."""
    AGENT_STUCK = "AgentStuck"
    """False. An agent has stopped renewing its Lease, so credhealer has removed the links. Read the agent's
    log."""
    NO_AGENT = "NoAgent"
    """False. No agent serves the namespace, or a consumer has none. The message has the remedy."""

    # InUse.
    RELOADING = "Reloading"
    """True. Every running consumer rereads the token file."""
    PARTLY_RELOADING = "PartlyReloading"
    """The consumers reread the token file, but another reader of the Secret is not healed. It is False if
    that reader fails at each expiry, and Unknown if it only reconnects or its version decides."""
    AWAITING_RECONNECT = "AwaitingReconnect"
    """Unknown. A consumer that was already connected starts using the token file at its next reconnect. The
    message says when that is due."""
    NOT_RELOADING = "NotReloading"
    """False. The consumer should have reconnected by now, and still does not read the token file."""
    NOT_OBSERVED = "NotObserved"
    """Unknown. credhealer cannot see whether the token file is read. Either no consumer is running, or an
    agent is missing, is stuck, is version 0.1.0 or cannot use inotify. It is also the reason of
    `Granted=False` while the operator cannot watch grants."""

    # Connected.
    PROBE_SUCCEEDED = "ProbeSucceeded"
    """True. The Cluster's `RemoteConnectionProbe` condition is True."""
    NOT_REPORTED = "NotReported"
    """Unknown. The Cluster has no `RemoteConnectionProbe` condition, which Cluster API sets from 1.9, or the
    operator cannot list Clusters."""
    CREDENTIAL_SUSPECTED = "CredentialSuspected"
    """False. Cluster API cannot connect, and the credential has an Error or was refused in a probe."""
    OTHER_CAUSE = "OtherCause"
    """False. Cluster API cannot connect, and a probe shows that the credential is not the cause."""
    CAUSE_UNKNOWN = "CauseUnknown"
    """False. Cluster API cannot connect, and the credential looks valid. Turn on probing to learn more."""

    # Mirrored.
    CURRENT = "Current"
    """True. The mirror holds what its source does."""
    SOURCE_NOT_READY = "SourceNotReady"
    """False. The source Secret is not usable, so the mirror keeps its last good content, and a grant gets
    no new token."""
    NAME_TAKEN = "NameTaken"
    """False. Another object has the name of the mirror, of a grant's Secret, or of credhealer's
    ServiceAccount. The name of a grant's Secret may also belong to another Cluster or grant. The message says
    what to do."""
    NAME_TOO_LONG = "NameTooLong"
    """False. The source's name leaves no room for `-mirror`."""
    DELETE_FAILED = "DeleteFailed"
    """False. A mirror is no longer needed, but credhealer cannot delete it."""
    MIRROR_OUTDATED = "MirrorOutdated"
    """Only from `credhealer check`, as an Error on the mirror. It differs from a source that is usable."""
    MIRROR_ORPHANED = "MirrorOrphaned"
    """Only from `credhealer check`, as a finding on the mirror. It has no source left to follow. That is an
    Error if a reader in the cluster names it, and otherwise a Warning."""

    # Issued.
    TOKEN_ISSUED = "TokenIssued"
    """True. The Secret holds a ServiceAccount token from the workload cluster in place of the provider's."""
    ISSUING = "Issuing"
    """Unknown. credhealer is getting a token, or is checking or changing a grant's rights. It may be waiting
    for the provider's next token, or for the list of Clusters."""
    ISSUE_FAILED = "IssueFailed"
    """False. The workload cluster cannot be reached or refuses, or the provider's user is not an
    administrator there. credhealer does not replace the provider's token. For a grant, it can also mean that
    a right could not be given, as when its ClusterRole or one of its namespaces does not exist."""
    RENEWAL_FAILING = "RenewalFailing"
    """False. The token is past half of its life and could not be replaced. An issued token still works.
    A grant's token may have expired or be refused, and the message then says so."""
    CANNOT_ISSUE = "CannotIssue"
    """False. The kubeconfig is not one that credhealer issues tokens for. The message says why."""
    WITHDRAWING = "Withdrawing"
    """Unknown. Issuing no longer applies to this Cluster. credhealer waits until the provider's token is back
    in the Secret, and then deletes its own ServiceAccount. For a grant, it means that its token is being
    revoked. If either fails, the reason is `RevokeFailed`."""

    # Granted, and a CredentialGrant's Ready.
    GRANTED = "Granted"
    """True. Each grant's Secret is current, its token works, and its ServiceAccount has the permissions that
    the grant names. Otherwise the condition has one of the reasons of `Issued`, or `NameTaken`,
    `DuplicateServer`, `Contested`, `Provisioning`, `SourceNotReady`, `NotObserved`, `TooLarge` or
    `RevokeFailed`."""
    REVOKE_FAILED = "RevokeFailed"
    """False. A token or a right should be taken away, but the workload cluster cannot be reached or refuses,
    or credhealer has no login for it. The operator keeps trying. If a ServiceAccount remains, the message has
    the command that deletes it by hand."""
    NO_CLUSTERS = "NoClusters"
    """False, only of a CredentialGrant. No Cluster or Secret matches: check its namespaces, names and
    selector."""

    # Renewed.
    RENEWED = "Renewed"
    """True. credhealer has written the Secret's present credential, and will replace it on time."""
    RENEWABLE = "Renewable"
    """True. The Secret has a Cluster's own certificate, and the CA's key is at hand. credhealer signs a new
    certificate if the provider does not."""
    RENEWING = "Renewing"
    """Unknown. credhealer is getting the credential's first successor."""
    NOT_ENABLED = "NotEnabled"
    """False. The Secret is labelled `credhealer.io/renew`, but the chart's `selfRenewal.enabled` is off."""
    CANNOT_RENEW = "CannotRenew"
    """False. This kind of credential cannot get its own successor. The message says why, and what would help.
    The condition can also have the reasons `Contested` (something else keeps writing the Secret),
    `RenewalFailing`, `WriteFailed`, `Immutable` and `ObserveOnly`. After the label is removed its reason is
    `OptedOut`, and its message says when the credential ends."""
    NOT_PERMITTED = "NotPermitted"
    """False. The credential's account may not renew itself. The message has the commands that create the
    missing Role."""
    LIFE_TOO_SHORT = "LifeTooShort"
    """False. Any token that the server grants now would end before the present credential does. credhealer
    waits until a token outlasts it. The message says when that is, and what avoids the wait."""

    # Retired.
    TOKEN_IN_USE = "TokenInUse"
    """False. A Secret-based token has been replaced and is due for deletion, but something still uses it.
    Restart the reader that the message names. If deleting such a token fails, the reason is `RevokeFailed`.
    The condition is absent while neither is so."""

    # Revoked.
    REVOKED = "Revoked"
    """True. Every [request to revoke](../security.md#revoke-a-token) is done. If one cannot be done yet, the
    reason is `RevokeFailed`."""
    REVOKING = "Revoking"
    """Unknown. ServiceAccounts are being replaced, or credhealer is waiting to see their old tokens refused.
    That takes at least 11 seconds. A grant has this reason too, if the request is on the grant."""
    CANNOT_REVOKE = "CannotRevoke"
    """False. A self-renewed Secret has a credential that nothing can revoke by itself: a certificate, or a
    time-bound token of an account that is not credhealer's. The message says what to do instead."""
    INVALID_REQUEST = "InvalidRequest"
    """False. The annotation `credhealer.io/revoke-requested-at` is not a time, so it has revoked nothing. A
    grant has this reason too, if the annotation is on the grant."""

    # Reachable.
    ACCEPTED = "Accepted"
    """True. The server signs the credential in. It also gives it some rights, or does not say."""
    SERVER_CERTIFICATE_EXPIRING = "ServerCertificateExpiring"
    """True, and also a Warning among the findings. The server accepts the credential, but the server's own
    certificate has under 10% of its life, and under 30 days, left. Renew that certificate."""
    NO_RIGHTS = "NoRights"
    """The server signs the credential in, but lets it do nothing. It is False where the reader is known to
    need the rights that were asked about. Otherwise it is Unknown, and a Warning among the findings, because
    the credential may have rights in a namespace that nothing names. The message says who the user is."""
    NOT_PROBED = "NotProbed"
    """Unknown. The first probe is still to come."""
    PROBE_NOT_ALLOWED = "ProbeNotAllowed"
    """Unknown. credhealer does not probe it, because the address is a guarded one such as loopback or
    link-local (see `probing.allow`), the server is plain HTTP, or the kubeconfig needs a plugin or a file."""
    DNS_FAILURE = "DNSFailure"
    """False. The server's host name does not resolve. A private endpoint needs its private DNS zone."""
    CONNECTION_REFUSED = "ConnectionRefused"
    """False. Nothing listens there, or there is no route."""
    TIMEOUT = "Timeout"
    """False. Packets are dropped, or nothing answers behind a load balancer."""
    TLS_FAILURE = "TLSFailure"
    """False. The handshake failed, and no token was sent. The message has the cause."""
    UNAUTHORIZED = "Unauthorized"
    """False. The server refuses the credential, or takes the request for an anonymous one. The message has
    the likely cause for that kind of credential and of server."""
    UNAVAILABLE = "Unavailable"
    """False. Something answered, but it is not a working API server. Behind a service mesh, check whether the
    host name ends in a dot."""
