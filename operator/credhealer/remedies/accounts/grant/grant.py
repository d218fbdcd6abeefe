"""A grant as the operator uses it, and the Secret that it asks for."""

import base64
import json
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import yaml

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation
from credhealer.core.api.selectors import Selector, matches, selector_from
from credhealer.core.api.times import duration
from credhealer.core.facts import CredentialFacts, TokenType
from credhealer.core.kubeconfig import parse
from credhealer.core.link import token_file_form
from credhealer.core.names import TOKEN_KEY
from credhealer.core.sources import argo_cd
from credhealer.remedies.accounts.grant.models import GrantSpec
from credhealer.remedies.accounts.grant.origin import Origin
from credhealer.remedies.accounts.state import Claim
from credhealer.workload.login import Login
from credhealer.workload.rights import Rights

_DEFAULT_NAMES = {"ArgoCD": "{namespace}-{cluster}", "Kubeconfig": "{cluster}-{grant}"}
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SECRET_NAME = re.compile(rf"(?=.{{1,253}}$){_DNS_LABEL}(\.{_DNS_LABEL})*")


class Grant(NamedTuple):
    name: str
    uid: str
    generation: int
    version: str  # changes with the spec, and when the grant is made again
    spec: GrantSpec
    selector: Selector
    claim: Claim
    revoke_annotation: str | None = None

    @property
    def is_for_argo_cd(self) -> bool:
        return self.spec.secret.format == "ArgoCD"

    @property
    def deletes_secrets(self) -> bool:
        """Whether a Secret is deleted when its token is revoked."""
        return self.spec.secret.deletion_policy == "Delete"

    def covers_cluster(self, cluster: Origin) -> bool:
        wanted = self.spec.clusters
        return bool(
            wanted
            and cluster.namespace in wanted.namespaces
            and cluster.name in (wanted.names or (cluster.name,))
            and matches(self.selector, dict(cluster.labels))
        )

    def secret_key(self, source: Origin) -> str | None:
        """Returns "namespace/name" of its Secret for that cluster, or None if that is no valid name."""
        template = self.spec.secret
        name = self._filled(template.name or _DEFAULT_NAMES[template.format], source)
        return f"{template.namespace or source.namespace}/{name}" if _SECRET_NAME.fullmatch(name) else None

    def data_key(self, source: Origin) -> str:
        return self._filled(self.spec.secret.key or names.CLUSTER_SECRET_KEY, source)

    def labels(self, source: Origin) -> dict[str, str]:
        template, theirs = self.spec.secret, dict(source.labels)
        copied = {key: theirs[key] for key in template.copy_cluster_labels or () if key in theirs}
        marker = {argo_cd.SOURCE.label: argo_cd.SOURCE.label_value} if self.is_for_argo_cd else {}
        return copied | (template.labels or {}) | marker | {names.GRANT_LABEL: self.name}

    def data_keys(self, source: Origin, unbound_namespaces: Collection[str]) -> tuple[str, ...]:
        """Returns the keys that we keep in the Secret. Argo CD's `name` is not one: it is set only once."""
        if self.is_for_argo_cd:
            return ("server", "config", *(["namespaces"] if self._namespaces(unbound_namespaces) else []))
        return (self.data_key(source), *(["relative", TOKEN_KEY] if self.spec.secret.token_file_keys else []))

    def data(
        self, source: Origin, server: Login, token: str, unbound_namespaces: Collection[str], proxy_url: str
    ) -> dict[str, bytes]:
        """Returns the values of those keys. `proxy_url` is one that a user has given Argo CD's Secret."""
        ca = base64.b64encode(server.ca).decode()
        if self.is_for_argo_cd:
            tls = {"insecure": False, **_present({"caData": ca, "serverName": server.tls_name})}
            config = json.dumps(
                {"bearerToken": token, "tlsClientConfig": tls, **_present({"proxyUrl": proxy_url})}
            )
            data = {
                "server": server.server,
                "config": config,
                "namespaces": self._namespaces(unbound_namespaces),
            }
            return {key: text.encode() for key, text in _present(data).items()}
        name = source.name
        cluster = {
            "server": server.server,
            "certificate-authority-data": ca,
            "tls-server-name": server.tls_name,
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
        """Returns the digest that the stored format has. Release 0.3.0 replaces a token unless it matches."""
        namespaces = self.spec.access.namespaces if self.is_for_argo_cd else None
        shape = (self.claim.life, bool(self.spec.secret.token_file_keys), namespaces or None)
        parts = (
            source.destination,
            written.destination,
            written.issued_to,
            (written.planned or written.validity).end,
            shape,
        )
        return names.short_digest(repr(parts))

    def _namespaces(self, unbound: Collection[str]) -> str:
        """Returns Argo CD's list. One namespace that it may not read would fail its whole cache."""
        return ",".join(one for one in self.spec.access.namespaces or () if one not in unbound)

    def _filled(self, template: str, source: Origin) -> str:
        return template.format(namespace=source.namespace, cluster=source.name, grant=self.name)


def _present(fields: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value}


def grant_of(manifest: Manifest) -> Grant:
    """Raises pydantic's ValidationError, which only a CRD of another release lets happen."""
    metadata, spec = manifest["metadata"], GrantSpec.model_validate(manifest["spec"])
    chosen = spec.clusters or spec.secrets
    selector = selector_from(chosen.selector.manifest()) if chosen and chosen.selector else ()
    version = names.short_digest(metadata["uid"], str(metadata["generation"]))
    access = spec.access
    rules = tuple(rule.manifest() for rule in access.rules or ())
    rights = Rights(access.cluster_role or "", rules, tuple(access.namespaces or ()))
    token_type = TokenType(spec.token_type or TokenType.TIME_BOUND)
    claim = Claim(rights, duration(spec.token_life or "24h"), version, metadata["uid"], token_type=token_type)
    revoke = annotation(manifest, names.REVOKE_ANNOTATION)
    return Grant(
        metadata["name"], metadata["uid"], metadata["generation"], version, spec, selector, claim, revoke
    )
