"""Which rights an account may be given without the provider's login: only those that it has."""

import pytest

from credhealer.workload.rights import ADMINISTRATOR, Rights


def rule(verbs, resources, **more):
    return {"apiGroups": [""], "verbs": verbs.split(), "resources": resources.split(), **more}


PODS, NAMED = rule("get list", "pods"), rule("get", "pods", resourceNames=["a"])
ROLES = {"view": [PODS], "edit": [rule("get list patch", "pods secrets")]}


@pytest.mark.parametrize(
    ("wanted", "held", "allowed"),
    [
        (Rights("view", (), ("a",)), ADMINISTRATOR, Rights("view", (), ("a",))),
        (Rights("view"), Rights("view", (), ("a",)), Rights("view", (), ("a",))),
        (Rights("view", (), ("a", "b")), Rights("view", (), ("b", "c")), Rights("view", (), ("b",))),
        (Rights("view", (), ("a",)), Rights("view", (), ("b",)), Rights()),
        (Rights("view"), Rights("edit"), Rights("view")),
        (Rights("edit"), Rights("view"), Rights("view")),
        (Rights("misspelt"), Rights("edit"), Rights()),
        (ADMINISTRATOR, Rights("", (PODS,)), Rights("", (PODS,))),
        (ADMINISTRATOR, Rights(), Rights()),
        (Rights("", (rule("get watch", "pods nodes"),)), Rights("view"), Rights("", (rule("get", "pods"),))),
        (Rights("", (PODS,)), Rights(), Rights()),
        (Rights("", (NAMED, rule("get", "secrets"))), Rights("", (PODS,)), Rights("", (NAMED,))),
        (Rights("", (rule("get", "pods"),)), Rights("", (NAMED,)), Rights("", (NAMED,))),
        (Rights("", (PODS,)), Rights("", (rule("*", "*"),)), Rights("", (PODS,))),
        (Rights("", (rule("*", "pods"),)), Rights("", (PODS,)), Rights("", (PODS,))),
    ],
)
def test_within(wanted, held, allowed):
    assert wanted.within(held, ROLES) == allowed
