"""Trials on a Cluster API whose tag is over the ceiling: one that heals, and three that lock it out.

No such release is known, so two stand-ins refuse a link. One is Cluster API's ClusterCache behind Flux's
loader, and writes no condition. The other is the real manager, shown a token file with a wrong token in it.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from e2e.local.consumers import CapiConsumer, reports_in
from e2e.local.eks import LIFETIME
from e2e.local.invariants import condition
from e2e.local.manifests import Manifest
from e2e.local.provider import Provider, Rotation
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import workload
from e2e.stack.install import Install
from e2e.stack.scenarios import SHORT_LIFETIME, SHORT_SYNC_PERIOD, Scenario
from e2e.stack.stack import Stack

_CORE, _TOO_NEW = "capi-controller-manager", "1.99"
_PATIENCE = 3 * SHORT_LIFETIME


class Ending(NamedTuple):
    reloadable: str
    is_linked: bool
    is_connected: bool


class Trial(Scenario):
    title = "Trials on a Cluster API that is over the ceiling"

    def play(self, stack: Stack) -> Iterator[Claim]:
        self._stack, site = stack, stack.site
        self._install("tried", site.token_root)
        self._install("refused", site.private_token_root)
        self._install("raised", site.private_token_root, f"--max-capi-version={_TOO_NEW}")
        tried, untried = self._cluster("tried", "tried"), self._cluster("tried", "untried")
        running, rolled = self._cluster("refused", "running"), self._cluster("refused", "rolled")
        raised = self._cluster("raised", "raised")
        # Its token is far from its stated end, so only Cluster API's condition can end this trial.
        misled = self._cluster("refused", "misled", LIFETIME)
        with Rotation([tried, untried, running, rolled, raised], SHORT_SYNC_PERIOD):
            wait_for(lambda: stack.cluster_api.connects(tried), "a connection from before the trial")
            self._begin(tried)
            self._begin(rolled)
            raised.wait_for_link()
            self._start_strict_consumer()
            self._strict.wait_for_listing(running.namespace, running.name)
            self._begin(running)
            yield from self._misled(misled, raised)
            yield from self._rejected(running, rolled, raised)
            yield from self._healed(tried, untried)

    def _misled(self, cluster: Provider, control: Provider) -> Iterator[Claim]:
        site, manager = self._stack.site, self._stack.cluster_api

        def probe() -> Manifest:
            return condition(
                site.api.get("Cluster", cluster.namespace, cluster.name), "RemoteConnectionProbe"
            )

        wait_for(lambda: probe().get("status") == "True", "the manager to connect")
        decoy = site.decoys / Path(self._begin(cluster)).relative_to(site.private_token_root)
        decoy.parent.mkdir()
        decoy.write_text("wrong")
        held = cluster.token
        cluster.rotate()
        site.plane.tokens.allow(held, 0)

        wait_for(lambda: probe()["status"] == "False", "RemoteConnectionProbe to turn False")
        noticed, (dropped, *_) = time.time(), manager.times_of("Disconnected", cluster)
        figure = f"False {noticed - dropped:.0f} s after the disconnect: {probe()['message']}"
        yield premise(
            "RemoteConnectionProbe shows it", bool(manager.times_of("Connect failed", cluster)), figure
        )
        _wait(lambda: probe()["status"] == "True")
        cluster.rotate()
        ending = self._ending(cluster, probe()["status"] == "True")
        yield self._ends("The real manager cannot connect", ending, control)
        yield _outage(dropped, manager.times_of("Connected", cluster)[-1])

    def _rejected(self, running: Provider, rolled: Provider, control: Provider) -> Iterator[Claim]:
        def times(cluster: Provider, event: str) -> list[float]:
            wanted = (f"{cluster.namespace}/{cluster.name}", event)
            return [
                one["time"]
                for one in reports_in(self._strict.log)
                if (one["cluster"], one["event"]) == wanted
            ]

        _wait(lambda: len(times(running, "listed")) > 1 and times(rolled, "listed"))
        refusals = [line for line in self._strict.log.splitlines() if "Connect failed" in line]
        is_the_link = bool(refusals) and all("tokenfile" in line.lower() for line in refusals)
        yield premise("It is the link that Flux's loader refuses", is_the_link, f"{len(refusals)} times")
        for cluster, case, since in (
            (running, "connected before the link", times(running, "disconnected")[0]),
            (rolled, "started after the link", self._strict_started),
        ):
            ending = self._ending(cluster, self._is_connected(cluster))
            yield self._ends(f"A consumer that rejects tokenFile, {case}", ending, control)
            yield _outage(since, next((one for one in times(cluster, "connected") if one > since), since))

    def _healed(self, tried: Provider, untried: Provider) -> Iterator[Claim]:
        def verdict(cluster: Provider) -> tuple[str, str]:
            health = cluster.health()
            return condition(health, "Reloadable")["reason"], condition(health, "InUse").get(
                "status", "absent"
            )

        _wait(lambda: verdict(tried)[1] == "True")
        text = "With the real manager, a trial stays Linked and InUse turns True"
        yield claim(text, ("Linked", "True").__eq__, verdict(tried), verdict(untried), "with no trial")
        message = condition(tried.health(), "InUse").get("message", "")
        is_told = "consumers.clusterAPI.maxVersion" in message and _TOO_NEW in message
        yield premise("The message says which value raises the ceiling", is_told, message)

    def _ends(self, case: str, ending: Ending, control: Provider) -> Claim:
        return claim(
            f"{case}: the trial ends by itself, with the cluster connected",
            Ending("TrialFailed", is_linked=False, is_connected=True).__eq__,
            ending,
            self._ending(control, self._is_connected(control)),
            "with the ceiling raised",
        )

    def _install(self, namespace: str, token_root: Path, *flags: str) -> None:
        site = self._stack.site
        # An agent with no pod speaks for the consumers in its own namespace.
        home = site.api.new_namespace(f"credhealer-{namespace}")
        site.api.create(workload("Deployment", home, _CORE, "manager", f"v{_TOO_NEW}.0"))
        values = [f"consumers.extra[0].namespace={home}", f"consumers.extra[0].name={_CORE}"]
        flags += (f"--consumer={home}/{_CORE}", "--agent-image=registry.example.test/credhealer:1")
        site.api.new_namespace(namespace)
        Install(
            site, namespace, [namespace], [*flags, "--no-renewal-requests"], values, token_root=token_root
        )

    def _cluster(self, namespace: str, name: str, lifetime: int = SHORT_LIFETIME) -> Provider:
        plane = self._stack.site.plane
        # This style keeps a link, so a consumer cannot slip in between a rotation and the next link.
        return Provider(plane.api, namespace, name, plane.server, plane.ca, "gcp", lifetime).create()

    def _begin(self, cluster: Provider) -> str:
        """Returns the link."""
        patch = {"metadata": {"annotations": {"credhealer.io/link": "trial"}}}
        self._stack.site.api.patch("Cluster", cluster.namespace, cluster.name, patch)
        return cluster.wait_for_link()

    def _start_strict_consumer(self) -> None:
        site, self._strict_started = self._stack.site, time.time()
        log = site.folder / "strict-consumer.log"
        consumer = CapiConsumer(site.plane.kubeconfig, log, ["refused", "raised"], strict=True)
        self._strict = site.cleanup.enter_context(consumer).wait_until_ready()

    def _is_connected(self, cluster: Provider) -> bool:
        return bool(self._strict.counts(cluster.namespace, cluster.name).get("connected"))

    def _ending(self, cluster: Provider, is_connected: bool) -> Ending:
        return Ending(condition(cluster.health(), "Reloadable")["reason"], bool(cluster.link()), is_connected)


def _wait(is_reached: Callable[[], object]) -> None:
    with contextlib.suppress(TimeoutError):  # a claim says so
        wait_for(is_reached, timeout=_PATIENCE)


def _outage(start: float, end: float) -> Claim:
    return premise("It was out, and came back", end > start, f"after {end - start:.0f} s")
