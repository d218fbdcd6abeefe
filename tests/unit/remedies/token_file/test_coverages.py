"""How long comings and goings may keep old verdicts standing."""

from types import SimpleNamespace

from credhealer.remedies.token_file.consumers.state import Agent, AgentState, ReadTracking
from credhealer.remedies.token_file.sidecars.coverages import Coverages
from credhealer.remedies.token_file.sidecars.deployments import Search


def test_agents_that_never_stop_changing_count_as_settling_for_180_s_and_anew_after_a_calm():
    now, lease = 1000, ""
    coverages = Coverages(
        SimpleNamespace(all=lambda: (Agent(lease, AgentState.LIVE, frozenset("*"), None, ReadTracking.ON),)),
        SimpleNamespace(states=tuple, search=Search, notes=tuple, ceiling=()),
        clock=lambda: now,
    )

    def seconds_of_settling(span, replaced_every):
        nonlocal now, lease
        settling = []
        for second in range(span):
            now += 1
            lease = f"agent-{now}" if second % replaced_every == 0 else lease
            coverages.refresh()
            settling += [second] * coverages.of("fleet").consumers.is_settling
        return settling

    assert seconds_of_settling(60, replaced_every=60) == []  # the first agent replaces none
    assert seconds_of_settling(60, replaced_every=60) == list(range(30))
    assert seconds_of_settling(400, replaced_every=25) == list(range(180))
    assert seconds_of_settling(60, replaced_every=60) == []  # the same spell, which now ends
    assert seconds_of_settling(60, replaced_every=60) == list(range(30))
