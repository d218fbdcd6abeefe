"""The kinds of object that credhealer reads or writes, and their paths in the API."""

from typing import Any, NamedTuple
from urllib.parse import quote

from credhealer.core import names
from credhealer.core.extension.reader import Kind

Manifest = dict[str, Any]


class Resource(NamedTuple):
    group: str
    version: str  # empty for another project's CRD: `Api.discover` finds the served one
    plural: str

    @property
    def is_custom(self) -> bool:
        return self.group not in ("", "apps", "coordination.k8s.io", "admissionregistration.k8s.io")

    def path(self, namespace: str | None, name: str = "", subresource: str = "") -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        path = f"{root}/namespaces/{namespace}/{self.plural}" if namespace else f"{root}/{self.plural}"
        if name:
            path += f"/{quote(name, safe='')}"
        return f"{path}/{subresource}" if subresource else path


SECRETS = Resource("", "v1", "secrets")
NAMESPACES = Resource("", "v1", "namespaces")
PODS = Resource("", "v1", "pods")
EVENTS = Resource("", "v1", "events")
DEPLOYMENTS = Resource("apps", "v1", "deployments")
STATEFUL_SETS = Resource("apps", "v1", "statefulsets")
CONFIG_MAPS = Resource("", "v1", "configmaps")
LEASES = Resource("coordination.k8s.io", "v1", "leases")
WEBHOOK_CONFIGURATIONS = Resource("admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations")
ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "subjectaccessreviews")
CREDENTIAL_HEALTHS = Resource(names.GROUP, names.VERSION, names.PLURAL)
CREDENTIAL_GRANTS = Resource(names.GROUP, names.VERSION, names.GRANT_PLURAL)
CLUSTERS = Resource("cluster.x-k8s.io", "", "clusters")


def resource_of(kind: Kind) -> Resource:
    return Resource(kind.group, "", kind.plural)


def revision(resource_version: str) -> int:
    """Returns a resourceVersion as a number, by which to order two of them, or 0 if it is not one."""
    return int(resource_version) if resource_version.isdecimal() else 0


def is_older(manifest: Manifest, known_version: str) -> bool:
    return 0 < revision(manifest["metadata"]["resourceVersion"]) < revision(known_version)
