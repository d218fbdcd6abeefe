"""Which servers and cluster names Argo CD and Istio already know, so that a grant takes over none of them."""

from collections import Counter
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest, key_of
from credhealer.core.api.reasons import Reason
from credhealer.core.goyaml.scalars import base64_bytes
from credhealer.core.kubeconfig.address import server_digest
from credhealer.core.sources import argo_cd, istio
from credhealer.workload.client import WorkloadError

SELECTORS = (argo_cd.SOURCE.selector, istio.SOURCE.selector)
# In one namespace. That is room for 15,000 of Argo CD's clusters.
_MOST_CLAIMS = 30_000
_SERVER, _ARGO_NAME, _ISTIO_NAME = "server", "name in Argo CD", "name in Istio"


class Clash(WorkloadError):
    """A grant's Secret cannot be written without harm to another."""

    def __init__(self, reason: Reason, message: str, retry_after: float = 0) -> None:
        super().__init__(message, retry_after=retry_after)
        self.reason = reason


class _Claim(NamedTuple):
    namespace: str
    what: str
    digest: bytes


# Argo CD knows its own cluster by these, even without a Secret.
_BUILT_IN = {
    (_SERVER, server_digest("https://kubernetes.default.svc")),
    (_ARGO_NAME, server_digest("in-cluster")),
}


def _claims_of(secret: Manifest) -> tuple[_Claim, ...]:
    data, claimed = secret.get("data") or {}, []
    if argo_cd.SOURCE.labels(secret):
        texts = ((what, data.get(key)) for what, key in ((_SERVER, "server"), (_ARGO_NAME, "name")))
        claimed += [(what, base64_bytes(text).decode(errors="replace")) for what, text in texts if text]
    if istio.SOURCE.labels(secret):
        claimed += [(_ISTIO_NAME, key) for key in data]
    return tuple(_Claim(secret["metadata"]["namespace"], what, server_digest(text)) for what, text in claimed)


class Registrations:
    def __init__(self) -> None:
        self._by_secret: dict[str, tuple[_Claim, ...]] = {}
        self._by_claim: dict[_Claim, tuple[str, ...]] = {}
        self._counts: Counter[str] = Counter()
        self._overfull: set[str] = set()  # the namespaces of which not every claim is known

    def put(self, key: str, secret: Manifest | None) -> None:
        namespace = key.partition("/")[0]
        for claim in self._by_secret.pop(key, ()):
            self._counts[namespace] -= 1
            if others := tuple(other for other in self._by_claim.pop(claim, ()) if other != key):
                self._by_claim[claim] = others
        claims = _claims_of(secret) if secret else ()
        if self._counts[namespace] + len(claims) > _MOST_CLAIMS:
            self._overfull.add(namespace)
        elif claims:
            self._by_secret[key] = claims
            self._counts[namespace] += len(claims)
            for claim in claims:
                self._by_claim[claim] = (*self._by_claim.get(claim, ()), key)

    def check(self, secret: Manifest) -> None:
        """Raises Clash if that Secret would newly register a server or a name that is taken."""
        key = key_of(secret)
        for claim in (one for one in _claims_of(secret) if one not in self._by_secret.get(key, ())):
            reason = Reason.DUPLICATE_SERVER if claim.what == _SERVER else Reason.NAME_TAKEN
            if claim[1:] in _BUILT_IN:
                raise Clash(reason, f"Its {claim.what} is the one that stands for Argo CD's own cluster.")
            if holders := self._by_claim.get(claim):
                raise Clash(
                    reason,
                    f"The Secret {holders[0]} already has this cluster's {claim.what}, and only one of the "
                    "two would be used. If that Secret is for this cluster, have the grant adopt it.",
                )
            if claim.namespace in self._overfull:
                raise Clash(
                    Reason.TOO_LARGE, f"{claim.namespace} registers too many clusters to check for a clash."
                )
