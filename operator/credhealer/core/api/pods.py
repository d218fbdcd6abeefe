"""Reads pods."""

from credhealer.core.api.metadata import Manifest


def selects(deployment: Manifest, pod: Manifest) -> bool:
    selector, labels = deployment["spec"]["selector"], pod["metadata"].get("labels") or {}
    for term in selector.get("matchExpressions") or ():
        holds = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        if holds != (term["operator"] in ("In", "Exists")):
            return False
    return bool((selector.get("matchLabels") or {}).items() <= labels.items())


def has_ended(pod: Manifest) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_active(pod: Manifest) -> bool:
    return not has_ended(pod) and "deletionTimestamp" not in pod["metadata"]
