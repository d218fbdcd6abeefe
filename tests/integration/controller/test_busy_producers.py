"""Producers that write all the time, and agents that restart, cost few writes and no false alarm."""

import time

from e2e.local.invariants import condition
from e2e.local.provider import Rotation
from e2e.local.wait import holds_for, wait_for


def test_a_producer_that_rotates_quickly_is_relinked_and_seldom_reported_on(site):
    site.lease()
    site.start()
    prod = site.linked()
    started = time.monotonic()
    with Rotation([prod], 0.2) as rotation:
        wait_for(lambda: site.writes(prod.secret_name).count("patch secrets") >= 40, "40 links")
    site.counts(prod.secret_name, len(prod.tokens) - 1)
    prod.wait_for_link()

    reports = site.writes(prod.secret_name).count("update credentialhealths/status")
    assert reports <= 6 + (time.monotonic() - started) / 5
    assert (site.events(prod.secret_name), rotation.failures) == ([], [])


def test_a_producer_that_answers_each_link_with_a_new_token_is_contested(site):
    site.lease()
    site.start()
    prod = site.provider()

    def fight():
        if prod.link():
            prod.rotate()
        return condition(prod.health(), "Reloadable").get("reason") == "Contested"

    wait_for(fight, "the fight to be seen")
    assert len(prod.tokens) <= 7


def test_an_agent_that_comes_back_soon_costs_no_write(site):
    site.lease()
    operator = site.start()
    names = [site.linked().secret_name for _ in range(3)]
    before = [site.get("CredentialHealth", name) for name in names]

    site.delete("Lease", "agent")
    wait_for(lambda: operator.metric("credhealer_agents", state="live") == 0, "the agent to be missed")
    site.settle()
    site.lease()
    site.linked()

    holds_for(lambda: [site.get("CredentialHealth", name) for name in names] == before, 1)
    assert [site.events(name) for name in names] == [[]] * 3
