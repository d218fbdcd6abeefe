"""Every reason that a finding or a condition can have. Programs rely on them, so none is ever renamed."""

from enum import StrEnum


class Reason(StrEnum):
    """`make reference` makes a page of the comments and docstrings here."""

    # Findings.
    SECRET_MISSING = "SecretMissing"
    """A running Cluster, or a reader's object, has no Secret. Read its controller's log, or restore it."""
    MISSING_CLUSTER_LABEL = "MissingClusterLabel"
    """Cluster API cannot see the Secret. The message has the `kubectl label` command."""
    KEY_MISSING = "KeyMissing"
    """The kubeconfig is under no key that its reader looks at."""
    MALFORMED = "Malformed"
    """client-go refuses it. The message names the cause and the line."""
    TOO_LARGE = "TooLarge"
    """The Secret, its token or its namespace is over [a limit](../limits.md#size-limits). The message says
    which. It is an Error if the Secret was not read. It is also a reason of `Reloadable`, where the Secret,
    its token or its namespace is too large for a link."""
    ENCRYPTED = "Encrypted"
    """It was applied without being decrypted. With Flux, set `spec.decryption`."""
    DOUBLE_ENCODED = "DoubleEncoded"
    """It is still base64. Put it under `stringData`."""
    CONTEXT_MISSING = "ContextMissing"
    """`current-context` is unset, or leads to no cluster or user."""
    NO_CREDENTIALS = "NoCredentials"
    """Requests would be anonymous. Field names are case-sensitive."""
    TOKEN_MALFORMED = "TokenMalformed"
    """No server takes it: white space, `Bearer`, a placeholder, or a damaged EKS token or JWT."""
    TOKEN_EXPIRED = "TokenExpired"
    """Its end has passed. For EKS that is 15 minutes after `X-Amz-Date`. Look at the Secret's owner."""
    TOKEN_NOT_YET_VALID = "TokenNotYetValid"
    """The token is dated over 5 minutes ahead. That is an Error for a JWT's `nbf`, which servers enforce,
    and otherwise a Warning. Check the clocks."""
    LOGIN_TOKEN = "LoginToken"
    """Warning. The token comes from a person's OpenShift login, which lasts a day by default. Store a
    ServiceAccount's token instead."""
    BASIC_AUTH = "BasicAuth"
    """Warning. It has only a password, which no API server has taken since 1.19."""
    CERTIFICATE_UNUSABLE = "CertificateUnusable"
    """Kubernetes refuses the certificate. It lacks `clientAuth` or a common name, is signed with SHA-1, has
    an RSA key of under 1,024 bits, or has a negative serial number. Have a new one issued."""
    CERTIFICATE_EXPIRED = "CertificateExpired"
    """Have it renewed. The kubeadm provider renews only a Secret that it owns."""
    CERTIFICATE_NOT_YET_VALID = "CertificateNotYetValid"
    """It starts in the future. Check the clocks."""
    CA_EXPIRED = "CAExpired"
    """Every certificate of the CA has expired."""
    CA_EXPIRES_SOON = "CAExpiresSoon"
    """Warning. The CA has under 10% of its life, and under 180 days, left."""
    CA_MISSING = "CAMissing"
    """Warning. There is no CA, for a server that the system's roots will hardly verify."""
    CA_MISMATCH = "CAMismatch"
    """Warning. Its CA is not the one in `<cluster>-ca`."""
    EXPIRES_SOON = "ExpiresSoon"
    """Warning. It ends within `check --expires-within`."""
    KEY_MISMATCH = "KeyMismatch"
    """The private key is absent, or is not the certificate's."""
    EXEC_PLUGIN = "ExecPlugin"
    """It needs a program, which Cluster API rejects and Flux drops. Store a token or a certificate."""
    AUTH_PROVIDER = "AuthProvider"
    """It needs a retired plugin. Store a token or a certificate."""
    INTERACTIVE_LOGIN = "InteractiveLogin"
    """It needs a browser or a prompt. Use a machine identity."""
    FILE_REFERENCE = "FileReference"
    """It names a file that its reader lacks or refuses: `kubectl config view --raw --minify --flatten`."""
    COPIED_LINK = "CopiedLink"
    """The Secret was copied from a linked Secret, together with its `tokenFile`. That is a Warning. It is an
    Error if the copy names another server, because a consumer would send the source's token there."""
    DUPLICATE_SERVER = "DuplicateServer"
    """Warning. Two of Argo CD's Secrets name one server, and Argo CD uses only one of them."""
    GRANT_ENDED = "GrantEnded"
    """A CredentialGrant made the Secret, and no longer keeps it. Restore the grant, or delete the Secret."""
    LOOPBACK_SERVER = "LoopbackServer"
    """In a pod, its server is that pod. For kind: `kind get kubeconfig --internal`."""
    INSECURE_TRANSPORT = "InsecureTransport"
    """Warning: the server is not verified. An Error for plain HTTP to a server that speaks TLS."""
    ENDPOINT_MISMATCH = "EndpointMismatch"
    """Warning. The server is not the Cluster's `controlPlaneEndpoint`, which is normal behind a proxy."""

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
    """Unknown, also of `Fresh`. The Gardener shoot is hibernated, so nothing uses or renews its token."""
    CERTIFICATE_NOT_READ = "CertificateNotRead"
    """Unknown. A plain kubeconfig names its client certificate by path, and `check` opens no such path."""
    DELETING = "Deleting"
    """Unknown, also of `Fresh`. The Cluster is being deleted."""

    # Shared by several conditions.
    NOT_READY = "NotReady"
    """Mend `Ready` first. Any link is taken out."""
    OBSERVE_ONLY = "ObserveOnly"
    """False. In `observe` mode, and for a plain file, nothing is linked or mirrored."""
    CONTESTED = "Contested"
    """False: something keeps undoing the link, so turn on the webhook; or something keeps changing the
    mirror. Unknown: the producer writes so often that the Secret has its link only now and then."""
    WRITE_FAILED = "WriteFailed"
    """False. The server refuses the link or the mirror, or the kubeconfig cannot be edited safely."""

    # Fresh.
    ON_TIME = "OnTime"
    """True. Its renewal is not yet due."""
    ROTATION_OVERDUE = "RotationOverdue"
    """False. The token was not replaced on time. Read the log of its owner's controller."""
    RENEWS_LATE = "RenewsLate"
    """False, and it pages nobody. Its producer replaces a token only around its expiry, which is too late
    for client-go. Renewal requests prevent that for both Azure providers. The token counts as overdue 7
    minutes after its expiry."""
    MAY_BE_UPDATING = "MayBeUpdating"
    """Unknown. GKE and OKE get no token during an update. They are overdue after 48 and 30 minutes."""
    RENEWAL_OVERDUE = "RenewalOverdue"
    """False. The certificate was not renewed on time."""
    NO_EXPIRY = "NoExpiry"
    """Unknown. It states no end, and no period has been learned."""

    # Reloadable.
    LINKED = "Linked"
    """True. The Secret has its link, and each consumer has an agent. With a producer that writes very often,
    it means that the consumers connected while the link was there."""
    NOT_NEEDED = "NotNeeded"
    """True. It has no inline token, or one that lasts over a day and has not rotated, or an issued token.
    It is also a reason of `Issued`, for a certificate or a token that lasts long enough."""
    OPTED_OUT = "OptedOut"
    """False. It has `credhealer.io/link: never` or a `tokenFile` of its own; or it is not a Cluster's,
    and needs `always`."""
    IMMUTABLE = "Immutable"
    """False. Have its producer leave out `immutable`."""
    AWAITING_ROTATION = "AwaitingRotation"
    """False. The token states no end, and is linked after its first rotation."""
    MANAGED_BY_APPLY = "ManagedByApply"
    """False. A link would conflict with its producer's server-side apply. Turn on the webhook."""
    STRICT_CONSUMER = "StrictConsumer"
    """False. A reader of the Secret, or of a copy of it, rejects `tokenFile`. Turn on issued tokens, or point
    it at the mirror. Unknown if readers cannot be listed."""
    TOKEN_FILE_WITHHELD = "TokenFileWithheld"
    """False. A copy of the Secret named its token file beside another server, so the agents keep no file
    for it. Delete the copy, and then restart the consumers."""
    UNSUPPORTED_CONSUMER = "UnsupportedConsumer"
    """False. Cluster API is newer than the ceiling. Upgrade credhealer, or run a trial."""
    TRIAL_WAITING = "TrialWaiting"
    """False. Cluster API cannot connect even without a link, so the trial has not begun."""
    TRIAL_FAILED = "TrialFailed"
    """False. To try again, remove the annotation, and set it anew once this reason has gone."""
    AGENT_STUCK = "AgentStuck"
    """False. An agent has stopped renewing its Lease, so links are out. Read its log."""
    NO_AGENT = "NoAgent"
    """False. No agent serves the namespace, or a consumer has none. The message has the remedy."""

    # InUse.
    RELOADING = "Reloading"
    """True. Every running consumer rereads the token file."""
    PARTLY_RELOADING = "PartlyReloading"
    """The consumers reread the token file, but another reader of the Secret is not healed. It is False if
    that reader fails at each expiry, and Unknown if it only reconnects or its version decides."""
    TRIAL_UNDECIDED = "TrialUndecided"
    """Unknown. The token file is read, but the connection has not yet been seen to survive two rotations."""
    AWAITING_RECONNECT = "AwaitingReconnect"
    """Unknown. A connection from before the link must end first. The message says by when."""
    NOT_RELOADING = "NotReloading"
    """False. That time has passed, and the file is still not read."""
    NOT_OBSERVED = "NotObserved"
    """Unknown. No consumer runs, or an agent is missing, stuck, from 0.1.0 or without inotify."""

    # Connected.
    PROBE_SUCCEEDED = "ProbeSucceeded"
    """True. The Cluster's `RemoteConnectionProbe` condition is True."""
    NOT_REPORTED = "NotReported"
    """Unknown. The Cluster has no `RemoteConnectionProbe` condition, which Cluster API sets from 1.9."""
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
    """False. The mirror keeps its last good content."""
    NAME_TAKEN = "NameTaken"
    """False. Somebody else's object has the name of the mirror, of a grant's Secret, or of our
    ServiceAccount. Rename or delete it."""
    NAME_TOO_LONG = "NameTooLong"
    """False. The source's name leaves no room for `-mirror`."""
    DELETE_FAILED = "DeleteFailed"
    """False. A mirror that should go cannot be deleted."""
    MIRROR_OUTDATED = "MirrorOutdated"
    """Only from `credhealer check`, as an Error on the mirror. It differs from a source that is usable."""
    MIRROR_ORPHANED = "MirrorOrphaned"
    """Only from `credhealer check`, as a finding on the mirror. It has no source left to follow. That is an
    Error if a reader in the cluster names it, and otherwise a Warning."""

    # Issued.
    TOKEN_ISSUED = "TokenIssued"
    """True. The Secret holds a ServiceAccount token from the workload cluster in place of the provider's."""
    ISSUING = "Issuing"
    """Unknown. The request to the workload cluster is under way."""
    ISSUE_FAILED = "IssueFailed"
    """False. The workload cluster cannot be reached, or refuses. The provider's token stays in place."""
    RENEWAL_FAILING = "RenewalFailing"
    """False. The issued token still works, but it is past half of its life and could not be replaced."""
    CANNOT_ISSUE = "CannotIssue"
    """False. The kubeconfig is not one that credhealer issues tokens for. The message says why."""
    WITHDRAWING = "Withdrawing"
    """Unknown. The Cluster no longer gets a token. credhealer waits for the provider's token, and then
    deletes its ServiceAccount."""

    # Granted, and a CredentialGrant's Ready.
    GRANTED = "Granted"
    """True. Each grant's Secret is current, and its ServiceAccount has the rights that the grant names.
    Otherwise the reason is one of `Issued`, or `NameTaken`, `DuplicateServer`, `Contested` or the next."""
    REVOKE_FAILED = "RevokeFailed"
    """False. A token or a right should be taken away, and the workload cluster cannot be reached or
    refuses."""
    NO_CLUSTERS = "NoClusters"
    """False, only of a CredentialGrant. No Cluster matches: check its namespaces and its selector."""

    # Reachable.
    ACCEPTED = "Accepted"
    """True. The server answered `GET /api`."""
    NOT_PROBED = "NotProbed"
    """Unknown. The first probe is still to come."""
    PROBE_NOT_ALLOWED = "ProbeNotAllowed"
    """Unknown. The address is guarded or plain HTTP, or the kubeconfig needs a plugin or a file."""
    DNS_FAILURE = "DNSFailure"
    """False. The name has no address. A private endpoint needs its DNS zone."""
    CONNECTION_REFUSED = "ConnectionRefused"
    """False. Nothing listens there, or there is no route."""
    TIMEOUT = "Timeout"
    """False. Packets are dropped, or nothing answers behind a load balancer."""
    TLS_FAILURE = "TLSFailure"
    """False. The handshake failed, and no token was sent. The message has the cause."""
    UNAUTHORIZED = "Unauthorized"
    """False. 401: expired, revoked or another cluster's. 403: it arrived as anonymous."""
    UNAVAILABLE = "Unavailable"
    """False. What answered is no working API server. Behind a mesh, suspect a host that ends in a dot."""
