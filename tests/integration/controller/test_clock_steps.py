"""A wall clock that was wrong for a while leaves nothing wrong behind."""

from e2e.chaos.clock import Clock


def test_a_token_that_a_fast_clock_called_expired_is_linked_again(agent, operator, provider, tmp_path):
    clock, prod = Clock(tmp_path / "skew"), provider()
    agent("--lease-interval=0.5")
    operator(env=clock.environment)
    prod.wait_for_condition("Reloadable", "Linked")
    clock.skew(86400)
    prod.wait_for_condition("Ready", "TokenExpired")
    clock.skew(0)
    prod.wait_for_condition("Ready", "Valid")
    assert prod.wait_for_link()
