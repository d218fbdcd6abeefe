"""Fixtures for the probe's tests. Every server is the test's own, on loopback."""

import pytest

from tests.unit.probe.peers import Peers


@pytest.fixture
async def peers(tmp_path):
    peers = Peers(tmp_path)
    yield peers
    peers.close()
