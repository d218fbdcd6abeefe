"""Whether a Flux object's own status blames its kubeconfig."""

import pytest

from credhealer.core.readers.flux import READER
from e2e.local.manifests import flux_object


@pytest.mark.parametrize(
    ("status", "reason", "message", "state"),
    [
        ("True", "ReconciliationSucceeded", "Applied revision: main", "Ready"),
        ("Unknown", "Progressing", "Reconciliation in progress", None),
        (
            "False",
            "ReconciliationFailed",
            "unable to read KubeConfig secret 'a/b' error: not found",
            "Failing",
        ),
        ("False", "RESTClientError", "user 'prod' references a tokenFile", "Failing"),
        ("False", "ReconciliationFailed", "ConfigMap/a/b dry-run failed: Unauthorized", "Failing"),
        ("False", "ReconciliationFailed", "tls: x509: certificate signed by unknown authority", "Failing"),
        ("False", "BuildFailed", "accumulating a remote base: Unauthorized", "NotReady"),
        ("False", "ArtifactFailed", "the registry said: Unauthorized", "NotReady"),
        ("False", "ReconciliationFailed", "Secret/a/prod-kubeconfig dry-run failed: invalid", "NotReady"),
    ],
)
def test_the_state_follows_the_ready_condition(status, reason, message, state):
    ready = {"type": "Ready", "status": status, "reason": reason, "message": message}
    made = flux_object("a", "apps", "prod") | {"status": {"conditions": [ready]}}
    assert READER.read(made)[1] == state
    made["spec"]["suspend"] = True
    assert READER.read(made)[1] == "Suspended"
