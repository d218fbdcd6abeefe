"""No Secret and no namespace can make the webhook count as broken for the others."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import urllib3

from e2e.local import manifests, webhook
from e2e.local.api import ApiError
from e2e.local.process import free_port
from e2e.local.producers import Applier
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import Site, eks_kubeconfig

pytestmark = pytest.mark.xdist_group("operator-webhook-tenants")

ADMISSION = "admissionregistration.k8s.io/v1"
FULL_ANNOTATIONS = {"a": "x" * (256 * 1024 - 1)}


def tenant(site, count=1, **metadata):
    """Returns a new namespace with that many Secrets of Clusters."""
    namespace = site.api.new_namespace()
    for number in range(count):
        site.api.create(manifests.cluster_secret(namespace, f"c{number}", eks_kubeconfig(), **metadata))
    return namespace


def refuse_updates(site, namespace):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
            "validations": [{"expression": "false"}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": namespace, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        site.api.create(
            {"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": namespace}, "spec": spec}
        )
        site.cleanup.callback(site.api.delete, f"{ADMISSION}/{kind}", None, namespace)

    def is_refused():
        try:
            site.api.patch("Secret", namespace, "c0-kubeconfig", {})
        except ApiError:
            return True
        return False

    wait_for(is_refused, "the policy to take effect")


def serve(site, tenants, called_for):
    site.port = free_port()
    registered = webhook.register(site.api, site.namespace, site.port, [site.namespace, *called_for])
    site.cleanup.callback(site.api.delete, webhook.KIND, None, registered["metadata"]["name"])
    site.lease()
    return site.start(f"--webhook-listen=127.0.0.1:{site.port}", namespaces=[*tenants, site.namespace])


def is_stored_linked(provider):
    provider.rotate()
    return "tokenFile" in manifests.user_of(provider.written)


@pytest.fixture(scope="module")
def crowded(plane, tmp_path_factory):
    """The operator meets the unfit Secrets first, and the applier's only after it has reported on them."""
    with ExitStack() as stack:
        site = Site(plane, tmp_path_factory.mktemp("tenants"), stack)
        refusing, exempt, terminating = tenant(site, 20), tenant(site, 20), tenant(site)
        refuse_updates(site, refusing)
        site.api.delete("Namespace", None, terminating)
        serve(site, [refusing, exempt, terminating], called_for=[refusing])
        wait_for(lambda: site.api.find("CredentialHealth", exempt, "c0-kubeconfig"), "a tenant's report")
        place = (site.api, site.namespace, "prod", samples.SERVER, samples.authority().certificate)
        site.applier = Applier(*place).create()
        yield site


def test_an_applier_is_linked_beside_namespaces_in_which_the_self_test_cannot_pass(crowded):
    def has_verdict():
        return crowded.running.metric("credhealer_webhook_working") is not None

    wait_for(has_verdict, "the self-test's verdict")
    assert crowded.running.metric("credhealer_webhook_working") == 1
    crowded.applier.wait_for_condition("Reloadable", "Linked")
    assert is_stored_linked(crowded.applier)


def test_large_reviews_are_answered_or_turned_away_and_others_are_still_linked(crowded):
    crowded.applier.wait_for_link()
    bodies = {
        "long": json.dumps({"request": {"uid": "u", "operation": "CREATE", "padding": "<" * 3_000_000}}),
        "many fields": json.dumps({"request": {"uid": "u", "operation": "CREATE", "padding": [0] * 20_000}}),
    }
    context = ssl.create_default_context(cadata=ssl.get_server_certificate(("127.0.0.1", crowded.port)))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with urllib3.PoolManager(ssl_context=context, maxsize=8) as pool, ThreadPoolExecutor(8) as threads:

        def post(name):
            return pool.request("POST", f"https://127.0.0.1:{crowded.port}/", body=bodies[name]).status

        assert post("many fields") == 413
        statuses = threads.map(post, ["long"] * 24)
        assert all(is_stored_linked(crowded.applier) for _ in range(5))
        assert {200} <= set(statuses) <= {200, 408, 503}


def test_the_self_test_passes_on_a_secret_whose_annotations_are_full(site):
    full = tenant(site, annotations=FULL_ANNOTATIONS)
    operator = serve(site, [full], called_for=[full])

    wait_for(lambda: operator.metric("credhealer_webhook_working") is not None, "the self-test's verdict")

    assert operator.metric("credhealer_webhook_working") == 1
    assert site.api.get("Secret", full, "c0-kubeconfig")["metadata"]["annotations"] == FULL_ANNOTATIONS
