"""Runs login plugins through the `kubernetes` library, in a subprocess so that its 20 MiB are freed again."""

import base64
import json
import os
import ssl
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from datetime import datetime
from typing import Any

from credhealer.access.config import NoAccess
from credhealer.core.kubeconfig import Fields

PLUGIN_SECONDS = 60  # a plugin may have a cloud's login service to call
# The request goes in this variable: anyone can read arguments, and a plugin may prompt on standard input.
_REQUEST = "CREDHEALER_LOGIN_REQUEST"
_EXPIRED_JWT = "e30.eyJleHAiOjB9."


def log_in(cluster: Fields, user: Fields) -> Fields:
    """Runs the user's exec plugin or auth-provider, and returns the credential as kubeconfig user fields.

    The result has an `expiry` field if the plugin gave one. Raises NoAccess if the plugin fails.
    """
    request = [cluster if "provideClusterInfo" in user.get("exec", ()) else {}, user]
    is_attended = os.isatty(0) and os.isatty(2)
    with suppress(subprocess.SubprocessError, OSError, ValueError, TypeError, KeyError):
        answer = subprocess.check_output(
            [sys.executable, "-P", "-m", __name__],
            env=os.environ | {_REQUEST: json.dumps(request, default=lambda b: base64.b64encode(b).decode())},
            stdin=None if is_attended else subprocess.DEVNULL,
            stderr=None if is_attended else subprocess.DEVNULL,  # it may quote a token, so no log gets it
            timeout=None if is_attended else PLUGIN_SECONDS,
        )
        status = json.loads(answer)
        fields = {"token": status["token"]} if status.get("token") else {}
        if status.get("clientCertificateData") or not fields:
            fields["client-certificate-data"] = str.encode(status["clientCertificateData"])
            fields["client-key-data"] = str.encode(status["clientKeyData"])
        if expiry := status.get("expirationTimestamp"):
            fields["expiry"] = datetime.fromisoformat(expiry).timestamp()
        return fields
    raise NoAccess("The kubeconfig's login plugin gave no credential: try it with kubectl to see why.")


def _run_exec_plugin(cluster: Fields, plugin: Fields) -> Any:
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin["env"] = [{"value": "", **variable} for variable in plugin.get("env", ())]
    return ExecProvider(ConfigNode("exec", plugin), None, ConfigNode("cluster", cluster)).run()


def _ask_auth_provider(provider: Fields) -> Fields:
    import certifi
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config_from_dict

    # With no CA the library would not verify an OIDC issuer, and with no token it would not ask for one.
    authorities = ssl.get_default_verify_paths().cafile or certifi.where()
    defaults = {"idp-certificate-authority": authorities, "id-token": _EXPIRED_JWT}
    provider["config"] = defaults | provider.get("config", {})
    document = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {}}],
        "users": [{"name": "it", "user": {"auth-provider": provider}}],
    }
    configuration = Configuration()
    load_kube_config_from_dict(document, "it", configuration, persist_config=False)
    return {"token": configuration.api_key["BearerToken"].removeprefix("Bearer ")}


def _answer(cluster: Fields, user: Fields) -> str:
    if sys.platform != "win32":
        import resource

        _, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (ceiling, ceiling))  # lift the agent's memory cap
    with redirect_stdout(sys.stderr):  # the library lets a plugin talk to a person if this is a terminal
        if "exec" in user:
            return json.dumps(dict(_run_exec_plugin(cluster, user["exec"])))
        return json.dumps(_ask_auth_provider(user["auth-provider"]))


if __name__ == "__main__":
    with suppress(Exception):  # its text may quote a credential, and no answer means failure
        print(_answer(*json.loads(os.environ.pop(_REQUEST))))
