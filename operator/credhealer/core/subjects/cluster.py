"""Reads a Cluster API Cluster, v1beta1 or v1beta2."""

import hashlib
import sys
from typing import Any

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation, api_group, kind_and_name
from credhealer.core.facts import ClusterFacts
from credhealer.core.kubeconfig.address import host_and_port, parse_address
from credhealer.core.limits import MOST_CLUSTER_LABELS

# Rancher gives this to every Cluster, and reaches them through its own proxy.
_PLACEHOLDER_ENDPOINT = "localhost:6443"
# Only its message tells a new Cluster's RemoteConnectionProbe from one that has failed.
_YET_TO_TRY = "Remote connection not established yet"


def _part(parent: Manifest, key: str) -> Manifest:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def secret_name_of(cluster_name: str) -> str:
    """Returns the name of a Cluster's kubeconfig Secret, which is also the name of its report.

    If that would be too long for a Secret, it returns a shortened name for the report.
    """
    name = cluster_name + names.CLUSTER_SECRET_SUFFIX
    if len(name) <= names.LONGEST_NAME:
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
    return f"{cluster_name[:200].rstrip('.')}{digest}{names.CLUSTER_SECRET_SUFFIX}"


def cluster_facts(
    manifest: Manifest, label_keys: tuple[str, ...] = (), keep_labels: bool = False
) -> ClusterFacts:
    metadata, spec = manifest["metadata"], _part(manifest, "spec")
    control_plane, labels = _part(spec, "controlPlaneRef"), _part(metadata, "labels")
    is_in_same_namespace = control_plane.get("namespace") in (None, "", metadata.get("namespace"))
    endpoint = _endpoint(_part(spec, "controlPlaneEndpoint"))
    has_too_many = len(labels) > MOST_CLUSTER_LABELS
    probes = _connection_probes(_part(manifest, "status"))
    return ClusterFacts(
        name=metadata.get("name", ""),
        endpoint=None if endpoint == _PLACEHOLDER_ENDPOINT else endpoint,
        provisioned=_provisioned(_part(manifest, "status")),
        paused=spec.get("paused") is True or annotation(manifest, names.PAUSED_ANNOTATION) is not None,
        deleting=bool(metadata.get("deletionTimestamp")),
        link_annotation=annotation(manifest, names.LINK_ANNOTATION),
        mirror_annotation=annotation(manifest, names.MIRROR_ANNOTATION),
        revoke_annotation=annotation(manifest, names.REVOKE_ANNOTATION),
        control_plane=kind_and_name(control_plane) if control_plane.get("name") else None,
        control_plane_group=api_group(control_plane) if is_in_same_namespace else None,
        is_connected=_is_connected(probes),
        is_yet_to_try=any(probe.get("message") == _YET_TO_TRY for probe in probes),
        labels=tuple((key, labels[key]) for key in label_keys if labels.get(key)),
        uid=metadata.get("uid", "") if keep_labels else "",
        all_labels=_interned(labels) if keep_labels else (),
        further_labels=hash(frozenset(labels.items())) if keep_labels and has_too_many else 0,
    )


def _interned(labels: Manifest) -> tuple[tuple[str, str], ...]:
    return tuple((sys.intern(key), sys.intern(labels[key])) for key in sorted(labels)[:MOST_CLUSTER_LABELS])


def _conditions(status: Manifest, type_: str) -> list[Manifest]:
    conditions: Any = status.get("conditions")
    return [
        condition
        for condition in (conditions if isinstance(conditions, list) else ())
        if isinstance(condition, dict) and condition.get("type") == type_
    ]


def _connection_probes(status: Manifest) -> list[Manifest]:
    """Returns the RemoteConnectionProbe conditions, which v1beta1 keeps under `status.v1beta2`."""
    parts = (status, _part(status, "v1beta2"))
    return [probe for part in parts for probe in _conditions(part, "RemoteConnectionProbe")]


def _is_connected(probes: list[Manifest]) -> bool | None:
    statuses = [probe.get("status") for probe in probes]
    return False if "False" in statuses else True if "True" in statuses else None


def _endpoint(endpoint: Manifest) -> str | None:
    host, port = endpoint.get("host"), endpoint.get("port")
    if not isinstance(host, str):
        return None
    # Providers write a bare host, a bare IPv6 address, or a whole URL whose own port comes first.
    address = parse_address(host.rpartition("://")[2]) or parse_address(f"[{host}]")
    return address and host_and_port(address.host, address.port or (port if type(port) is int else None))


def _provisioned(status: Manifest) -> bool:
    """Returns whether the Cluster's control plane is initialized.

    The phase is only a fallback, because it turns Provisioned before the control plane writes its Secret.
    """
    signs = [one.get("status") == "True" for one in _conditions(status, "ControlPlaneInitialized")]
    flags = (_part(status, "initialization").get("controlPlaneInitialized"), status.get("controlPlaneReady"))
    signs += [flag is True for flag in flags if flag is not None]
    return any(signs) if signs else status.get("phase") == "Provisioned"
