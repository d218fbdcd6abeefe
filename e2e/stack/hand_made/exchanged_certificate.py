"""The client certificate in an Argo CD cluster Secret is exchanged for a token, and then ends."""

import time
from collections.abc import Iterator

from e2e.local import manifests
from e2e.local.hand_made import answer_to
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.hand_made.gitops import GitOps

_LIFE = 120
_OURS, _CONTROL = "exchanged", "not-exchanged"


def play(gitops: GitOps) -> Iterator[Claim]:
    groups = [one["name"] for one in gitops.site.api.request("GET", "/apis")["groups"]]
    found = [one for one in groups if one.endswith("cluster.x-k8s.io")]
    yield premise("The management cluster serves no API group of Cluster API", not found, found)

    workload, end = gitops.workload, time.time() + _LIFE
    pair = workload.authority.client(end=end)
    for name in (_OURS, _CONTROL):
        gitops.add_cluster(name, pair)
    wait_for(lambda: gitops.is_synced(_OURS) and gitops.is_synced(_CONTROL), "both to sync by certificate")
    gitops.opt_in(_OURS)
    wait_for(lambda: gitops.token_in(_OURS), "the certificate to be exchanged")
    left = round(end - time.time())
    yield premise("Both sync, and one is exchanged before its end (seconds left)", left > 0, left)

    by_certificate = manifests.kubeconfig(workload.server, workload.ca, manifests.certificate_user(pair))
    synced = [gitops.syncs(_OURS)]
    while answer_to(by_certificate) != 401 and time.time() < end + _LIFE:
        synced.append(gitops.syncs(_OURS))
    yield premise("Until that end it syncs every revision", all(synced), f"{sum(synced)} of {len(synced)}")

    # The control's watches outlive its certificate, but an API server checks that again for each new
    # request, on an open connection too. So only a new revision shows that it has lost its access.
    gitops.push(_CONTROL)
    is_synced = gitops.syncs(_OURS)
    is_refused = comes_true(lambda: gitops.is_refused(_CONTROL))
    yield claim(
        "After that end it syncs a new revision",
        bool,
        is_synced,
        comes_true(lambda: gitops.is_synced(_CONTROL), 30),
        "without the label",
    )
    yield premise("The control's Application reports a 401", is_refused, is_refused)
