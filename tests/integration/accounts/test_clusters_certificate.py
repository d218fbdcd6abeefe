"""A Cluster's overdue certificate is signed again with its CA's key, and only if that key signed it."""

import base64
import time

from cryptography import x509

from e2e.local import manifests
from e2e.local.hand_made import RENEW, answer_to
from e2e.local.pki import DAY, Authority
from tests.integration.hand_made import renewing


def certificate_in(kubeconfig):
    return x509.load_pem_x509_certificate(
        base64.b64decode(manifests.user_of(kubeconfig)["client-certificate-data"])
    )


def test_only_an_overdue_certificate_with_its_own_ca_is_signed_again(fleet, site):
    ours, another, now = fleet.workload.authority, Authority(), time.time()
    expired = ours.client(start=now - 301 * DAY, end=now - DAY)
    cases = {
        "expired": (expired, (ours.certificate, ours.key), "Renewed"),
        "overdue": (
            ours.client(start=now - 200 * DAY, end=now + 100 * DAY),
            (ours.certificate, ours.key),
            "Renewed",
        ),
        "on-time": (
            ours.client(start=now - 100 * DAY, end=now + 200 * DAY),
            (ours.certificate, ours.key),
            "Renewable",
        ),
        "other-ca": (expired, (another.certificate, another.key), "CannotRenew"),
        "other-key": (expired, (ours.certificate, another.key), "CannotRenew"),
        "no-key": (expired, (ours.certificate, b""), "CannotRenew"),
        "forged": (
            another.client(start=now - 301 * DAY, end=now - DAY),
            (ours.certificate, ours.key),
            "CannotRenew",
        ),
        "not-its-owner": (
            expired._replace(key=ours.client().key),
            (ours.certificate, ours.key),
            "CannotRenew",
        ),
    }
    for name, (pair, (ca, key), _) in cases.items():
        site.api.create(manifests.cluster(site.namespace, name))
        fleet.store(f"{name}-ca", {"tls.crt": ca, "tls.key": key}, {manifests.CLUSTER_LABEL: name})
        site.api.create(manifests.cluster_secret(site.namespace, name, fleet.kubeconfig(pair), labels=RENEW))
    assert answer_to(site.value("expired-kubeconfig")) == 401
    renewing.start(fleet)

    for name, (pair, _, reason) in cases.items():
        site.becomes(f"{name}-kubeconfig", "Renewed", reason)
        before, after = fleet.kubeconfig(pair), site.value(f"{name}-kubeconfig")
        if reason != "Renewed":
            assert after == before
            continue
        old, new = certificate_in(before), certificate_in(after)
        assert (new.subject, new.public_key(), list(new.extensions)) == (
            old.subject,
            old.public_key(),
            list(old.extensions),
        )
        assert (new.not_valid_after_utc - new.not_valid_before_utc).days == 300
        assert answer_to(after) == 200
        site.becomes(f"{name}-kubeconfig", "Fresh", "OnTime")
    assert fleet.ours() == []
    done = fleet.run("revoke", "expired", "--yes")
    assert (done.returncode, "It is a certificate" in done.stdout) == (1, True)
