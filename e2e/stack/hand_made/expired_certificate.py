"""A Cluster's certificate expires under the real Cluster API manager, and is then signed again."""

import time
from collections.abc import Iterator

from e2e.local import manifests
from e2e.local.hand_made import RENEW
from e2e.local.pki import YEAR
from e2e.local.plane import ControlPlane
from e2e.local.provider import wait_for_condition
from e2e.local.wait import PATIENCE
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.cluster_api import Manager
from e2e.stack.install import Install
from e2e.stack.site import Site

_TIME_LEFT = 90
_NAMESPACE, _OURS, _CONTROL = "certificates", "renewed", "not-renewed"
_BOTH = (_OURS, _CONTROL)


def play(site: Site, manager: Manager, workload: ControlPlane) -> Iterator[Claim]:
    """No control plane provider runs, which is how such a certificate comes to expire."""

    def wait_until_both_log(message: str, timeout: float = PATIENCE) -> None:
        what = f"it logged {message!r} for both"
        manager.process.wait_for(lambda: all(manager.logged(message)[one] for one in _BOTH), what, timeout)

    api, authority = site.api, workload.authority
    api.new_namespace(_NAMESPACE)
    flags, values = ["--self-renewal", "--probe-allow=127.0.0.1"], ["selfRenewal.enabled=true"]
    Install(site, _NAMESPACE, [_NAMESPACE], flags, values, has_default_rate_limit=True, has_agent=False)
    end = int(time.time()) + _TIME_LEFT
    user = manifests.certificate_user(authority.client(start=end - YEAR, end=end))
    for name in _BOTH:
        signer = {"tls.crt": authority.certificate, "tls.key": authority.key}
        stored = manifests.secret(_NAMESPACE, f"{name}-ca", signer, labels={manifests.CLUSTER_LABEL: name})
        api.create(stored | {"type": f"{manifests.CLUSTER_GROUP}/secret"})
        value = manifests.kubeconfig(workload.server, workload.ca, user, name)
        api.create(manifests.cluster_secret(_NAMESPACE, name, value))
        api.create(manifests.cluster(_NAMESPACE, name, workload.server))
    wait_until_both_log("Connected")
    wait_until_both_log("Disconnected", _TIME_LEFT + PATIENCE)
    late = round(time.time() - end)
    yield premise(
        "It connects to both, and loses both (seconds after the certificate's end)", late >= 0, late
    )
    wait_until_both_log("Connect failed")

    secret, labelled = f"{_OURS}-kubeconfig", time.time()
    api.patch("Secret", _NAMESPACE, secret, {"metadata": {"labels": RENEW}})
    wait_for_condition(api, _NAMESPACE, secret, "Renewed", "Renewed")
    renewed = time.time()
    comes_true(lambda: manager.logged("Connected")[_OURS] > 1, PATIENCE)
    seconds = round(renewed - labelled, 1), round(time.time() - labelled, 1)
    failures = manager.logged("Connect failed")[_CONTROL]
    has_tried = comes_true(lambda: manager.logged("Connect failed")[_CONTROL] >= failures + 2, PATIENCE)
    yield claim(
        "Once the Secret is labelled, it connects again (new connections)",
        lambda count: count == 1,
        manager.logged("Connected")[_OURS] - 1,
        manager.logged("Connected")[_CONTROL] - 1,
        "without the label",
    )
    yield premise(
        "It goes on trying the control",
        has_tried,
        f"{has_tried}; ours was renewed after {seconds[0]} s, and connected after {seconds[1]} s",
    )
