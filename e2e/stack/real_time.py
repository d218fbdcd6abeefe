"""Nothing is sped up: 15-minute tokens, the provider's default sync period, and true clocks."""

from e2e.stack import say
from e2e.stack.alerts import Alerts
from e2e.stack.claims import Claim, claim
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install
from e2e.stack.site import Site
from e2e.stack.stack import Stack

MINUTES = 40
_CLUSTERS_EACH = 3


def run(site: Site) -> dict[str, list[Claim]]:
    numbers = range(1, _CLUSTERS_EACH + 1)
    healed = [EksCluster("healed", f"healed-{number}", site.plane) for number in numbers]
    controls = [EksCluster("control", f"control-{number}", site.plane, "never") for number in numbers]
    stack = Stack(site, [*healed, *controls])
    # An install each, since an alert does not say which clusters it is about.
    install, control_install = (
        Install(site, name, [name], has_default_rate_limit=True) for name in ("healed", "control")
    )
    alerts, control_alerts = Alerts(site, install), Alerts(site, control_install)
    stack.connect_once_linked()
    provider = stack.aws.start_provider()
    say(f"The provider has started. This takes {MINUTES} minutes")

    def progress(clusters: list[EksCluster], serving: Install) -> str:
        return (
            f"disconnects {[stack.disconnects(cluster) for cluster in clusters]}, "
            f"new tokens {[stack.secrets.tokens(cluster, stack.started) for cluster in clusters]}, "
            f"renewal requests {[serving.renewal_requests(cluster) for cluster in clusters]}"
        )

    for minute in range(2, MINUTES + 1, 2):
        stack.wait_until(minute * 60, provider)
        say(f"Minute {minute}. Healed: {progress(healed, install)}")
        say(f"Minute {minute}. Control: {progress(controls, control_install)}")

    def disconnects(clusters: list[EksCluster]) -> list[int]:
        return [stack.disconnects(cluster) for cluster in clusters]

    def time_left(clusters: list[EksCluster]) -> list[int]:
        return [round(stack.secrets.least_time_left(cluster, stack.started)) for cluster in clusters]

    against = "with link: never"
    claims = [
        claim(
            "Cluster API never disconnects (disconnects of each cluster)",
            lambda counts: not any(counts),
            disconnects(healed),
            disconnects(controls),
            against,
        ),
        claim(
            "No token expires in its Secret (fewest seconds left, for each cluster)",
            lambda seconds: min(seconds) > 0,
            time_left(healed),
            time_left(controls),
            against,
        ),
        claim("No alert fires", lambda fired: not fired, alerts.fired(), control_alerts.fired(), against),
    ]
    return {f"{MINUTES} minutes from the provider's start": claims}
