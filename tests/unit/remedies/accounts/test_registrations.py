"""A grant never registers a cluster in the place of Argo CD's own."""

import pytest

from credhealer.remedies.accounts.grant.registrations import Clash, Registrations
from e2e.local import manifests


def registration(name, server):
    labels = {"argocd.argoproj.io/secret-type": "cluster"}
    return manifests.secret("argocd", "cluster", {"name": name, "server": server}, labels=labels)


@pytest.mark.parametrize(
    ("name", "server", "reason"),
    [
        ("prod", "https://kubernetes.default.svc", "DuplicateServer"),
        ("prod", "https://kubernetes.default.svc/", "DuplicateServer"),
        ("in-cluster", "https://prod.example.test", "NameTaken"),
    ],
)
def test_its_server_and_its_name_are_taken_even_with_no_secret(name, server, reason):
    Registrations().check(registration("prod", "https://prod.example.test"))
    with pytest.raises(Clash, match="own cluster") as clash:
        Registrations().check(registration(name, server))
    assert clash.value.reason == reason
