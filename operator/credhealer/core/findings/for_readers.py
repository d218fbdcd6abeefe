"""Adjusts the severity and wording of a kubeconfig's findings to the programs that read it."""

from collections.abc import Iterator

from credhealer.core.api.reasons import Reason
from credhealer.core.api.text import printable
from credhealer.core.extension.reader import NO_TRAITS, State, Trait
from credhealer.core.extension.source import MAY_BE_PROVIDED
from credhealer.core.facts import Finding, Severity, Subject
from credhealer.core.findings.in_plugins import in_brackets

# These trouble a controller, but not a person at a workstation.
_CONTROLLER_ONLY = (*MAY_BE_PROVIDED, Reason.INTERACTIVE_LOGIN, Reason.LOOPBACK_SERVER)
# Messages for Errors that are lowered to Warnings. The usual advice could remove what the reader relies on.
_WARNING_MESSAGES = {
    Reason.FILE_REFERENCE: "It refers to a file, which was not opened. It works only where that file is.",
    Reason.EXEC_PLUGIN: "It has an exec plugin, which was not run. It works only where that program is "
    "installed and allowed, as it is not by Cluster API or Flux.",
    Reason.AUTH_PROVIDER: "It has the oidc auth-provider. It works only in a program that has that built in, "
    "and can save a renewed token.",
    Reason.INTERACTIVE_LOGIN: "Signing in needs a person, unless its reader brings an identity of its own.",
    Reason.LOOPBACK_SERVER: "Its address works only on the machine, or in the pod, that it was made for.",
    Reason.NO_CREDENTIALS: "It holds no credential, so it works only if its reader has one of its own.",
}
_A_TOKEN = "Store a token or a client certificate in its place"
_EMBED = "Embed it: kubectl config view --raw --minify --flatten"
_REFUSALS = {
    Trait.TOKEN_FILE: (
        Reason.FILE_REFERENCE,
        "a tokenFile on any user",
        "Remove it, and keep the token inline",
    ),
    Trait.LINK: (
        Reason.FILE_REFERENCE,
        "the tokenFile that came with this copy",
        "Remove it, or copy the mirror",
    ),
    Trait.KEY_FILE: (Reason.FILE_REFERENCE, "a client certificate or key in a file", _EMBED),
    Trait.CA_FILE: (Reason.FILE_REFERENCE, "a CA in a file", _EMBED),
    Trait.EXEC: (Reason.EXEC_PLUGIN, "an exec plugin", _A_TOKEN),
    Trait.ONLY_A_PLUGIN: (Reason.EXEC_PLUGIN, "a plugin", _A_TOKEN),
    Trait.AUTH_PROVIDER: (Reason.AUTH_PROVIDER, "an auth-provider", _A_TOKEN),
    Trait.REMOVED_PLUGIN: (Reason.AUTH_PROVIDER, "an auth-provider other than oidc", _A_TOKEN),
    Trait.NO_VERIFICATION: (
        Reason.INSECURE_TRANSPORT,
        "insecure-skip-tls-verify",
        "Give the CA in its place",
    ),
    Trait.PASSWORD: (Reason.BASIC_AUTH, "a username and password", _A_TOKEN),
}


def for_readers(subject: Subject) -> list[Finding]:
    found = list(_tolerated(subject))
    if not any(one.reason is Reason.EXEC_PLUGIN for one in found):
        found += _missing_plugins(subject)
    for refusal in _refusals(subject):
        if not any(one.reason == refusal.reason and one.severity is Severity.ERROR for one in found):
            found = [*(one for one in found if one.reason != refusal.reason), refusal]
    return found


def in_its_words(finding: Finding, subject: Subject, which: str) -> Finding:
    message = finding.message
    for usual, own in subject.secret.source.words if subject.secret else ():
        message = message.replace(usual, own)
    return finding._replace(message=printable(which) + message)


def _tolerance(subject: Subject) -> tuple[tuple[Reason, ...], tuple[Reason, ...]]:
    """Returns the reasons that are no fault for this subject, and those that are only a Warning."""
    if subject.secret is None:
        return (), _CONTROLLER_ONLY
    source = subject.secret.source
    is_shared = any(use.reader.name != source.name for use in subject.uses)
    return ((), MAY_BE_PROVIDED) if is_shared and source.doubtful else (source.normal, source.doubtful)


def _tolerated(subject: Subject) -> Iterator[Finding]:
    traits = subject.credential.traits if subject.credential else NO_TRAITS
    for finding in subject.inspection.findings if subject.inspection else ():
        reason, (normal, doubtful) = finding.reason, _tolerance(subject)
        if reason in normal:
            continue
        is_hopeless = reason is Reason.AUTH_PROVIDER and Trait.REMOVED_PLUGIN in traits
        if reason in doubtful and finding.severity is Severity.ERROR and not is_hopeless:
            yield Finding(reason, Severity.WARNING, _WARNING_MESSAGES.get(reason, finding.message))
        elif reason is Reason.LOOPBACK_SERVER and subject.management_on_loopback:
            yield finding._replace(severity=Severity.WARNING)
        else:
            yield finding


def _missing_plugins(subject: Subject) -> Iterator[Finding]:
    plugin = subject.credential.plugin if subject.credential else ""
    for reader in (use.reader for use in subject.readers if plugin):
        if reader.plugins and plugin not in reader.plugins:
            message = (
                f"It signs in with an exec plugin{in_brackets(plugin)} that {reader.name}'s stock image does "
                f"not have. Unless you have added that program to its pods, use {reader.plugins[0]}, or "
                "store a token."
            )
            yield Finding(Reason.EXEC_PLUGIN, Severity.WARNING, message)


def _refusals(subject: Subject) -> Iterator[Finding]:
    if not (subject.credential and subject.secret):
        return
    # For a linkable Secret the link rules handle our link, and an Error would block the mirror.
    is_ours = subject.secret.source.allows_links
    traits = subject.credential.traits & ~Trait.LINK if is_ours else subject.credential.traits
    anywhere = traits | subject.credential.unused_traits
    for use in subject.readers if anywhere else ():
        for trait in anywhere & use.reader.refuses:
            reason, what, remedy = _REFUSALS[trait]
            if trait not in traits:
                what += ", even on a user or cluster that the current context does not name"
                remedy = "Keep only the current context: kubectl config view --raw --minify"
            who = f"{use.by} reads it, and {use.reader.name}" if use.reference else use.reader.name
            if use.state is State.READY:
                message = f"{who} refuses {what} by default. That object is Ready, so a setting may allow it."
            else:
                message = f"{who} refuses {what}. {remedy}."
            is_sure = use.state is not State.READY and (not is_ours or reason is Reason.FILE_REFERENCE)
            yield Finding(reason, Severity.ERROR if is_sure else Severity.WARNING, printable(message))
