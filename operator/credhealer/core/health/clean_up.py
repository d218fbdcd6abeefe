"""The commands with which a person deletes what we made in a workload cluster."""

import shlex
from collections.abc import Iterable
from itertools import groupby

from credhealer.core import names


def of_account(name: str) -> str:
    """Returns the command that deletes an account and its rights."""
    kinds = "clusterrolebindings,rolebindings,clusterroles,serviceaccounts"
    return f"kubectl delete {kinds} -A -l {shlex.quote(f'{names.ACCOUNT_LABEL}={name}')}"


def of_token_secrets(keys: Iterable[str]) -> str:
    """Returns the command that deletes those Secrets, each given as namespace/name."""
    places = sorted(key.partition("/") for key in keys)
    return "; ".join(
        shlex.join(["kubectl", "delete", "secret", "-n", namespace, *(name for _, _, name in its)])
        for namespace, its in groupby(places, key=lambda one: one[0])
    )
