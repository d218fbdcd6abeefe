"""Flux builds a fleet's objects with the Kustomize component of docs/examples."""

from collections.abc import Iterator

from e2e.cluster import EXAMPLES
from e2e.local.manifests import dump, flux_object
from e2e.stack.claims import Claim, claim
from e2e.stack.flux import Flux
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack

_NAMESPACE = "component"


class FluxComponent(Scenario):
    title = "The Kustomize component for mirrors"

    def __init__(self, flux: Flux) -> None:
        self._flux = flux

    def play(self, stack: Stack) -> Iterator[Claim]:
        stack.site.api.new_namespace(_NAMESPACE)
        self._flux.add(_NAMESPACE, "fleet")
        control = self._secret_named(stack, components=[])
        yield claim(
            "Flux's own build points a Kustomization at the mirror",
            lambda name: name == "prod-kubeconfig-mirror",
            self._secret_named(stack, components=["flux-mirrors"]),
            control,
            "without the component",
        )

    def _secret_named(self, stack: Stack, components: list[str]) -> str:
        files = {
            "kustomization.yaml": dump({"resources": ["manifests.yaml"], "components": components}),
            "flux-mirrors/kustomization.yaml": (EXAMPLES / "flux-mirrors/kustomization.yaml").read_bytes(),
        }
        apps = flux_object(_NAMESPACE, "apps", "prod-kubeconfig")
        ready = self._flux.push(_NAMESPACE, "fleet", [apps], files)
        if ready["status"] != "True":
            raise ChildProcessError(f"Flux could not apply the fleet: {ready['message']}")
        applied = stack.site.api.get("Kustomization", _NAMESPACE, "apps")
        return str(applied["spec"]["kubeConfig"]["secretRef"]["name"])
