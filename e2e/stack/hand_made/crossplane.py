"""The grant of docs/examples/grants/from-secrets.yaml, from a Secret that a stand-in for Crossplane keeps."""

from collections.abc import Iterator

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.hand_made import answer_to
from e2e.local.provider import wait_for_condition
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.grants import example
from e2e.stack.hand_made.gitops import GitOps

_ROTATIONS = 20
_NAMESPACE, _SOURCE, _CONTROL = "crossplane", "prod", "copied"


def play(gitops: GitOps) -> Iterator[Claim]:
    api, argo, workload = gitops.site.api, gitops.argo, gitops.workload
    granted, copied = gitops.new_server(), gitops.new_server()
    tokens: list[str] = []

    def rotate() -> None:
        """Writes a new token to Crossplane's Secret, and copies it to the control's."""
        tokens.append(eks_token())
        value = manifests.kubeconfig(granted, workload.ca, tokens[-1])
        data = {"kubeconfig": value, "endpoint": granted.encode()}
        source = manifests.secret(_NAMESPACE, _SOURCE, data, labels={"env": "prod"})
        api.apply(source | {"type": "connection.crossplane.io/v1alpha1"}, "crossplane")
        argo.register(_CONTROL, copied, workload.ca, tokens[-1], {"env": _CONTROL})

    def rotations_seen() -> int:
        return int(api.get("CredentialHealth", _NAMESPACE, _SOURCE)["status"].get("tokenRotations", 0))

    def rotate_and_wait() -> None:
        before = argo.rebuilds(copied)
        rotate()
        comes_true(lambda: argo.rebuilds(copied) > before and rotations_seen() == len(tokens) - 1, 20)

    api.new_namespace(_NAMESPACE)
    rotate()
    api.create(example("from-secrets"))
    wait_for_condition(api, _NAMESPACE, _SOURCE, "Granted", "Granted")
    for name in (_SOURCE, _CONTROL):
        argo.deploy_to(name, {"env": name})
    wait_for(lambda: gitops.is_synced(_SOURCE) and gitops.is_synced(_CONTROL), "both to sync")

    for _ in range(_ROTATIONS):
        rotate_and_wait()
    yield premise("The operator sees every rotation", rotations_seen() == _ROTATIONS, rotations_seen())
    for token in tokens[:-1]:
        workload.tokens.allow(token, 0)
    first = manifests.kubeconfig(granted, workload.ca, tokens[0])
    wait_for(lambda: answer_to(first) == 401, "Crossplane's first token to be refused")
    is_synced = gitops.syncs(_SOURCE)
    yield premise("With Crossplane's earlier tokens dead, it syncs a new revision", is_synced, is_synced)
    yield claim(
        f"In {_ROTATIONS} rotations it never rebuilds that cluster's cache",
        lambda count: count == 0,
        argo.rebuilds(granted),
        argo.rebuilds(copied),
        "with a copied token",
    )
    writes = [one.resource for one in gitops.site.plane.writes(gitops.install.user, _NAMESPACE)]
    yield premise(
        "The operator writes its report on Crossplane's Secret, and never that Secret",
        bool(writes) and "secrets" not in writes,
        sorted(set(writes)),
    )
