"""The chart's webhook, through its Service, for a producer that applies without force."""

import base64
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from cryptography import x509

from e2e.cluster import pods
from e2e.cluster.release import QUICK_LINKS
from e2e.cluster.scene import assert_plain
from e2e.local import manifests, webhook
from e2e.local.producers import Applier
from e2e.local.wait import wait_for

TIMEOUT = 2
# Seconds between writes. However fast the machine, that stays under the 30 in 20 s that count as a loop.
REST = 0.75
SHORT_CERTIFICATES = {"name": "CREDHEALER_WEBHOOK_CERT_LIFETIME", "value": "50"}


@pytest.fixture(scope="module")
def fleet(scene):
    namespace = scene.namespace("applied")
    workload = os.environ["E2E_WORKLOAD_SERVER"], os.environ["E2E_WORKLOAD_CA"].encode()
    prod = Applier(scene.api, namespace, "prod", *workload).create(cluster=False, ownerReferences=[])
    values = {"webhook": {"enabled": True}, "replicas": 2, "extraEnv": [*QUICK_LINKS, SHORT_CERTIFICATES]}
    release = scene.install([namespace], scene.consumer(namespace), **values)
    name = f"credhealer.{release.namespace}.{release.name}"
    scene.cleanup.callback(scene.delete, webhook.KIND, name)
    wait_for(prod.link, "the first link", pods.ROLLOUT)
    return SimpleNamespace(prod=prod, release=release, find=lambda: scene.api.find(webhook.KIND, None, name))


@contextmanager
def every_rotation_linked(prod):
    """Allows for writes that time out on a busy machine, and for one that meets a replica as it stops."""
    stopping, writes = threading.Event(), []

    def rotate():
        while not stopping.wait(REST):
            if writes and writes[-1][1] >= TIMEOUT:  # to wait each time would make this producer a loop
                prod.wait_for_link()
            started = time.monotonic()
            prod.rotate()
            writes.append(("tokenFile" in manifests.user_of(prod.written), time.monotonic() - started))

    with ThreadPoolExecutor() as background:
        rotating = background.submit(rotate)
        try:
            yield writes
        finally:
            stopping.set()
        rotating.result()
    missed = [took for is_linked, took in writes if not is_linked]
    assert len(writes) >= 10
    assert len(missed) <= len(writes) / 10
    assert len([took for took in missed if took < TIMEOUT]) <= 1
    assert prod.conflicts == 0


def summary(writes):
    return f"{sum(is_linked for is_linked, _ in writes)} of {len(writes)} linked"


def test_it_links_every_rotation_until_past_the_end_of_its_first_certificates(fleet, record_property):
    bundle = base64.b64decode(fleet.find()["webhooks"][0]["clientConfig"]["caBundle"])
    last_end = max(one.not_valid_after_utc.timestamp() for one in x509.load_pem_x509_certificates(bundle))
    with every_rotation_linked(fleet.prod) as writes:
        wait_for(lambda: time.time() > last_end + 3, "those certificates to have ended", pods.ROLLOUT)
    record_property("webhook across a renewal", summary(writes))
    fleet.release.assert_rights_suffice()


def test_it_links_every_rotation_across_a_rolling_upgrade(api, fleet, record_property):
    release = fleet.release
    old = [pods.name_of(pod) for pod in release.pods()]
    with every_rotation_linked(fleet.prod) as writes:
        release.upgrade(podAnnotations={"round": "2"})
        wait_for(
            lambda: not any(api.find("Pod", release.namespace, name) for name in old), "the old pods to go"
        )
    record_property("webhook across an upgrade", summary(writes))


def test_an_uninstall_leaves_no_configuration_no_link_and_the_key_with_its_applier(fleet):
    fleet.release.uninstall()

    assert fleet.find() is None
    assert_plain(fleet.prod)
    assert [one["manager"] for one in fleet.prod.secret()["metadata"]["managedFields"]] == ["provider"]
