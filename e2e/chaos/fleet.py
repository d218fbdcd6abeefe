"""The clusters of a chaos run, whose providers rotate all the time and remember what they wrote."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from e2e.chaos.writes import JudgedApi, Report, less_link
from e2e.local import manifests
from e2e.local.api import ApiError
from e2e.local.eks import LIFETIME, eks_token
from e2e.local.manifests import Manifest, secret_value
from e2e.local.plane import ControlPlane
from e2e.local.producers import Applier
from e2e.local.provider import Provider, Style

MARKER = "CANARY" * 12  # planted in every token
MIRRORED, STRICT, MOVING = "mirrored", "strict", "moving"
APPLIED = APPLIED_OFTEN, APPLIED_SELDOM = "applied-often", "applied-seldom"


@dataclass
class Member:
    provider: Provider
    period: float
    control: Provider | None  # the same tokens in a Secret that is never linked
    rotated: float = 0


class Fleet:
    def __init__(self, plane: ControlPlane, namespace: str, report: Report) -> None:
        self.lock = threading.RLock()  # held for any change to the fleet, and while the server is down
        self.members: dict[str, Member] = {}
        self.issued: dict[str, tuple[str, int, str]] = {}  # by token: its cluster, incarnation and server
        self.live: set[str] = set()  # the tokens that are in a Secret, or on their way there
        self.bad: set[str] = set()  # those that no server would take
        self.rotations = 0
        self._resting = False
        self._plane, self._namespace, self._report = plane, namespace, report
        self._incarnation: dict[str, int] = {}
        self._passing = 0
        self.api = JudgedApi.from_kubeconfig(plane.kubeconfig)
        self.api.report = report
        # These make a consumer reconnect every few seconds, and a stale file lock it out.
        self._add("brief-a", "aws", lifetime=8, period=2, polled=True)
        self._add("brief-b", "gcp", lifetime=8, period=2, polled=True)
        self._add("brief-c", "gcp", lifetime=8, period=2, polled=True)
        # These outlast client-go's 50 s cache, so that a healed consumer need not reconnect.
        self._add("steady-a", "aws", lifetime=70, period=5, polled=True)
        self._add("steady-b", "gcp", lifetime=70, period=5, polled=True)
        # These hardly rotate, so that nothing covers up for a missed event.
        self._add(MIRRORED, "aws", annotations={"credhealer.io/mirror": "true"})
        self._add(STRICT, "aws", annotations={"credhealer.io/mirror": "true"})
        self._add(MOVING, "gcp")
        self._add("passing-0", "aws")
        # These apply without force. The second leaves it to credhealer to take its link out.
        self._add(APPLIED_OFTEN, "gcp", period=2)
        self._add(APPLIED_SELDOM, "gcp")
        self.create_flux_reader()

    def _add(
        self,
        name: str,
        style: Style,
        lifetime: float = LIFETIME,
        period: float = 300,
        polled: bool = False,
        annotations: Manifest | None = None,
    ) -> None:
        def create(name: str, annotations: Manifest) -> Provider:
            plane, kind = self._plane, Applier if name in APPLIED else Provider
            provider = kind(self.api, self._namespace, name, plane.server, plane.ca, style)
            return provider.create(annotations=annotations)

        control = create(f"{name}-control", {"credhealer.io/link": "never"}) if polled else None
        member = self.members[name] = Member(create(name, annotations or {}), period, control)
        for provider in self._providers_of(member):
            provider.lifetime = lifetime
            self._expect(provider, provider.token)
        self.rotate(name)

    def providers(self) -> list[Provider]:
        return [provider for member in list(self.members.values()) for provider in self._providers_of(member)]

    def _providers_of(self, member: Member) -> list[Provider]:
        return [member.provider, member.control] if member.control else [member.provider]

    def _expect(self, provider: Provider, token: str) -> None:
        self.issued[token] = (provider.name, self._incarnation.get(provider.name, 0), provider.server)
        self.live.add(token)

    def rotate_due(self) -> None:
        with self.lock:
            for name, member in self.members.items():
                if not self._resting and time.monotonic() - member.rotated >= member.period:
                    self.rotate(name)

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Nothing rotates, and no token expires. The clusters that hardly rotate are not touched."""
        polled = {name: member for name, member in self.members.items() if member.control}
        with self.lock:
            self._resting = True
            for name in polled:
                self.rotate(name, LIFETIME)
        yield
        for member in polled.values():
            member.rotated = 0
            for provider in self._providers_of(member):
                self._plane.tokens.allow(
                    provider.token, provider.lifetime
                )  # it now ends as soon as any other
        self._resting = False

    def rotate(self, name: str, lifetime: float | None = None) -> None:
        with self.lock:
            member = self.members[name]
            for provider in self._providers_of(member):
                self.check_last_write(provider)
                before, token = provider.token, eks_token(lifetime or provider.lifetime, MARKER)
                self._expect(provider, token)
                with suppress(ApiError):  # its client has reported it
                    provider.rotate(token)
                self.live -= {before, token} - {provider.token}
            member.rotated = time.monotonic()
            self.rotations += 1

    @contextmanager
    def spoiled(self, name: str, bad_token: str) -> Iterator[None]:
        """That cluster and its control hold a bad token, and their last good ones may stay in their files."""
        member = self.members[name]
        with self.lock:
            self.bad.add(bad_token)
            kept = {provider.token for provider in self._providers_of(member)}
            for provider in self._providers_of(member):
                provider.rotate(bad_token)
            member.rotated = float("inf")
        try:
            yield
        finally:
            self.rotate(name)
            self.live -= kept

    def is_linked_at_admission(self) -> bool:
        """Rotates a token, and tells whether that very write was stored with a link."""
        with self.lock:
            before = self.api.linked_writes
            self.rotate(APPLIED_OFTEN)
            return self.api.linked_writes > before

    def check_last_write(self, provider: Provider) -> None:
        """Only its provider changes more than the link, so any other difference is a write that was lost."""
        secret = provider.secret()
        same = less_link(secret_value(secret)) == less_link(provider.written)
        if provider.style == "aws":
            same = same and secret_value(secret, "token-file") == provider.token.encode()
        if not same:
            self._report("lost-write", f"{provider.secret_name} is not what its provider last wrote")

    def move(self, name: str) -> None:
        """Copies a Secret as it is, link and all, under a new UID, as `clusterctl move` does."""
        with self.lock:
            provider = self.members[name].provider
            api, secret = provider.api, provider.secret()
            api.delete("Secret", self._namespace, provider.secret_name)
            for key in ("uid", "resourceVersion", "creationTimestamp", "managedFields"):
                secret["metadata"].pop(key, None)
            api.create(secret, fieldManager="clusterctl")
            self._incarnation[name] = self._incarnation.get(name, 0) + 1
            self.issued[provider.token] = (name, -1, provider.server)  # it is rightly in both files

    def change_endpoint(self, name: str) -> None:
        with self.lock:
            provider, port = self.members[name].provider, self._plane.port
            provider.server = f"https://localhost:{port}" if "127." in provider.server else self._plane.server
            self.rotate(name)

    def replace_passing(self) -> None:
        """Deletes one cluster for good, and creates another."""
        with self.lock:
            gone = self.members.pop(f"passing-{self._passing}").provider
            gone.api.delete("Secret", self._namespace, gone.secret_name)
            gone.api.delete("Secret", self._namespace, gone.user_secret_name)
            gone.api.delete("Cluster", self._namespace, gone.name)
            self.live.discard(gone.token)
            self._passing += 1
            self._add(f"passing-{self._passing}", "aws")

    def create_clusters(self) -> None:
        for provider in self.providers():
            provider.api.apply(
                manifests.cluster(
                    self._namespace, provider.name, self._plane.server, control_plane=provider.owner
                )
            )

    def create_flux_reader(self) -> None:
        self._plane.api.apply(manifests.flux_object(self._namespace, "apps", f"{STRICT}-kubeconfig"))
