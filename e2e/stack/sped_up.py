"""Runs all the scenarios on one stack and at one time, since each mostly waits for tokens to expire."""

from credhealer.remedies.token_file.consumers.versions import CLUSTER_API, version_in
from e2e.stack import say
from e2e.stack.claims import Claim, side_by_side
from e2e.stack.flux import Flux
from e2e.stack.scenarios import Scenario
from e2e.stack.scenarios.admission import Admission
from e2e.stack.scenarios.expiries import Expiries
from e2e.stack.scenarios.flux_mirror import FluxMirror
from e2e.stack.scenarios.flux_retry import FluxRetry
from e2e.stack.scenarios.flux_wiring import FluxWiring
from e2e.stack.scenarios.healthy_fleet import HealthyFleet
from e2e.stack.scenarios.in_use import InUse
from e2e.stack.scenarios.issued_token import IssuedToken
from e2e.stack.scenarios.late_provider import LateProvider
from e2e.stack.scenarios.refused_link import RefusedLink
from e2e.stack.scenarios.role_session import RoleSession
from e2e.stack.scenarios.stand_in import StandIn
from e2e.stack.scenarios.version_table import VersionTable
from e2e.stack.scenarios.wide_outage import WideOutage
from e2e.stack.site import Site
from e2e.stack.stack import Stack


def _with_links(site: Site, flux: Flux) -> list[Scenario]:
    expiries, in_use = Expiries(site), InUse(site)
    return [
        expiries,
        LateProvider(site),
        in_use,
        FluxMirror(site, flux, expiries.unlinked),
        FluxRetry(flux),
        StandIn(expiries.healed, expiries.failing.workload),
        Admission(expiries),
        RefusedLink(),
        RoleSession(site),
        HealthyFleet(expiries, in_use.clusters),
    ]


def run(site: Site, without_links: bool) -> dict[str, list[Claim]]:
    flux = Flux(site)
    scenarios: list[Scenario] = [IssuedToken(site, flux), VersionTable(), FluxWiring(flux), WideOutage()]
    if CLUSTER_API.accepts(version_in(f"manager:{site.release.version}")) and not without_links:
        scenarios += _with_links(site, flux)
    else:
        say("The scenarios that need a token file are left out")
    stack = Stack(site, [cluster for scenario in scenarios for cluster in scenario.clusters])
    say("Installing credhealer")
    for scenario in scenarios:
        scenario.prepare(stack)
    stack.connect_once_linked()
    say("Cluster API is connected. The scenarios take about seven minutes")
    return side_by_side({scenario.title: scenario.play(stack) for scenario in scenarios})
