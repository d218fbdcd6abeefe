"""What must be true of every CredentialHealth, whatever it describes."""

import re
from collections.abc import Iterator

from e2e.local.manifests import Manifest

_ALWAYS = {"Ready", "Fresh", "Reloadable"}
_TRUE_REASONS = {
    "Ready": {"Valid"},
    "Fresh": {"OnTime"},
    "Reloadable": {"Linked", "NotNeeded"},
    "InUse": {"Reloading"},
    "Connected": {"ProbeSucceeded"},
    "Reachable": {"Accepted", "ServerCertificateExpiring"},
    "Mirrored": {"Current"},
    "Granted": {"Granted"},
    "Revoked": {"Revoked"},
    "Renewed": {"Renewed", "Renewable"},
    "Retired": set(),
    "Issued": {"TokenIssued", "NotNeeded"},
}
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_REASON = re.compile(r"[A-Z][A-Za-z]+")
# The start of a token, a JWT or a private key, and the name of a token file.
_SECRET = re.compile(r"k8s-aws-v1\.\w{8}|eyJ[\w-]{8,}\.eyJ|-----BEGIN|credhealer-[0-9a-f]{16}")


def condition(health: Manifest | None, type_: str) -> Manifest:
    """That condition, or an empty dict."""
    conditions = (health or {}).get("status", {}).get("conditions", [])
    return next((found for found in conditions if found["type"] == type_), {})


def check_status(health: Manifest) -> None:
    """Fails with every broken rule. An object that has no status yet passes."""
    if health.get("status") and (broken := [fault for rule in _RULES for fault in rule(health)]):
        raise AssertionError(f"{health['metadata'].get('name')}: {'; '.join(broken)}\n{health['status']}")


def _has_each_condition_once(health: Manifest) -> Iterator[str]:
    types = [found["type"] for found in health["status"].get("conditions", [])]
    if len(set(types)) < len(types) or not _ALWAYS <= set(types) <= set(_TRUE_REASONS):
        yield f"the conditions are {types}"


def _conditions_are_complete(health: Manifest) -> Iterator[str]:
    for found in health["status"].get("conditions", []):
        type_, status, reason = found["type"], found["status"], found.get("reason", "")
        if status not in ("True", "False", "Unknown") or not _REASON.fullmatch(reason):
            yield f"{type_} has status {status!r} and reason {reason!r}"
        if (status == "True") != (reason in _TRUE_REASONS.get(type_, ())):
            yield f"{type_} is {status} for the reason {reason}"
        if status != "True" and not found.get("message"):
            yield f"{type_} is {status} and does not say why"
        if not _TIME.fullmatch(found.get("lastTransitionTime", "")):
            yield f"{type_} has no lastTransitionTime"
        if found.get("observedGeneration", 0) > health["metadata"].get("generation", 1):
            yield f"{type_} has observed a generation that does not exist"


def _ready_follows_the_findings(health: Manifest) -> Iterator[str]:
    findings, ready = health["status"].get("findings", []), condition(health, "Ready")
    severities = [finding["severity"] for finding in findings]
    errors = [finding["reason"] for finding in findings if finding["severity"] == "Error"]
    if severities != sorted(severities) or not set(severities) <= {"Error", "Warning"}:
        yield f"the findings' severities are {severities}"
    if not all(finding.get("message") for finding in findings):
        yield "a finding has no message"
    if (ready.get("status") == "False") != bool(errors):
        yield f"Ready is {ready.get('status')} beside the errors {errors}"
    if errors and ready.get("reason") != errors[0]:
        yield f"Ready's reason is not that of the first error, {errors[0]}"


def _facts_agree(health: Manifest) -> Iterator[str]:
    status = health["status"]
    change = status.get("lastChange", {})
    if any(time and not _TIME.fullmatch(time) for time in (status.get("expirationTime"), change.get("time"))):
        yield "a time is not in UTC to the second"
    if change.get("type") == "TokenOnly" and not status.get("tokenRotations"):
        yield "the last change is a rotation, but none is counted"
    if condition(health, "Reloadable").get("reason") == "Linked" and status.get("authType") in (None, "None"):
        yield "it is linked without a credential"


def _holds_no_credential(health: Manifest) -> Iterator[str]:
    if _SECRET.search(repr([health["status"], health["metadata"].get("annotations")])):
        yield "it holds a credential or the name of a token file"


_RULES = (
    _has_each_condition_once,
    _conditions_are_complete,
    _ready_follows_the_findings,
    _facts_agree,
    _holds_no_credential,
)
