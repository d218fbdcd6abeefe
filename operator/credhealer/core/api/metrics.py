"""Every metric, without its prefix. Alerts rely on them, and `make reference` makes a page of them."""

from typing import NamedTuple


class Family(NamedTuple):
    labels: str  # separated by spaces
    description: str


def type_of(name: str) -> str:
    return "counter" if name.endswith("_total") else "gauge"


OF_CREDENTIALS = {
    "info": Family("auth_type owner_kind", "The credential's type, and the kind of its Secret's owner."),
    "discovered": Family(
        "source", "Which tool a credential belongs to, if it was found without a credhealer label."
    ),
    "expiry_timestamp_seconds": Family("", "When the credential expires."),
    "issued_timestamp_seconds": Family("", "When the credential was issued."),
    "renewal_due_timestamp_seconds": Family(
        "", "When its renewal becomes overdue, and Fresh stops being True."
    ),
    "token_renewal_timestamp_seconds": Family(
        "", "When credhealer will replace its issued token or its self-renewed credential."
    ),
    "ca_expiry_timestamp_seconds": Family("", "When its CA expires."),
    "ca_issued_timestamp_seconds": Family("", "When its CA became valid."),
    "condition": Family("type status reason", "The present status and reason of each condition."),
    "connected": Family("", "1 if Cluster API is connected to the cluster, and 0 if not. Absent if unknown."),
    "changes_total": Family(
        "type", "Changes to the kubeconfig, by type. Only the TokenOnly count survives an operator restart."
    ),
    "expiries_survived_total": Family(
        "", "Token expiries that cost no reconnect, because of an issued token or a token file."
    ),
    "healing": Family(
        "state remedy reason",
        "Whether a cluster is Healed, Unhealed or Unknown, by which remedy, and why not. The states "
        "NotNeeded and NoCredential are of clusters that are not known to need healing.",
    ),
    "grant": Family("grant state reason", "Whether each grant of a Cluster is Ready, Pending or Failing."),
    "replaced_token_in_use": Family(
        "read_secret readers",
        "A replaced Secret-based token is still in use, with the Secret that it came from and its readers.",
    ),
}
OF_REPLICAS = {
    "build_info": Family("version mode", "The version and mode."),
    "leader": Family("", "Whether this replica is the leader."),
    "watch_healthy": Family("resource scope", "Whether a watch has synced and is up to date."),
    "api_requests_total": Family("verb resource code", "Requests to the API server, by response code."),
    "webhook_reviews_total": Family(
        "result",
        "Writes that the webhook reviewed, by result: linked, unlinked, swapped, unchanged or doubted.",
    ),
}
OF_THE_LEADER = {
    "agents": Family("state", "The number of agent sidecars, by state: live or stuck."),
    "consumer_wired": Family(
        "consumer_namespace deployment reason", "Whether a consumer has the agent sidecar."
    ),
    "queue_depth": Family("", "Credentials waiting to be reconciled."),
    "renewal_requests_total": Family("result", "Requests to providers for a new token, sent or failed."),
    "token_requests_total": Family(
        "result", "Attempts to get a token from a workload cluster, issued or failed."
    ),
    "webhook_working": Family("", "Whether the API server called the webhook for a dry-run write."),
}
OF_AGENTS = {
    "current": Family("", "Whether every Secret that should have a file has it, and none is stale."),
    "token_files": Family("", "Token files in place."),
    "token_volume_bytes": Family("", "Memory that the token files take, estimated."),
    "file_writes_total": Family("", "Token files written."),
    "file_write_failures_total": Family("", "Token files that could not be written."),
    "tokens_refused_total": Family(
        "", "Tokens not written to a file, because they were invalid or too long."
    ),
    "withheld_files": Family("", "Token files withheld, because a copy of the Secret names another server."),
    "namespaces_over_share": Family("", "Namespaces whose token files do not all fit in the agent's memory."),
    "watch_losses_total": Family("", "Times that the agent lost a watch, and removed its token files."),
    "watcher_restarts_total": Family("", "Times that the agent restarted its process that watches Secrets."),
}
