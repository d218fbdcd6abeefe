"""The stand-in provider of the other tests writes the Secrets that the real one does."""

from collections.abc import Iterator

from e2e.local.api import Api
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider, Style
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack


class StandIn(Scenario):
    title = "The stand-in provider"

    def __init__(self, real: EksCluster, elsewhere: ControlPlane) -> None:
        self._real, self._elsewhere = real, elsewhere

    def play(self, stack: Stack) -> Iterator[Claim]:
        real = _shapes(stack.site.api, self._real.namespace, self._real.name)
        yield premise("The real provider has written Secrets", bool(real), sorted(real))

        def differences(style: Style) -> list[str]:
            plane = self._elsewhere
            namespace = plane.api.new_namespace()
            Provider(plane.api, namespace, self._real.name, plane.server, plane.ca, style).create(
                cluster=False
            )
            written = _shapes(plane.api, namespace, self._real.name)
            return [
                f"{name}: {aspect}"
                for name in sorted(real | written)
                for aspect in real.get(name) or written[name]
                if real.get(name, {}).get(aspect) != written.get(name, {}).get(aspect)
            ]

        yield claim(
            "Its Secrets have the real ones' names, labels, type, owner and keys (differences)",
            lambda found: not found,
            differences("aws"),
            differences("gcp"),
            "in the style of GCP",
        )


def _shapes(api: Api, namespace: str, cluster_name: str) -> dict[str, Manifest]:
    return {
        secret["metadata"]["name"]: {
            "labels": secret["metadata"].get("labels"),
            "type": secret["type"],
            "owner": [owner | {"uid": ""} for owner in secret["metadata"].get("ownerReferences", ())],
            "keys": sorted(secret["data"]),
        }
        for secret in api.items("Secret", namespace)
        if secret["metadata"]["name"].startswith(f"{cluster_name}-")
    }
