"""Findings about exec plugins and auth-providers, from their settings alone. Nothing is ever run."""

import re
from collections.abc import Iterator
from itertools import pairwise

from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Finding, Severity
from credhealer.core.kubeconfig import Fields

_USE_A_TOKEN = "Store a token or a client certificate in its place, and have its producer renew it."
# A message names a command only from this list: any other text in a kubeconfig may be a credential.
_KNOWN_COMMANDS = (
    *("aws", "aws-iam-authenticator", "doctl", "gcloud", "gke-gcloud-auth-plugin", "kubectl", "kubelogin"),
    *("kubectl-oidc_login", "oci", "pinniped", "rancher", "tsh"),
    *("argocd", "argocd-k8s-auth", "az", "bash", "cat", "curl", "echo", "env", "printf", "sh"),
)
UNNAMED = "another"
_SUCCESSORS = {
    "azure": "kubelogin convert-kubeconfig",
    "gcp": "gke-gcloud-auth-plugin",
    "openstack": "client-keystone-auth",
}


def plugin_findings(user: Fields) -> Iterator[Finding]:
    plugin, provider = user.get("exec"), user.get("auth-provider")
    # With a token or a certificate beside it, client-go does not call the plugin.
    is_needed = not user.keys() & {"token", "tokenFile", "client-certificate", "client-certificate-data"}
    if is_needed and ((plugin and _plugin_prompts(plugin)) or (provider and _provider_prompts(provider))):
        message = (
            f"Signing in needs a person, at a browser or a prompt, and a controller has none. {_USE_A_TOKEN}"
        )
        yield Finding(Reason.INTERACTIVE_LOGIN, Severity.ERROR, message)
    if plugin:
        named = in_brackets(plugin_name(plugin))
        message = (
            f"The user has an exec plugin{named}, which was not run. Flux drops it, and Cluster API 1.14 "
            f"rejects it. {_USE_A_TOKEN if is_needed else 'Remove it: the user has another credential.'}"
        )
        yield Finding(Reason.EXEC_PLUGIN, Severity.ERROR, message)
    if provider:
        name = provider["name"]
        if name == "oidc":
            fault = "the oidc auth-provider, which cannot save a renewed token to a Secret"
            message = f"The user has {fault}. Cluster API 1.14 rejects it. {_USE_A_TOKEN}"
        else:
            fault = f"the {name} auth-provider, which client-go has removed"
            fault = fault if name in _SUCCESSORS else "an auth-provider that client-go does not know"
            successor = _SUCCESSORS.get(name, "its exec plugin")
            remedy = f"For kubectl, use {successor}; for a controller, a token or a client certificate"
            message = f"The user has {fault}. {remedy}."
        yield Finding(Reason.AUTH_PROVIDER, Severity.ERROR, message)


def plugin_name(plugin: Fields) -> str:
    """Returns the name of an exec plugin's program if that is a well-known one, and otherwise UNNAMED."""
    command = _command(plugin)
    return next((known for known in _KNOWN_COMMANDS if known == command), UNNAMED)


def in_brackets(name: str) -> str:
    return "" if name == UNNAMED else f" ({name})"


def _command(plugin: Fields) -> str:
    return str(re.split(r"[/\\]", plugin["command"][-100:])[-1]).lower().removesuffix(".exe")


def _option(arguments: list[str], *flags: str) -> str | None:
    """Returns the last value given as `--flag value` or `--flag=value`, or None if there is none."""
    found = None
    for argument, following in pairwise([*arguments, ""]):
        flag, equals, value = argument.partition("=")
        if flag in flags:
            found = value if equals else following
    return found


def _plugin_prompts(plugin: Fields) -> bool:
    command, arguments = _command(plugin), plugin.get("args", [])
    if plugin.get("interactiveMode") == "Always":
        return True
    # Two unrelated programs are called kubelogin. This is the one for any OIDC issuer.
    if _option(arguments, "--oidc-issuer-url") is not None:
        is_unattended = _option(arguments, "--grant-type") == "client-credentials"
        return not (is_unattended or _option(arguments, "--password"))
    if command == "kubelogin":
        environment = {variable.get("name"): variable.get("value") for variable in plugin.get("env", [])}
        method = environment.get("AAD_LOGIN_METHOD") or _option(arguments, "--login", "-l")
        return method in (None, "devicecode", "interactive")
    return command == "pinniped" and arguments[:2] == ["login", "oidc"]


def _provider_prompts(provider: Fields) -> bool:
    cached = provider.get("config", {})
    has_token = any(cached.get(name) for name in ("access-token", "id-token", "refresh-token"))
    return provider["name"] in ("azure", "oidc") and not has_token
