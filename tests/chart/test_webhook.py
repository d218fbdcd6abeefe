"""The webhook's objects, and the rights that come with it."""

import pytest

KIND, RESOURCE, NAME = (
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    "credhealer.ops.credhealer",
)
ON = {"enabled": True}


def verbs(objects, hook=None):
    return {(verb, name) for _, verb, resource, name in objects.rights(hook) if resource == RESOURCE}


@pytest.mark.parametrize("values", [{}, {"webhook": ON, "mode": "observe"}], ids=["by default", "observing"])
def test_there_is_none(render, values):
    objects = render(**values)
    assert (objects.of(KIND), verbs(objects), verbs(objects, "pre-delete")) == ([], set(), set())
    assert not [flag for flag in objects.args() if "webhook" in flag]
    assert "--keep-webhook" in objects.args("pre-delete")


def test_it_cannot_refuse_a_write_and_its_service_leads_to_its_port(render):
    objects = render(webhook=ON | {"port": 10250}, namespaces=["a"], networkPolicy=ON)
    (hook,) = objects.of(KIND)[0]["webhooks"]
    named = hook["clientConfig"]["service"]
    (port,) = next(one for one in objects.of("Service") if one["metadata"]["name"] == named["name"])["spec"][
        "ports"
    ]

    assert (hook["failurePolicy"], hook["timeoutSeconds"], port["port"]) == ("Ignore", 2, named["port"])
    assert hook["namespaceSelector"]["matchExpressions"][0]["values"] == ["a"]
    assert {"name": port["targetPort"], "containerPort": 10250} in objects.pod()["spec"]["containers"][0][
        "ports"
    ]
    assert "--webhook-listen=:10250" in objects.args()
    assert {"ports": [{"protocol": "TCP", "port": 10250}]} in objects.of("NetworkPolicy")[0]["spec"][
        "ingress"
    ]
    assert verbs(objects) == {("get", NAME), ("patch", NAME)}
    assert verbs(objects, "pre-delete") == {("get", NAME), ("delete", NAME)}
    assert "--keep-webhook" not in objects.args("pre-delete")


def test_a_certificate_of_the_users_is_mounted_and_needs_no_right(render):
    objects = render(webhook=ON | {"certSecretName": "tls", "caBundle": "Y2E=", "annotations": {"a": "b"}})
    (configuration,), pod = objects.of(KIND), objects.pod()["spec"]

    assert configuration["webhooks"][0]["clientConfig"]["caBundle"] == "Y2E="
    assert configuration["metadata"]["annotations"] == {"a": "b"}
    assert pod["volumes"][0]["secret"] == {"secretName": "tls"}
    assert f"--webhook-cert-dir={pod['containers'][0]['volumeMounts'][0]['mountPath']}" in objects.args()
    assert verbs(objects) == set()
    # Were the role dropped instead, the old replicas would keep their right until after the caBundle changed.
    (role,) = (one for one in objects.of("ClusterRole") if one["metadata"]["name"].endswith(":webhook"))
    assert role["rules"] == []


def test_a_user_who_opts_out_of_the_enforcer_of_aks_gets_no_exclusions(render):
    annotations = {"admissions.enforcer/disabled": "true"}
    (configuration,) = render(webhook=ON | {"annotations": annotations}, namespaces=["a"]).of(KIND)

    (expression,) = configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"]
    assert (expression["values"], configuration["metadata"]["annotations"]) == (["a"], annotations)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"timeoutSeconds": 3}, "timeoutSeconds"),
        ({"caBundle": "Y2E="}, "certSecretName"),
        ({"port": 8080}, "Change one"),
    ],
)
def test_values_that_cannot_work_are_refused(render, values, said):
    with pytest.raises(ChildProcessError, match=said):
        render(webhook=ON | values)
