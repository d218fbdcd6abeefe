"""A standby fetches nothing, so it must remember which Secrets the watches have shown."""

from types import SimpleNamespace

from credhealer.controller.state.cache import CredentialCache
from credhealer.controller.state.queue import WorkQueue
from credhealer.controller.state.uses import Uses
from tests import fleets, samples


def test_metadata_does_not_take_back_a_sighting_by_type_but_a_deletion_does():
    cache = CredentialCache(SimpleNamespace(server=samples.SERVER), WorkQueue(), Uses(()), discover=True)
    whole = fleets.crossplane("a", "eks", {"kubeconfig": samples.kubeconfig()})
    whole["metadata"]["resourceVersion"] = "1"
    metadata = {"metadata": whole["metadata"]}

    cache.notice(whole, is_gone=False)
    cache.notice(metadata, is_gone=False)
    assert cache.credentials["a/eks"].is_sighted
    cache.notice(metadata, is_gone=True)
    assert not cache.credentials["a/eks"].is_sighted
