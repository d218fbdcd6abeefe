"""Every reason that a finding or a condition can have. Programs rely on them, so none is ever renamed."""

from enum import StrEnum


class Reason(StrEnum):
    """Each has a section in the docs. One that several conditions share is listed under the first."""

    # Findings, the first Error of which is the reason that Ready is False.
    SECRET_MISSING = "SecretMissing"
    MISSING_CLUSTER_LABEL = "MissingClusterLabel"
    KEY_MISSING = "KeyMissing"
    MALFORMED = "Malformed"
    TOO_LARGE = "TooLarge"
    ENCRYPTED = "Encrypted"
    DOUBLE_ENCODED = "DoubleEncoded"
    CONTEXT_MISSING = "ContextMissing"
    NO_CREDENTIALS = "NoCredentials"
    TOKEN_MALFORMED = "TokenMalformed"
    TOKEN_EXPIRED = "TokenExpired"
    TOKEN_NOT_YET_VALID = "TokenNotYetValid"
    BASIC_AUTH = "BasicAuth"
    CERTIFICATE_UNUSABLE = "CertificateUnusable"
    CERTIFICATE_EXPIRED = "CertificateExpired"
    CERTIFICATE_NOT_YET_VALID = "CertificateNotYetValid"
    CA_EXPIRED = "CAExpired"
    CA_EXPIRES_SOON = "CAExpiresSoon"
    CA_MISSING = "CAMissing"
    CA_MISMATCH = "CAMismatch"
    EXPIRES_SOON = "ExpiresSoon"
    KEY_MISMATCH = "KeyMismatch"
    EXEC_PLUGIN = "ExecPlugin"
    AUTH_PROVIDER = "AuthProvider"
    INTERACTIVE_LOGIN = "InteractiveLogin"
    FILE_REFERENCE = "FileReference"
    LOOPBACK_SERVER = "LoopbackServer"
    INSECURE_TRANSPORT = "InsecureTransport"
    ENDPOINT_MISMATCH = "EndpointMismatch"

    # Ready.
    VALID = "Valid"
    PROVISIONING = "Provisioning"
    PAUSED = "Paused"
    DELETING = "Deleting"

    # Any other condition, while there is nothing to judge.
    NOT_READY = "NotReady"

    # Fresh.
    ON_TIME = "OnTime"
    ROTATION_OVERDUE = "RotationOverdue"
    RENEWS_LATE = "RenewsLate"
    MAY_BE_UPDATING = "MayBeUpdating"
    RENEWAL_OVERDUE = "RenewalOverdue"
    NO_EXPIRY = "NoExpiry"

    # Reloadable.
    LINKED = "Linked"
    NOT_NEEDED = "NotNeeded"
    OPTED_OUT = "OptedOut"
    IMMUTABLE = "Immutable"
    AWAITING_ROTATION = "AwaitingRotation"
    MANAGED_BY_APPLY = "ManagedByApply"
    STRICT_CONSUMER = "StrictConsumer"
    UNSUPPORTED_CONSUMER = "UnsupportedConsumer"
    TRIAL_WAITING = "TrialWaiting"
    TRIAL_FAILED = "TrialFailed"
    OBSERVE_ONLY = "ObserveOnly"
    AGENT_STUCK = "AgentStuck"
    NO_AGENT = "NoAgent"
    CONTESTED = "Contested"
    WRITE_FAILED = "WriteFailed"

    # InUse.
    RELOADING = "Reloading"
    AWAITING_RECONNECT = "AwaitingReconnect"
    NOT_RELOADING = "NotReloading"
    NOT_OBSERVED = "NotObserved"

    # Mirrored.
    CURRENT = "Current"
    SOURCE_NOT_READY = "SourceNotReady"
    NAME_TAKEN = "NameTaken"
    NAME_TOO_LONG = "NameTooLong"
    DELETE_FAILED = "DeleteFailed"

    # Reachable.
    ACCEPTED = "Accepted"
    NOT_PROBED = "NotProbed"
    PROBE_NOT_ALLOWED = "ProbeNotAllowed"
    DNS_FAILURE = "DNSFailure"
    CONNECTION_REFUSED = "ConnectionRefused"
    TIMEOUT = "Timeout"
    TLS_FAILURE = "TLSFailure"
    UNAUTHORIZED = "Unauthorized"
    UNAVAILABLE = "Unavailable"
