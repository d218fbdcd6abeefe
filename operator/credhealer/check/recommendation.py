"""What `check -A` prints after its table: whether credhealer is needed, which remedy fits, and its values."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from credhealer.check.rows import Row
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.facts import AuthType
from credhealer.core.health.freshness import lifetime
from credhealer.core.health.history import SHORT_LIFE, opts_out, recall
from credhealer.core.producers import secrets_producer
from credhealer.core.readers import sveltos
from credhealer.core.sources import argo_cd, istio
from credhealer.core.subjects import mirror

_WIDTH = 100
_MOST_NAMED = 3
# An issued token must last twice as long as the provider's. The chart's default is 24h.
_LONGEST_LIFE_BY_DEFAULT = 12 * 3600
_LONGER_TOKEN_LIFE = "72h"
# The reasons of `Reloadable` that a remedy or the webhook clears.
_CURABLE = (
    Reason.NO_AGENT,
    Reason.OBSERVE_ONLY,
    Reason.NOT_READY,
    Reason.AWAITING_ROTATION,
    Reason.STRICT_CONSUMER,
    Reason.MANAGED_BY_APPLY,
    Reason.CONTESTED,
)


class Need(Enum):
    """What one credential needs from credhealer, in the order of printing."""

    TOKEN_FILE = auto()
    ISSUED_TOKEN = auto()
    GRANT = auto()
    ATTENTION = auto()  # its token is short-lived, and no Helm value alone heals it
    NO_REMEDY = auto()  # its token is short-lived, in a kind of Secret that credhealer only reports on
    UNKNOWN = auto()
    HEALED = auto()
    NOTHING = auto()


_REMEDIES = {
    Need.TOKEN_FILE: "consumers.clusterAPI.enabled",
    Need.ISSUED_TOKEN: "issuing.enabled",
    Need.GRANT: "grants.enabled",
}
# A heading and an explanation for each need that is shown.
_TEXTS = {
    Need.TOKEN_FILE: (
        "Use a token file",
        "Cluster API keeps the token that it connected with, so it is disconnected each time a short-lived "
        "token expires. credhealer adds a sidecar to Cluster API's controllers, which restarts them once. "
        "The sidecar keeps the current token in a file, and credhealer points the kubeconfig at that file.",
    ),
    Need.ISSUED_TOKEN: (
        "Use issued tokens",
        "credhealer replaces the provider's short-lived token with a longer-lived ServiceAccount token, "
        "which every reader accepts. It creates that ServiceAccount, with cluster-admin, in the workload "
        "cluster. This applies to every Cluster with a short-lived token, unless you set "
        "issuing.clusterSelector.",
    ),
    Need.GRANT: (
        "Use a CredentialGrant",
        "Argo CD and Istio rebuild their caches whenever a token changes, and cannot use a token file. "
        "Create a CredentialGrant, and credhealer writes and renews a Secret with a longer-lived token for "
        "each Cluster API Cluster that it selects. Those Secrets replace the ones named here. Take care "
        "when you remove an old one: an ApplicationSet that selects it deletes its Applications.",
    ),
    Need.ATTENTION: (
        "Look more closely",
        "The token is short-lived, but no Helm value alone will heal it. The Reloadable condition says what "
        "is in the way: see it with `credhealer check -A -o json`, or `credhealer status` once installed.",
    ),
    Need.NO_REMEDY: (
        "Only monitoring is offered",
        "The token is short-lived, but the Secret is not a Cluster API Cluster's kubeconfig, so credhealer "
        "does not change it by default. It alerts if the token is not renewed on time.",
    ),
    Need.UNKNOWN: (
        "One scan cannot tell",
        "Either the credential is missing or unreadable, or its token does not say when it expires. In "
        "observe mode, credhealer finds out whether a token rotates. Run this command again after that.",
    ),
    Need.HEALED: (
        "Healing is already set up",
        "A token file, an issued token or a CredentialGrant is in place. To confirm that the operator is "
        "running and that clients take up new tokens, run `credhealer status -A`.",
    ),
}
_TO_OBSERVE = (
    "In observe mode, credhealer changes no Secret and no Deployment, and still gives you metrics and "
    "alerts for credentials that are broken or about to expire."
)


def need_of(row: Row, now: float) -> Need:
    """Returns what one credential needs, going by its facts and by the reasons of its conditions."""
    subject, secret, credential = row.subject, row.subject.secret, row.subject.credential
    if secret and secret.source is mirror.SOURCE:
        return Need.NOTHING  # its source has a row of its own
    if not (secret and credential):
        return Need.UNKNOWN
    if subject.holds_issued_token and not row.is_reported:
        return Need.ISSUED_TOKEN  # an uninstall left it there, and nothing renews it
    if subject.holds_issued_token or secret.granted:
        return Need.HEALED if row.is_ready else Need.ATTENTION
    is_short_lived = _is_short_lived(row, now)
    if is_short_lived is None:
        return Need.UNKNOWN if subject.cluster_name else Need.NOTHING
    if not is_short_lived:
        return Need.NOTHING
    if secret.source.name in (argo_cd.SOURCE.name, istio.SOURCE.name):
        return Need.GRANT
    reloadable = row.status.condition("Reloadable")
    # Without the operator's report, `Reloadable` is Unknown for a linked Secret.
    if reloadable and (reloadable.status == "True" or (credential.has_link and reloadable.status != "False")):
        return Need.HEALED if row.is_ready else Need.ATTENTION
    if not subject.cluster_name:
        return Need.NO_REMEDY
    if opts_out(subject, recall(row.status)) or (reloadable and reloadable.reason not in _CURABLE):
        return Need.ATTENTION
    if _why_no_token_file(row):
        return Need.ISSUED_TOKEN if _life(row, now) else Need.ATTENTION
    is_contested = reloadable is not None and reloadable.reason == Reason.CONTESTED
    return Need.ATTENTION if credential.has_link and not is_contested else Need.TOKEN_FILE


def _life(row: Row, now: float) -> float | None:
    """Returns how many seconds the provider's token lasts, or None if that is not known."""
    start, end = lifetime(row.subject, recall(row.status))
    return end - (start or now) if end else secrets_producer(row.subject).token_life or None


