"""Makes the labelled Secrets of each kind, each with an unlabelled twin as its control."""

import functools
import time
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from e2e.chaos.killing import KillingRig
from e2e.chaos.rig import FLEET
from e2e.local import manifests
from e2e.local.hand_made import HandMadeAccount
from e2e.local.pki import DAY

LIFE = 90 * DAY  # of every token, and the default of --self-renewal-token-life


class Kind(StrEnum):
    TIME_BOUND = "time-bound token"
    SECRET_BASED = "Secret-based token"
    ADMINISTRATORS = "administrator's certificate"
    OVERDUE = "Cluster's overdue certificate"
    EXPIRED = "Cluster's expired certificate"


# The start and end of each kind's first certificate, in LIFEs from the real time. The overdue one has so long
# a life that the server accepts it all through the story, and that its successor never falls due.
_VALIDITY = {Kind.ADMINISTRATORS: (-2, 0.1), Kind.OVERDUE: (-5, 0.1), Kind.EXPIRED: (-1.9, -0.9)}


class Credential(NamedTuple):
    token: str = ""
    certificate: str = ""  # this and the key are encoded as in a kubeconfig
    key: str = ""

    @property
    def user(self) -> manifests.Manifest:
        pair = {"client-certificate-data": self.certificate, "client-key-data": self.key}
        return {"token": self.token} if self.token else pair

    def __repr__(self) -> str:
        return "a credential"


@functools.cache
def credential_in(value: str) -> Credential:
    """`value` is a kubeconfig as a Secret's data has it."""
    user = manifests.user_of(manifests.secret_value({"data": {"value": value}}))
    return Credential(*(user.get(key, "") for key in ("token", "client-certificate-data", "client-key-data")))


@dataclass(eq=False)
class Reader:
    name: str
    kind: Kind
    secret: str
    control: str
    original: Credential
    history: list[str] = field(default_factory=list)  # the kills and restores that it has suffered
    outdated: set[Credential] = field(default_factory=set)  # what the operator has to replace
    is_revoked: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({'; '.join([self.kind, *self.history])})"


class Readers:
    def __init__(self, rig: KillingRig) -> None:
        self.all: list[Reader] = []
        self._rig, self._account = rig, HandMadeAccount(rig.workload)
        self._certificates = {}
        for kind, (start, end) in _VALIDITY.items():
            pair = rig.workload.authority.client(
                start=time.time() + start * LIFE, end=time.time() + end * LIFE
            )
            self._certificates[kind] = Credential("", *map(manifests.encode, pair))

    def add(self, kind: Kind) -> Reader:
        """The Secret does not have its label yet."""
        name, twin = (f"{role}-{len(self.all):03}" for role in ("reader", "control"))
        original = self._make(kind, name)
        secrets = self._store(kind, name, original), self._store(kind, twin, self._make(kind, twin))
        self.all.append(Reader(name, kind, *secrets, original, outdated={original}))
        return self.all[-1]

    def _make(self, kind: Kind, name: str) -> Credential:
        if kind is Kind.TIME_BOUND:
            return Credential(self._account.time_bound_token(LIFE))
        if kind is Kind.SECRET_BASED:
            return Credential(self._account.secret_based_token(name))
        return self._certificates[kind]

    def _store(self, kind: Kind, name: str, credential: Credential) -> str:
        rig, authority = self._rig, self._rig.workload.authority
        # The path tells the proxy which Secret a request is for.
        value = manifests.kubeconfig(f"{rig.to_workload.server}/{name}", rig.workload.ca, credential.user)
        secret = manifests.secret(FLEET, name, {"value": value})
        if kind in (Kind.OVERDUE, Kind.EXPIRED):
            rig.api.create(manifests.cluster(FLEET, name))
            ca = {"tls.crt": authority.certificate, "tls.key": authority.key}
            rig.api.create(manifests.secret(FLEET, f"{name}-ca", ca, labels={manifests.CLUSTER_LABEL: name}))
            secret = manifests.cluster_secret(FLEET, name, value)
        return str(rig.api.create(secret)["metadata"]["name"])
