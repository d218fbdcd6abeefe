"""Producers that write all the time, and agents that restart, cost few writes and no false alarm."""

import time
from contextlib import ExitStack

from e2e.local.invariants import condition
from e2e.local.producers import Looper
from e2e.local.wait import holds_for, wait_for
from tests import samples

BURST, INTERVAL = 5, 30
# The seconds between a producer's read and its update, and between that update and its next read.
RHYTHMS = [(2, 0), (0.5, 0), (0.2, 0.005), (0.05, 0.15), (1, 1)]


def looper(site, work, rest, **metadata):
    place = (site.api, site.namespace, site.new_name(), samples.SERVER, samples.authority().certificate)
    return Looper(*place, work=work, rest=rest).create(**metadata)


def test_whatever_its_rhythm_a_producer_meets_few_conflicts_and_raises_no_alarm(site):
    site.lease()
    site.start()
    started = time.monotonic()
    producers = [looper(site, *rhythm) for rhythm in RHYTHMS]
    control = looper(site, *RHYTHMS[0], annotations={"credhealer.io/link": "never"})
    with ExitStack() as running:
        for one in producers:
            one.wait_for_condition("Reloadable", "Linked")
        for one in (*producers, control):
            running.enter_context(one)
        wait_for(lambda: control.stored >= 12, "12 writes by the slowest producer")
        verdicts = [condition(one.health(), "Reloadable") for one in producers]
    writes = [site.writes(one.secret_name) for one in producers]
    elapsed = time.monotonic() - started

    allowed = BURST + elapsed // INTERVAL
    assert control.conflicts == 0
    assert max(one.conflicts for one in producers) <= allowed, [one.conflicts for one in producers]
    for one in producers:
        stored = [w for w in site.plane.writes(namespace=site.namespace) if w.name == one.secret_name]
        ours = [
            w for w in stored if w.resource == "secrets" and w.user.endswith(":operator") and w.code == 200
        ]
        assert 1 < len(ours) <= allowed
    # No consumer has been seen, so nobody knows whether one is healed.
    assert {(one["status"], one["reason"]) for one in verdicts} == {("Unknown", "Contested")}
    assert [site.events(one.secret_name) for one in producers] == [[]] * len(producers)
    assert max(each.count("update credentialhealths/status") for each in writes) <= 8 + elapsed / 5


def test_taking_a_link_out_never_waits_for_the_budget_that_linking_spent(site):
    site.lease()
    site.start("--link-interval=3600")
    prod = site.provider()
    for _ in range(BURST - 1):
        prod.wait_for_link()
        prod.rotate()
    prod.wait_for_link()

    site.annotate("Cluster", prod.name, "credhealer.io/link", "never")

    wait_for(lambda: not prod.link(), "the link to come out")


def test_taking_a_link_out_counts_against_the_same_budget(site):
    site.lease()
    site.start("--link-interval=3600")
    prod = site.provider()
    for _ in range(3):
        prod.wait_for_link()
        site.annotate("Cluster", prod.name, "credhealer.io/link", "never")
        prod.wait_for_condition("Reloadable", "OptedOut")
        site.annotate("Cluster", prod.name, "credhealer.io/link", "auto")

    wait_for(lambda: condition(prod.health(), "Reloadable")["reason"] != "OptedOut", "a new verdict")
    assert (prod.link(), site.writes(prod.secret_name).count("patch secrets")) == (None, 6)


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
    assert condition(prod.health(), "Reloadable")["status"] == "False"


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