def _is_short_lived(row: Row, now: float) -> bool | None:
    """Returns whether the credential is a token that rotates or lasts a day at most. None means unknown."""
    credential = row.subject.credential
    if not (credential and credential.has_inline_token):
        return False
    if credential.auth_type is AuthType.CLIENT_CERTIFICATE:
        return False
    if life := _life(row, now):
        return life <= SHORT_LIFE
    return True if row.status.rotates or secrets_producer(row.subject).period else None


def _why_no_token_file(row: Row) -> list[str]:
    """Returns a sentence for each thing that rules out a token file for this Secret."""
    subject, reloadable = row.subject, row.status.condition("Reloadable")
    readers = {use.reader.name for use in subject.strict_readers}
    readers |= {copy.rejected_by for copy in subject.copies if copy.rejected_by}
    if not readers and reloadable and reloadable.verdict[:2] == (False, Reason.STRICT_CONSUMER):
        readers = {"A reader"}
    causes = [f"{reader} rejects a kubeconfig that names a token file." for reader in readers]
    if subject.secret and subject.secret.applied_by:
        causes.append("The provider owns the kubeconfig by server-side apply.")
    return causes


def _needs_webhook(row: Row) -> bool:
    """Returns whether the Secret's producer would undo, or conflict with, a separate write by credhealer."""
    secret = row.subject.secret
    return bool(
        (secret and secret.applied_by)
        or secrets_producer(row.subject).watches_its_secret
        or any(condition.reason == Reason.CONTESTED for condition in row.status.conditions)
    )


