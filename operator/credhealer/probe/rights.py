"""Asks the server who a credential's user is, and whether that user may do anything.

Kubernetes lets every authenticated user make these reviews, and stores nothing of them.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from credhealer.probe.session import Session

_WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_RULES = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
_ACCESS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# What Kubernetes gives to every user, or to every ServiceAccount.
_EVERYONES_RESOURCES = re.compile(r"selfsubject\w*reviews|clustertrustbundles")
_CALICO = ["projectcalico.org"]  # it passes its policies through for every user, and then decides itself
_EVERYONES_PATHS = re.compile(r"/(api|apis|healthz|livez|readyz|version|openapi|openid|\.well-known)(/.*)?")


async def user_name(session: Session) -> str:
    """Returns "" if the server does not say, as one before Kubernetes 1.28 does not."""
    match (await session.request("POST", _WHO, {})).json():
        case {"status": {"userInfo": {"username": str(name)}}}:
            return name
    return ""


class Rights(Enum):
    SOME = auto()  # or the server does not say
    NONE = auto()
    NONE_LISTED = auto()  # and it may not list pods, but an authorizer such as a cloud's IAM lists no rules


async def rights_in(session: Session, namespaces: Sequence[str]) -> Rights:
    """Returns what the user may do in the whole cluster, and in any of these namespaces."""
    found = Rights.NONE
    for namespace in namespaces:
        # Most users may list pods, and the answer to this is far smaller than a list of their rules.
        attributes = {"namespace": namespace, "verb": "list", "resource": "pods"}
        match (await session.request("POST", _ACCESS, {"spec": {"resourceAttributes": attributes}})).json():
            case {"status": {"allowed": False, **rest}} if not rest.get("evaluationError"):
                pass
            case _:
                return Rights.SOME
        match (await session.request("POST", _RULES, {"spec": {"namespace": namespace}})).json():
            case {"status": dict(rules)} if _are_everyones(rules):
                found = Rights.NONE_LISTED if rules.get("incomplete") else found
            case _:
                return Rights.SOME
    return found


def _are_everyones(rules: Mapping[str, Any]) -> bool:
    try:
        own = (rule for rule in rules.get("resourceRules") or () if rule.get("apiGroups") != _CALICO)
        resources = [name for rule in own for name in rule["resources"]]
        paths = [path for rule in rules.get("nonResourceRules") or () for path in rule["nonResourceURLs"]]
        return all(map(_EVERYONES_RESOURCES.fullmatch, resources)) and all(
            map(_EVERYONES_PATHS.fullmatch, paths)
        )
    except (LookupError, TypeError, AttributeError):
        return False
