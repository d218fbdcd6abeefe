"""What `check -A` prints after its table: whether credhealer is needed, which remedy fits, and its values."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from credhealer.check.needs import LONGEST_TOKEN_LIFE, Need, need_of, needs_webhook_for_a_link, providers_life
from credhealer.check.rows import Row
from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.readers import sveltos
from credhealer.core.upkeep import Upkeep, upkeep_of

_WIDTH = 100
_MOST_NAMED = 3
# An issued token must last twice as long as the provider's. The chart's default is 24h.
_LONGEST_LIFE_BY_DEFAULT = 12 * 3600
_ISSUING = (Need.ISSUED_TOKEN, Need.MOVE)
_UNHEALED = {Need.ISSUED_TOKEN, Need.TOKEN_FILE, Need.GRANT}

# A heading and an explanation for each need that is shown. `caveat` is that of the token file.
_TEXTS = {
    Need.ISSUED_TOKEN: (
        "Use issued tokens",
        "Cluster API keeps the token that it connected with, so it is disconnected each time a short-lived "
        "token expires. credhealer replaces the provider's token with a longer-lived ServiceAccount token, "
        "which every reader accepts. Its webhook keeps that token in place while the provider writes.",
    ),
    Need.MOVE: (
        "Move to issued tokens",
        "A token file heals these today. {caveat} Turn on issued tokens before you upgrade "
        "Cluster API. That restarts nothing.",
    ),
    Need.TOKEN_FILE: (
        "Use a token file",
        "An issued token needs a Cluster object, a token that states its expiry, and direct, verified TLS. "
        "These lack one of those. credhealer adds a sidecar to Cluster API's controllers, which restarts "
        "them once. The sidecar keeps each current token in a file. {caveat}",
    ),
    Need.GRANT: (
        "Use a CredentialGrant",
        "Argo CD and Istio rebuild their caches whenever a token changes, and cannot use a token file. "
        "Create a CredentialGrant, and credhealer writes and renews a Secret with a longer-lived token for "
        "each Cluster API Cluster that it selects. Without Cluster API, have it select Secrets that hold an "
        "administrator's kubeconfig, such as Crossplane's, in spec.secrets. The grant's Secrets replace the "
        "ones named here. Take care when you remove an old one: an ApplicationSet that selects it deletes "
        "its Applications.",
    ),
    Need.GRANT_FROM_SECRET: (
        "Use a CredentialGrant with spec.secrets",
        "The token is short-lived or never expires. It cannot renew itself, or something else writes the "
        "Secret, or that is immutable, so self-renewal does not fit. A grant starts from a Secret that keeps "
        "a working administrator's credential, and never writes that one. It gives a tool such as Argo CD or "
        "Flux a Secret of its own, with a token that credhealer renews. A tool that rereads its Secret at "
        "each use needs no grant for a short-lived token.",
    ),
    Need.SELF_RENEWAL: (
        "Use self-renewal",
        "Nothing is seen to renew these, so each will expire, or is a token that is never replaced. "
        f"Label each Secret {names.RENEW_SELECTOR}, with the command shown for it above, unless it has that "
        "label already. credhealer then uses its credential to get a successor, and writes that in place. "
        "The condition Renewed says whether that works, and which Role the account lacks if not. If Git or "
        "a script keeps writing a Secret, use a CredentialGrant instead.",
    ),
    Need.NOT_RENEWING: (
        "Self-renewal does not work",
        "These are labelled for self-renewal, but no Helm value alone will get them renewed. With "
        "self-renewal on, the condition Renewed says why, and what would help: see it with "
        "`credhealer status NAME -n NAMESPACE`.",
    ),
    Need.ATTENTION: (
        "Look more closely",
        "The token is short-lived, but no Helm value alone will heal it. Its conditions say what is in "
        "the way: see them with `credhealer check -A -o json`, or `credhealer status` once installed.",
    ),
    Need.NO_REMEDY: (
        "Only monitoring is offered",
        "The token is short-lived, but it cannot renew itself, and the Secret is no starting point for a "
        "grant. credhealer alerts if the token is not renewed on time.",
    ),
    Need.UNKNOWN: (
        "One scan is not enough",
        "Either the credential is missing or unreadable, or its token does not say when it expires. In "
        "observe mode, credhealer finds out whether a token rotates. Run this command again after that.",
    ),
    Need.LINKED: (
        "A token file is in place",
        "These cannot get an issued token. {caveat} Cluster API then reconnects at each expiry.",
    ),
    Need.HEALED: (
        "Healing is already set up",
        "A token file, an issued token, a CredentialGrant or self-renewal is in place. To confirm that the "
        "operator is running and that clients take up new tokens, run `credhealer status -A`.",
    ),
}
_TO_OBSERVE = (
    "In observe mode, credhealer changes no Secret and no Deployment, and still gives you metrics and "
    "alerts for credentials that are broken or about to expire."
)
_ISSUING_EVERYWHERE = (
    "These values create a ServiceAccount with cluster-admin in the workload cluster of every Cluster that "
    "has a short-lived token and has not opted out, now and in the future. To start with fewer, label "
    "them, and give that label as the value issuing.clusterSelector."
)
_LONG_TOKENS = (
    "An issued token must last twice as long as the provider's. A workload cluster that caps tokens below "
    "that, as AKS is reported to at 24 hours, gets the ServiceAccount but no token, and reports IssueFailed."
)
_LINKING_EVERYWHERE = (
    "These values add a tokenFile line to the kubeconfig of every Cluster that has a short-lived token, "
    "unless it has opted out or one of its readers would reject that line."
)


def _grouped(rows: Sequence[Row], now: float) -> dict[Need, list[Row]]:
    groups: dict[Need, list[Row]] = defaultdict(list)
    for row in rows:
        groups[need_of(row, now)].append(row)
    return {need: groups[need] for need in Need if need in groups}


def _values(groups: Mapping[Need, Sequence[Row]], now: float) -> dict[str, str]:
    """Returns the Helm values for the remedies that are needed, or an empty dict if none is."""
    values: dict[str, str] = {}
    issued = [row for need in _ISSUING for row in groups.get(need, ())]
    if issued:
        values |= {issued[0].inspectors["accounts"].chart_value: "true", "webhook.enabled": "true"}
        if any(row.subject.holds_issued_token for row in groups.get(Need.HEALED, ())):
            values["issuing.clusterSelector"] = ""  # the present one may leave these Clusters out
        if any((providers_life(row, now) or 0) > _LONGEST_LIFE_BY_DEFAULT for row in issued):
            values["issuing.tokenLife"] = f"{LONGEST_TOKEN_LIFE // 3600}h"
    if linked := groups.get(Need.TOKEN_FILE, ()):
        values[linked[0].inspectors["token_file"].chart_value] = "true"
        if any(use.reader is sveltos.READER for row in linked for use in row.subject.readers):
            values["consumers.presets.sveltos"] = "true"
        if any(map(needs_webhook_for_a_link, linked)):
            values["webhook.enabled"] = "true"
    if groups.keys() & {Need.GRANT, Need.GRANT_FROM_SECRET}:
        values["grants.enabled"] = "true"
    if Need.SELF_RENEWAL in groups:
        values["selfRenewal.enabled"] = "true"
    return {"mode": "heal", **values} if values else {}


def _headline(groups: Mapping[Need, Sequence[Row]]) -> str:
    if groups.keys() & _UNHEALED:
        return "This cluster needs credhealer: it has short-lived tokens that are not healed."
    if Need.MOVE in groups:
        return "This cluster is healed by token files, which newer releases of Cluster API refuse."
    if Need.SELF_RENEWAL in groups:
        return "This cluster needs credhealer: it has credentials that nothing renews."
    if Need.GRANT_FROM_SECRET in groups:
        return "This cluster can use credhealer: a grant can give its tools tokens that are renewed for them."
    if Need.NOT_RENEWING in groups:
        return "This cluster has Secrets that are labelled for self-renewal, and are not being renewed."
    if Need.ATTENTION in groups:
        return "This cluster has short-lived tokens that credhealer cannot heal as they are."
    if groups.keys() & {Need.HEALED, Need.LINKED}:
        return "This cluster is already healed by credhealer, and its Helm values need no change."
    if Need.UNKNOWN in groups:
        return "It is not yet clear whether this cluster needs credhealer."
    if Need.NO_REMEDY in groups:
        return (
            "There is nothing for credhealer to heal: no remedy fits the short-lived tokens that were found."
        )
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
    yield from _paragraph(explanation.format(caveat=rows[0].inspectors["token_file"].caveat), "  ")


def recommendation(rows: Sequence[Row], now: float, is_partial: bool = False) -> str:
    """Returns the advice for a whole cluster. `is_partial` says that the scan may have missed something."""
    groups = _grouped(rows, now)
    paragraphs = [[_headline(groups)]]
    paragraphs += [list(_section(need, found)) for need, found in groups.items() if need in _TEXTS]
    values = _values(groups, now)
    if values:
        paragraphs.append(["Install or upgrade the Helm chart with these values:", _flags(values)])
        paragraphs += [_paragraph(_ISSUING_EVERYWHERE)] if "issuing.enabled" in values else []
        paragraphs += [_paragraph(_LONG_TOKENS)] if "issuing.tokenLife" in values else []
        paragraphs += [_paragraph(_LINKING_EVERYWHERE)] if Need.TOKEN_FILE in groups else []
    elif rows and not groups.keys() & {Need.HEALED, Need.LINKED, Need.ATTENTION, Need.NOT_RENEWING}:
        paragraphs.append([*_paragraph(f"{_TO_OBSERVE} Its Helm value is:"), _flags({"mode": "observe"})])
    if any(row.fails(on_warning=False) and not _is_repaired_by_signing(row) for row in rows):
        paragraphs.append(["Fix the errors above in any case: no remedy repairs a broken credential."])
    if is_partial:
        paragraphs.append(
            ["The scan may have missed some Secrets or their readers, which could change this."]
        )
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _is_repaired_by_signing(row: Row) -> bool:
    errors = {note.reason for note in row.notes() if note.tone == "Error"}
    return errors == {Reason.CERTIFICATE_EXPIRED} and upkeep_of(row.subject) is Upkeep.SIGNING


def _flags(values: Mapping[str, str]) -> str:
    return "  " + " ".join(f"--set {name}={value}" for name, value in values.items())
