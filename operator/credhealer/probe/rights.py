"""Asks the server who a credential's user is, and whether that user may do anything.

Kubernetes lets every authenticated user make these reviews, and stores nothing of them.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from credhealer.probe.session import Session

_WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_RULES = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
_ACCESS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# What Kubernetes gives to every user, or to every ServiceAccount.
_EVERYONES_RESOURCES = re.compile(r"selfsubject\w*reviews|clustertrustbundles")
_EVERYONES_PATHS = re.compile(r"/(api|apis|healthz|livez|readyz|version|openapi|openid|\.well-known)(/.*)?")


async def user_name(session: Session) -> str:
    """Returns "" if the server does not say, as one before Kubernetes 1.28 does not."""
    match (await session.request("POST", _WHO, {})).json():
        case {"status": {"userInfo": {"username": str(name)}}}:
            return name
    return ""


async def has_no_rights(session: Session, namespaces: Sequence[str]) -> bool:
    """Returns True only if the server says so, for the whole cluster and for each of these namespaces."""
    for namespace in namespaces:
        # Most users may list pods, and the answer to this is far smaller than a list of their rules.
        attributes = {"namespace": namespace, "verb": "list", "resource": "pods"}
        match (await session.request("POST", _ACCESS, {"spec": {"resourceAttributes": attributes}})).json():
            case {"status": {"allowed": False, **rest}} if not rest.get("evaluationError"):
                pass
            case _:
                return False
        match (await session.request("POST", _RULES, {"spec": {"namespace": namespace}})).json():
            case {"status": dict(rules)} if _are_everyones(rules):
                pass
            case _:
                return False
    return True


def _are_everyones(rules: Mapping[str, Any]) -> bool:
    try:
        resources = [name for rule in rules.get("resourceRules") or () for name in rule["resources"]]
        paths = [path for rule in rules.get("nonResourceRules") or () for path in rule["nonResourceURLs"]]
        return all(map(_EVERYONES_RESOURCES.fullmatch, resources)) and all(
            map(_EVERYONES_PATHS.fullmatch, paths)
        )
    except (LookupError, TypeError):
        return False
