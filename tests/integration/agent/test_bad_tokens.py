"""A token that is dead or malformed never goes into a file, whatever this node's clock says."""

import time

import pytest

from e2e.chaos.clock import Clock
from e2e.chaos.tokens import token_files
from e2e.local.eks import eks_token
from e2e.local.wait import wait_for
from tests import samples


@pytest.mark.parametrize("skew", [-86_400, 86_400])
def test_a_wrong_clock_neither_rejects_a_good_token_nor_admits_an_expired_one(
    skew, agent, provider, files_become, tmp_path
):
    clock, prod, witness = Clock(tmp_path / "skew"), provider(), provider("witness")
    clock.skew(skew)
    agent(env=clock.environment)
    good = prod.rotate()
    files_become(good, witness.token)
    prod.rotate(eks_token(-60))
    files_become(good, witness.rotate())
    files_become(prod.rotate(), witness.token)


def test_an_older_token_is_kept_only_until_it_expires(agent, provider, files_become, token_dir):
    prod = provider()
    agent()
    files_become(prod.rotate(eks_token(8)))
    prod.rotate("${TOKEN}")
    files_become()
    files_become(prod.rotate())


def test_a_new_watcher_writes_no_bad_token_and_is_ready(agent, provider, files_become, token_dir):
    prod, witness = provider(), provider("witness")
    running = agent()
    prod.rotate(eks_token(-60))
    (watcher,) = running.children()
    watcher.kill()
    wait_for(lambda: "files are withdrawn" in running.log, "the watcher to be replaced")
    running.wait_until_ready()
    assert list(token_files(token_dir).values()) == [witness.token]


def test_a_token_that_is_not_valid_yet_is_written_once_it_is(agent, provider, files_become):
    prod, witness = provider(), provider("witness")
    agent()
    older = prod.token
    prod.rotate(samples.jwt(nbf=time.time() + 3600))
    files_become(older, witness.rotate())
    # Five minutes are allowed for the issuer's clock.
    files_become(prod.rotate(samples.jwt(nbf=time.time() + 303)), witness.token)
