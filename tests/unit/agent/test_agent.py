"""The agent's pure parts: its shares of memory and the names that it calls its own."""

import pytest

from credhealer.agent.folder import our_files
from credhealer.agent.lease import lease_name
from credhealer.agent.reading import read_secret
from credhealer.agent.settings import MIB, Settings, share_memory
from e2e.local import manifests


@pytest.mark.parametrize("mebibytes", [16, 32, 52, 64, 128, 2**20])
def test_the_shares_of_memory_stay_below_the_containers_limit(mebibytes):
    shares = share_memory(mebibytes * MIB)
    assert min(shares) > 0
    assert sum(shares) <= (mebibytes - 12) * MIB


def test_the_supervisor_knows_a_token_file_by_its_name(tmp_path):
    value = manifests.kubeconfig("https://example.test", None, "token")
    name = read_secret(manifests.cluster_secret("fleet", "prod", value)).name
    (tmp_path / name).touch()
    assert our_files(str(tmp_path)) == {name}


def test_a_leases_name_is_valid_and_distinct_for_any_pod_or_folder():
    pods = [Settings(pod_name="a" * 252 + last) for last in "bc"]
    names = {lease_name(one) for one in (*pods, Settings(token_dir="/a"), Settings(token_dir="/b"))}
    assert len(names) == 4
    assert max(map(len, names)) <= 253
