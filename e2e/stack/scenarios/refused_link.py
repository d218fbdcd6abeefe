"""The real manager cannot connect with a link, although its version should accept one.

It is shown a token file with a wrong token in it. So only its own RemoteConnectionProbe can tell.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from e2e.local.invariants import condition
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from e2e.released import LATEST
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.install import Install, name_of
from e2e.stack.scenarios import Scenario
from e2e.stack.stack import Stack

_LONGEST_OUTAGE = 120
_RETRY = 30  # seconds after which the manager tries again, if its first try has failed


class RefusedLink(Scenario):
    title = "A link that locks the real manager out"

    def play(self, stack: Stack) -> Iterator[Claim]:
        self._stack, site, manager = stack, stack.site, stack.cluster_api
        ours, control = self._cluster("misled"), self._cluster("misled-control")
        wait_for(lambda: self._probe(ours) == self._probe(control) == "True", "the manager to connect")
        for cluster, release in ((ours, None), (control, LATEST)):
            namespace, flags = cluster.namespace, ["--no-renewal-requests"]
            Install(site, namespace, [namespace], flags, release=release, token_root=site.private_token_root)
            decoy = site.decoys / Path(cluster.wait_for_link()).relative_to(site.private_token_root)
            decoy.parent.mkdir()
            decoy.write_text("wrong")
            self._end_its_token(cluster)

        _wait(lambda: manager.connects(ours) == 2 and ours.link())
        yield premise(
            "Once it has connected again, the link is tried again", bool(ours.link()), _reason(ours)
        )
        self._end_its_token(ours)
        _wait(lambda: manager.connects(ours) == 3 and self._probe(ours) == "True")
        self._end_its_token(ours)
        _wait(lambda: manager.connects(ours) == 4)

        outages = self._outages(ours)
        yield claim(
            f"It is back within {_LONGEST_OUTAGE} s each time (seconds out, at each end of a token)",
            lambda seconds: max(seconds) <= _LONGEST_OUTAGE,
            outages,
            self._outages(control),
            f"{name_of(LATEST)}, and still out",
        )
        yield premise(
            "The third end of a token locks it out no more",
            len(outages) == 3 and outages[2] < _RETRY,
            outages,
        )
        yield claim(
            "After the second failure the link stays out, and the report says why",
            (None, "LinkRefused").__eq__,
            (ours.link(), _reason(ours)),
            (control.link() and "linked", _reason(control)),
            name_of(LATEST),
        )

    def _cluster(self, name: str) -> Provider:
        plane = self._stack.site.plane
        # This style keeps a link, so the manager cannot slip in between a rotation and the next link.
        return Provider(
            plane.api, plane.api.new_namespace(name), name, plane.server, plane.ca, "gcp"
        ).create()

    def _probe(self, cluster: Provider) -> str | None:
        found = self._stack.site.api.get("Cluster", cluster.namespace, cluster.name)
        return condition(found, "RemoteConnectionProbe").get("status")

    def _end_its_token(self, cluster: Provider) -> None:
        held = cluster.token
        cluster.rotate()
        self._stack.site.plane.tokens.allow(held, 0)

    def _outages(self, cluster: Provider) -> list[int]:
        manager = self._stack.cluster_api
        ends = [*manager.times_of("Connected", cluster)[1:], time.time()]
        return [
            round(end - start)
            for start, end in zip(manager.times_of("Disconnected", cluster), ends, strict=False)
        ]


def _reason(cluster: Provider) -> str | None:
    return condition(cluster.health(), "Reloadable").get("reason")


def _wait(is_reached: Callable[[], object]) -> None:
    with contextlib.suppress(TimeoutError):  # a claim says so
        wait_for(is_reached, timeout=_LONGEST_OUTAGE + 40)
