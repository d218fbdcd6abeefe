"""What `check` says of a file with a grant's Secret."""

import json
import time

import pytest

from e2e.local import manifests
from e2e.local.pki import DAY
from tests.command import check, items_of
from tests.samples import jwt, kubeconfig

ACCOUNT = "system:serviceaccount:kube-system:credhealer-grant-0123456789ab"


def granted(life=DAY, age=0, name="prod-flux", **noted):
    start = int(time.time() - age)
    value = kubeconfig(jwt(sub=ACCOUNT, iat=start, exp=start + life))
    marks = {"secret": "fleet/prod-flux", "source": "fleet/prod-kubeconfig", "renewAt": start + life // 2}
    marks |= {"digest": "", "proof": "", "keys": ["value"], "labels": [], **noted}
    labels, annotations = {"credhealer.io/grant": "flux"}, {"credhealer.io/grant": json.dumps(marks)}
    return manifests.dump(
        manifests.secret("fleet", name, {"value": value}, labels=labels, annotations=annotations)
    )


def gate(secret):
    """Returns the exit code of the documented gate, and the reasons that it gives."""
    done = check("-", "-ojson", "--expires-within=30d", "--fail-on=warning", stdin=secret)
    [health] = items_of(done)
    late = [
        one for one in health["status"]["conditions"] if (one["type"], one["status"]) == ("Fresh", "False")
    ]
    return done.returncode, [one["reason"] for one in health["status"]["findings"] + late]


@pytest.mark.parametrize("life", [DAY, 20 * DAY])
def test_the_gate_passes_a_token_of_any_life_until_its_renewal_is_overdue(life):
    assert gate(granted(life, age=life * 0.55)) == (0, [])
    assert gate(granted(life, age=life * 0.65)) == (1, ["RotationOverdue"])


def test_the_gate_fails_on_a_copy_which_nothing_renews():
    assert gate(granted(name="copy")) == (1, ["ExpiresSoon"])


@pytest.mark.parametrize("age", [0, 2 * DAY])
def test_the_secret_of_an_ended_grant_has_no_other_fault(age):
    assert gate(granted(age=age, ended=True)) == (1, ["GrantEnded"])


@pytest.mark.parametrize(
    ("source", "origin"),
    [
        ("team/prod-kubeconfig", {"grant": "flux", "clusterNamespace": "team", "clusterName": "prod"}),
        ('fleet/prod",up="1-kubeconfig', None),
        ("fleet/prod", None),
        ("prod-kubeconfig", None),
    ],
)
def test_it_names_its_cluster_unless_the_annotation_names_none(source, origin):
    [health] = items_of(check("-", "-ojson", stdin=granted(source=source)))
    assert health["status"].get("grantedBy") == origin
