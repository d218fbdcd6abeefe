"""Runs all the scenarios on one stack and at one time, since each mostly waits for tokens to expire."""

import threading
import traceback

from e2e.stack import say
from e2e.stack.claims import Claim
from e2e.stack.flux import Flux
from e2e.stack.scenarios import Scenario
from e2e.stack.scenarios.expiries import Expiries
from e2e.stack.scenarios.flux_mirror import FluxMirror
from e2e.stack.scenarios.flux_wiring import FluxWiring
from e2e.stack.scenarios.healthy_fleet import HealthyFleet
from e2e.stack.scenarios.late_provider import LateProvider
from e2e.stack.scenarios.stand_in import StandIn
from e2e.stack.site import Site
from e2e.stack.stack import Stack


def run(site: Site) -> dict[str, list[Claim]]:
    flux, expiries = Flux(site), Expiries(site)
    scenarios: list[Scenario] = [
        expiries,
        LateProvider(site),
        FluxMirror(site, flux, expiries.unlinked),
        FluxWiring(flux),
        StandIn(expiries.healed, expiries.failing.workload),
        HealthyFleet(expiries),
    ]
    stack = Stack(site, [cluster for scenario in scenarios for cluster in scenario.clusters])
    say("Installing credhealer")
    for scenario in scenarios:
        scenario.prepare(stack)
    stack.connect_once_linked()
    say("Cluster API is connected. The scenarios take about five minutes")
    outcomes: dict[str, list[Claim]] = {scenario.title: [] for scenario in scenarios}

    def play(scenario: Scenario) -> None:
        try:
            for claim in scenario.play(stack):
                outcomes[scenario.title].append(claim)
        except Exception:
            outcomes[scenario.title].append(Claim("It runs to its end", False, traceback.format_exc()))
        say(f"Over: {scenario.title}")

    # Daemons, so that an interrupt does not wait for them.
    threads = [threading.Thread(target=play, args=[scenario], daemon=True) for scenario in scenarios]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return outcomes
