"""A Flux object has failed for want of a mirror, and its next try is ten minutes away."""

import contextlib
from collections.abc import Iterator

from e2e.local.invariants import condition
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from e2e.released import OLDEST
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.flux import Flux
from e2e.stack.install import Install, name_of
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack

_PATIENCE = 60
_WAKE_LABEL = "reconcile.fluxcd.io/watch"


class FluxRetry(Scenario):
    title = "Flux has failed for want of a mirror"

    def __init__(self, flux: Flux) -> None:
        self._flux = flux

    def play(self, stack: Stack) -> Iterator[Claim]:
        api, ours, control = stack.site.api, "woken", "unwoken"
        failures = [self._fail_and_install(stack, name, name == control) for name in (control, ours)]
        yield premise("Flux first finds no mirror", all("not found" in one for one in failures), failures[0])

        def is_ready(name: str) -> bool:
            return condition(api.get("Kustomization", name, name), "Ready").get("status") == "True"

        def labels() -> list[str]:
            return sorted(api.get("Secret", ours, f"{ours}-kubeconfig-mirror")["metadata"]["labels"])

        with contextlib.suppress(TimeoutError):  # the control is given all of this time
            wait_for(lambda: is_ready(control), timeout=_PATIENCE)
        text = f"It has applied within {_PATIENCE} s of the mirror's making"
        yield claim(text, bool, is_ready(ours), is_ready(control), name_of(OLDEST))
        yield premise("The label that woke it is off again", _WAKE_LABEL not in labels(), labels())

    def _fail_and_install(self, stack: Stack, name: str, is_control: bool) -> str:
        """Returns Flux's message, once there is a mirror."""
        plane, mirror = stack.site.plane, f"{name}-kubeconfig-mirror"
        Provider(plane.api, plane.api.new_namespace(name), name, plane.server, plane.ca).create(cluster=False)
        self._flux.add(name, name, mirror)
        settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": name, "name": name}}
        message = self._flux.push(name, name, [settings])["message"]
        Install(stack.site, name, [name], release=OLDEST if is_control else None)
        wait_for(lambda: plane.api.find("Secret", name, mirror), "the mirror")
        return str(message)
