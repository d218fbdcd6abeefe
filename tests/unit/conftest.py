"""Lets `make unit` skip each test that asks for an external program, such as a Go client or sops."""

from collections.abc import Generator

import pytest

from e2e.tools import ToolsDisabled


def _skip_if_it_needs_a_tool() -> Generator[None, None, None]:
    try:
        return (yield)
    except ToolsDisabled as disabled:
        pytest.skip(str(disabled))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup() -> Generator[None, None, None]:
    return (yield from _skip_if_it_needs_a_tool())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    return (yield from _skip_if_it_needs_a_tool())
