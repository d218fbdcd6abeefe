"""Flux owns a Deployment that the operator has wired."""

from collections.abc import Iterator

from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import workload
from e2e.stack.flux import Flux
from e2e.stack.install import Install
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack

_NAMESPACE = "consumers"
_WIRED, _PATCHED = "wired", "patched"
_AGENT_IMAGE = "--agent-image=registry.example.test/credhealer:1"
_WIRING = ["agent", "mount", "volume"]


class FluxWiring(Scenario):
    title = "A wired Deployment that Flux owns"

    def __init__(self, flux: Flux) -> None:
        self._flux = flux

    def play(self, stack: Stack) -> Iterator[Claim]:
        site = stack.site
        site.api.new_namespace(_NAMESPACE)
        self._flux.add(_NAMESPACE, "consumers")
        self._push(version=1)
        flags = [f"--consumer={_NAMESPACE}/{_WIRED}", _AGENT_IMAGE]
        values = [f"consumers.extra[0].namespace={_NAMESPACE}", f"consumers.extra[0].name={_WIRED}"]
        install = Install(site, "wiring", [_NAMESPACE], flags, values)
        patch = install.command("wiring", _AGENT_IMAGE).stdout
        site.plane.kubectl("patch", "deployment", _PATCHED, f"--namespace={_NAMESPACE}", f"--patch={patch}")
        wait_for(lambda: _wiring(stack, _WIRED) == _wiring(stack, _PATCHED) == _WIRING, "both to be wired")

        install.operator.close()  # or it would put back what Flux took out
        self._push(version=2)
        pod = site.api.get("Deployment", _NAMESPACE, _WIRED)["spec"]["template"]["spec"]
        images = [container["image"] for container in pod["containers"] if container["name"] == "manager"]
        yield premise("Flux applies a new image", images[0].endswith(":2"), images[0])
        yield claim(
            "It leaves the wiring in place",
            lambda parts: parts == _WIRING,
            _wiring(stack, _WIRED),
            _wiring(stack, _PATCHED),
            "the same wiring by kubectl patch",
        )

    def _push(self, version: int) -> None:
        deployments = [
            workload("Deployment", _NAMESPACE, name, "manager", version) for name in (_WIRED, _PATCHED)
        ]
        ready = self._flux.push(_NAMESPACE, "consumers", deployments)
        if ready["status"] != "True":
            raise ChildProcessError(f"Flux could not apply the Deployments: {ready['message']}")


def _wiring(stack: Stack, name: str) -> list[str]:
    """Which of its parts that Deployment has."""
    pod = stack.site.api.get("Deployment", _NAMESPACE, name)["spec"]["template"]["spec"]
    containers = {container["name"]: container for container in pod["containers"]}
    present = [
        "credhealer-agent" in containers,
        containers["manager"].get("volumeMounts"),
        pod.get("volumes"),
    ]
    return [part for part, is_there in zip(_WIRING, present, strict=True) if is_there]
