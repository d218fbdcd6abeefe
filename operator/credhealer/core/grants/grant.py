"""A grant as the operator uses it, and the Secret that it asks for."""

import base64
import json
import re
from collections.abc import Mapping
from typing import NamedTuple

import yaml

from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.api.selectors import Selector, matches, selector_from
from credhealer.core.api.times import duration
from credhealer.core.facts import CredentialFacts, Subject
from credhealer.core.grants.models import GrantSpec
from credhealer.core.kubeconfig import parse
from credhealer.core.link import token_file_form
from credhealer.core.sources import argo_cd
from credhealer.core.writes.mirror import TOKEN_KEY

_DEFAULT_NAMES = {"ArgoCD": "{namespace}-{cluster}", "Kubeconfig": "{cluster}-{grant}"}
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SECRET_NAME = re.compile(rf"(?=.{{1,253}}$){_DNS_LABEL}(\.{_DNS_LABEL})*")


class Endpoint(NamedTuple):
    server: str
    ca: bytes
    tls_name: str


class Grant(NamedTuple):
    name: str
    uid: str
    generation: int
    version: str  # changes with the spec, and when the grant is made again
    spec: GrantSpec
    selector: Selector
    life: int

    @property
    def is_for_argo_cd(self) -> bool:
        return self.spec.secret.format == "ArgoCD"

    @property
    def deletes_secrets(self) -> bool:
        """Whether a Secret is deleted when its token is revoked."""
        return self.spec.secret.deletion_policy == "Delete"

    def covers(self, subject: Subject) -> bool:
        cluster = subject.cluster
        return bool(
            cluster
            and subject.namespace in self.spec.clusters.namespaces
            and matches(self.selector, dict(cluster.all_labels))
        )

    def secret_key(self, source: Subject) -> str | None:
        """Returns "namespace/name" of a Cluster's Secret, or None if no Secret can have that name."""
        template = self.spec.secret
        name = self._filled(template.name or _DEFAULT_NAMES[template.format], source)
        return f"{template.namespace or source.namespace}/{name}" if _SECRET_NAME.fullmatch(name) else None

    def data_key(self, source: Subject) -> str:
        return self._filled(self.spec.secret.key or names.CLUSTER_SECRET_KEY, source)

    def labels(self, source: Subject) -> dict[str, str]:
        template, theirs = self.spec.secret, dict(source.cluster.all_labels if source.cluster else ())
        copied = {key: theirs[key] for key in template.copy_cluster_labels or () if key in theirs}
        marker = {argo_cd.SOURCE.label: argo_cd.SOURCE.label_value} if self.is_for_argo_cd else {}
        return copied | (template.labels or {}) | marker | {names.GRANT_LABEL: self.name}

    def data(self, source: Subject, endpoint: Endpoint, token: str) -> dict[str, bytes]:
        """Returns the keys that we keep in the Secret. Argo CD's `name` is not one: it is set only once."""
        ca = base64.b64encode(endpoint.ca).decode()
        if self.is_for_argo_cd:
            tls = _present({"caData": ca, "serverName": endpoint.tls_name})
            config = json.dumps({"bearerToken": token, "tlsClientConfig": {"insecure": False, **tls}})
            # Without `namespaces`, Argo CD would try to list everything in the cluster.
            data = {
                "server": endpoint.server,
                "config": config,
                "namespaces": ",".join(self.spec.access.namespaces or ()),
            }
            return {key: text.encode() for key, text in _present(data).items()}
        name = source.cluster_name or ""
        cluster = {
            "server": endpoint.server,
            "certificate-authority-data": ca,
            "tls-server-name": endpoint.tls_name,
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": _present(cluster)}],
            "users": [{"name": self.name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": self.name}}],
            "current-context": name,
        }
        # Quoted throughout, since Go reads more bare words as numbers than Python does.
        text = yaml.dump(kubeconfig, Dumper=yaml.CSafeDumper, default_style='"', width=-1).encode()
        mounted = {"relative": token_file_form(parse(text), f"./{TOKEN_KEY}"), TOKEN_KEY: token.encode()}
        return {self.data_key(source): text} | (mounted if self.spec.secret.token_file_keys else {})

    def content_digest(self, source: CredentialFacts, written: CredentialFacts) -> str:
        """Returns a digest that changes when the Secret needs a new token: after an edit of it, of its
        source's server or CA, or of what the grant puts into its data."""
        namespaces = self.spec.access.namespaces if self.is_for_argo_cd else None
        shape = (self.life, bool(self.spec.secret.token_file_keys), namespaces or None)
        parts = (source.destination, written.destination, written.issued_to, written.validity.end, shape)
        return names.short_digest(repr(parts))

    def _filled(self, template: str, source: Subject) -> str:
        return template.format(namespace=source.namespace, cluster=source.cluster_name, grant=self.name)


def _present(fields: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value}


def grant_of(manifest: Manifest) -> Grant:
    """Raises pydantic's ValidationError, which only a CRD of another release lets happen."""
    metadata, spec = manifest["metadata"], GrantSpec.model_validate(manifest["spec"])
    selector = selector_from(spec.clusters.selector.manifest()) if spec.clusters.selector else ()
    version = names.short_digest(metadata["uid"], str(metadata["generation"]))
    return Grant(
        metadata["name"],
        metadata["uid"],
        metadata["generation"],
        version,
        spec,
        selector,
        duration(spec.token_life or "24h"),
    )
