"""Every metric, less its prefix. Alerts rely on them, and `make reference` makes a page of them."""

from typing import NamedTuple


class Family(NamedTuple):
    labels: str  # separated by spaces
    description: str


def type_of(name: str) -> str:
    return "counter" if name.endswith("_total") else "gauge"


OF_CREDENTIALS = {
    "info": Family("auth_type owner_kind", "The credential's type, and the kind of its Secret's owner."),
    "discovered": Family("source", "The source of a credential that was found with no label of ours."),
    "expiry_timestamp_seconds": Family("", "When the credential ends."),
    "issued_timestamp_seconds": Family("", "When it was issued."),
    "renewal_due_timestamp_seconds": Family("", "When Fresh stops being True."),
    "token_renewal_timestamp_seconds": Family("", "When credhealer is to replace its issued token."),
    "ca_expiry_timestamp_seconds": Family("", "When its CA ends."),
    "ca_issued_timestamp_seconds": Family("", "When its CA began."),
    "condition": Family("type status reason", "The present status and reason of each condition."),
    "connected": Family("", "1 if Cluster API is connected to the cluster, and 0 if not. Absent if unknown."),
    "changes_total": Family(
        "type", "Changes in the kubeconfig's meaning. Only TokenOnly outlasts a restart."
    ),
    "expiries_survived_total": Family(
        "", "Expiries that would have cost a consumer a reconnect, and did not."
    ),
}
OF_REPLICAS = {
    "build_info": Family("version mode", "The version and mode."),
    "leader": Family("", "Whether this replica leads."),
    "watch_healthy": Family("resource scope", "Whether a watch is listed and current."),
    "api_requests_total": Family("verb resource code", "Answers from the API server."),
    "webhook_reviews_total": Family(
        "result", "Writes that the webhook has linked, unlinked, swapped, left or doubted."
    ),
}
OF_THE_LEADER = {
    "agents": Family("state", "Agents that are live, and that are stuck."),
    "consumer_wired": Family("consumer_namespace deployment reason", "Whether a consumer has the agent."),
    "queue_depth": Family("", "Credentials waiting to be reconciled."),
    "renewal_requests_total": Family("result", "Requests to providers for a new token, sent or failed."),
    "token_requests_total": Family(
        "result", "Attempts to get a token from a workload cluster, issued or failed."
    ),
    "webhook_working": Family("", "Whether a dry run passes through the webhook."),
}
OF_AGENTS = {
    "current": Family("", "Whether every Secret that should have a file has it, and none is stale."),
    "token_files": Family("", "Token files in place."),
    "token_volume_bytes": Family("", "Memory that the token files take, estimated."),
    "file_writes_total": Family("", "Token files written."),
    "file_write_failures_total": Family("", "Token files that could not be written."),
    "tokens_refused_total": Family("", "Times that a token was kept out of its file as bad or too long."),
    "withheld_files": Family("", "Token files withheld, because a copy names another server."),
    "namespaces_over_share": Family("", "Namespaces for whose token files there is not enough room."),
    "watch_losses_total": Family("", "Times that a watch was lost and its files withdrawn."),
    "watcher_restarts_total": Family("", "Times that the supervisor has replaced the watcher."),
}