def _grouped(rows: Sequence[Row], now: float) -> dict[Need, list[Row]]:
    groups: dict[Need, list[Row]] = defaultdict(list)
    for row in rows:
        groups[need_of(row, now)].append(row)
    return {need: groups[need] for need in Need if need in groups}


def _values(groups: Mapping[Need, Sequence[Row]], now: float) -> dict[str, str]:
    """Returns the Helm values for the remedies that are needed, or an empty dict if none is."""
    values = {value: "true" for need, value in _REMEDIES.items() if need in groups}
    linked, issued = groups.get(Need.TOKEN_FILE, ()), groups.get(Need.ISSUED_TOKEN, ())
    if any(use.reader is sveltos.READER for row in linked for use in row.subject.readers):
        values["consumers.presets.sveltos"] = "true"
    providers = [row for row in issued if not row.subject.holds_issued_token]
    if any((_life(row, now) or 0) > _LONGEST_LIFE_BY_DEFAULT for row in providers):
        values["issuing.tokenLife"] = _LONGER_TOKEN_LIFE
    if any(map(_needs_webhook, (*linked, *issued))):
        values["webhook.enabled"] = "true"
    return {"mode": "heal", **values} if values else {}


def _headline(groups: Mapping[Need, Sequence[Row]]) -> str:
    if groups.keys() & _REMEDIES.keys():
        return "This cluster needs credhealer: it has short-lived tokens that are not healed."
    if Need.ATTENTION in groups:
        return "This cluster has short-lived tokens that credhealer cannot heal as they are."
    if Need.HEALED in groups:
        return "This cluster is already healed by credhealer, and its Helm values need no change."
    if Need.UNKNOWN in groups:
        return "It is not yet clear whether this cluster needs credhealer."
    if Need.NO_REMEDY in groups:
        return "There is nothing for credhealer to heal: no Cluster's kubeconfig has a short-lived token."
    return "There is nothing to heal: no short-lived token was found, so this cluster needs no remedy."


def _paragraph(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _section(need: Need, rows: Sequence[Row]) -> Iterator[str]:
    heading, explanation = _TEXTS[need]
    named = ", ".join(printable(row.title) for row in rows[:_MOST_NAMED])
    more = f" and {len(rows) - _MOST_NAMED:,} more" if len(rows) > _MOST_NAMED else ""
    yield f"{heading} for {named}{more}."
    is_issued = need is Need.ISSUED_TOKEN
    causes = sorted({cause for row in rows if is_issued for cause in _why_no_token_file(row)})
    yield from _paragraph(printable(" ".join([*causes, explanation])), "  ")
    if need in (Need.TOKEN_FILE, Need.ISSUED_TOKEN) and any(map(_needs_webhook, rows)):
        yield "  The provider would undo a separate edit, so credhealer's webhook edits the provider's write."


def recommendation(rows: Sequence[Row], now: float, is_partial: bool = False) -> str:
    """Returns the advice for a whole cluster. `is_partial` says that the scan may have missed something."""
    groups = _grouped(rows, now)
    paragraphs = [[_headline(groups)]]
    paragraphs += [list(_section(need, found)) for need, found in groups.items() if need in _TEXTS]
    values = _values(groups, now)
    if values:
        paragraphs.append(["Install or upgrade the Helm chart with these values:", _flags(values)])
    elif rows and not groups.keys() & {Need.HEALED, Need.ATTENTION}:
        paragraphs.append([*_paragraph(f"{_TO_OBSERVE} Its Helm value is:"), _flags({"mode": "observe"})])
    if any(row.fails(on_warning=False) for row in rows):
        paragraphs.append(["Fix the errors above in any case: no remedy repairs a broken credential."])
    if is_partial:
        paragraphs.append(
            ["The scan may have missed some Secrets or their readers, which could change this."]
        )
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _flags(values: Mapping[str, str]) -> str:
    return "  " + " ".join(f"--set {name}={value}" for name, value in values.items())
