"""Nothing is sped up: 15-minute tokens and role sessions, the provider's default resync, and true clocks.

Issued tokens run with the webhook, as the manual recommends, and with default flags. The one exception is
`--probe-allow`, since every server here is on loopback.
"""

from collections.abc import Iterator

from e2e.local.eks import LIFETIME
from e2e.local.provider import wait_for_condition
from e2e.stack import say
from e2e.stack.alerts import Alerts
from e2e.stack.claims import Claim, claim
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install
from e2e.stack.site import Site
from e2e.stack.stack import Stack

MINUTES = 40
_CLUSTERS_EACH = 3
_AGAINST = "with link: never"


class _Group:
    """Clusters that are treated alike. Each group has its own install, and so its own alerts."""

    def __init__(self, site: Site, name: str, link: str | None = None, is_issued: bool = False) -> None:
        self.name, self._is_issued = name, is_issued
        self.clusters = [
            EksCluster(
                name, f"{name}-{number}", site.plane, link, has_role=is_issued, has_agent=not is_issued
            )
            for number in range(1, _CLUSTERS_EACH + 1)
        ]

    def install(self, stack: Stack) -> None:
        site, is_issued = stack.site, self._is_issued
        self._stack = stack
        self._install = Install(
            site,
            self.name,
            [self.name],
            ["--issue-tokens", "--probe-allow=127.0.0.1"] if is_issued else [],
            ["issuing.enabled=true"] if is_issued else [],
            has_webhook=is_issued,
            has_default_rate_limit=True,
            has_agent=not is_issued,
        )
        self.alerts = Alerts(site, self._install)
        for cluster in (one for one in self.clusters if is_issued):
            stack.aws.shorten_sessions(cluster, LIFETIME)  # an AWSClusterRoleIdentity's default
            if cluster.link != "never":
                wait_for_condition(site.api, self.name, cluster.secret_name, "Issued", "TokenIssued")

    def disconnects(self) -> list[int]:
        return [self._stack.disconnects(cluster) for cluster in self.clusters]

    def time_left(self) -> list[int]:
        return [round(self._stack.secrets.least_time_left(one, self._stack.started)) for one in self.clusters]

    def progress(self) -> str:
        requests = [self._install.renewal_requests(cluster) for cluster in self.clusters]
        return f"{self.name}: disconnects {self.disconnects()}, renewal requests {requests}"


def run(site: Site) -> dict[str, list[Claim]]:
    issued, unissued = (
        _Group(site, "issued", is_issued=True),
        _Group(site, "unissued", "never", is_issued=True),
    )
    linked, unlinked = _Group(site, "linked"), _Group(site, "unlinked", "never")
    groups = (issued, unissued, linked, unlinked)
    stack = Stack(site, [cluster for group in groups for cluster in group.clusters])
    for group in groups:
        group.install(stack)
    stack.connect_once_linked()
    provider = stack.aws.start_provider()
    say(f"The provider has started. This takes {MINUTES} minutes")
    for minute in range(2, MINUTES + 1, 2):
        stack.wait_until(minute * 60, provider)
        say(f"Minute {minute}. {'; '.join(group.progress() for group in groups)}")

    text = "No token expires in its Secret (fewest seconds left, for each cluster)"
    return {
        f"Issued tokens, with role sessions, for {MINUTES} minutes": [*_claims(issued, unissued)],
        f"Token files, without role sessions, for {MINUTES} minutes": [
            *_claims(linked, unlinked),
            claim(text, lambda seconds: min(seconds) > 0, linked.time_left(), unlinked.time_left(), _AGAINST),
        ],
    }


def _claims(ours: _Group, control: _Group) -> Iterator[Claim]:
    text = "Cluster API never disconnects (disconnects of each cluster)"
    yield claim(text, lambda counts: not any(counts), ours.disconnects(), control.disconnects(), _AGAINST)
    yield claim(
        "No alert fires", lambda fired: not fired, ours.alerts.fired(), control.alerts.fired(), _AGAINST
    )
