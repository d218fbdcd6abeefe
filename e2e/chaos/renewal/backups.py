"""Backs up the management cluster's Secrets and reports, and restores those of one reader and its control."""

from typing import NamedTuple

from e2e.chaos.rig import FLEET
from e2e.local.api import Api
from e2e.local.manifests import Manifest

_REPORT = "CredentialHealth"


class Backup(NamedTuple):
    secrets: dict[str, Manifest]
    reports: dict[str, Manifest]


def take(api: Api) -> Backup:
    return Backup(
        *({one["metadata"]["name"]: one for one in api.items(kind, FLEET)} for kind in ("Secret", _REPORT))
    )


def restore(api: Api, backup: Backup, name: str, with_report: bool, in_place: bool) -> None:
    """Writes over the objects, or else deletes them and makes them again, which gives them new UIDs."""
    secret, report = _portable(backup.secrets[name]), backup.reports.get(name)
    if in_place:
        api.update(secret, fieldManager="restore")
    else:
        api.delete("Secret", FLEET, name)
        api.create(secret, fieldManager="restore")
    if not with_report:
        return
    if not (report and in_place) and api.find(_REPORT, FLEET, name):
        api.delete(_REPORT, FLEET, name)
    if report:
        if not in_place:
            api.create(_portable(report))
        patch = [{"op": "add", "path": "/status", "value": report["status"]}]
        api.patch(_REPORT, FLEET, name, patch, "status", "application/json-patch+json")


def _portable(manifest: Manifest) -> Manifest:
    kept = ("namespace", "name", "labels", "annotations")
    return manifest | {"metadata": {key: one for key, one in manifest["metadata"].items() if key in kept}}
