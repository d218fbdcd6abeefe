"""InUse and expiriesSurvived, held against Cluster API's own disconnects.

These clusters have managers of their own. The first manager connects to them too, but cannot see their token
files, which makes it the consumer that ignores `tokenFile`. The operators' clocks are set ahead, so that they
see a token end when the server does.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from e2e.local.eks import LIFETIME
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.cluster_api import Manager
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install
from e2e.stack.scenarios import Scenario
from e2e.stack.site import Site
from e2e.stack.stack import Stack
from e2e.stack.timeline import Timeline

_LIFETIME, _SYNC_PERIOD = 110, 15
_AWAITING, _RELOADING, _DISCONNECT = "AwaitingReconnect", "Reloading", "disconnect"
_HEALED = [_AWAITING, _RELOADING]


class InUse(Scenario):
    title = "InUse and expiriesSurvived, beside Cluster API's own disconnects"

    def __init__(self, site: Site) -> None:
        def cluster(namespace: str, name: str) -> EksCluster:
            return EksCluster(namespace, name, site.plane, link="never")  # until the scenario allows a link

        self.first, self.early, self.taken_out, self.recreated, self.control = (
            cluster("seen", name) for name in ("first", "early", "taken-out", "recreated", "control")
        )
        self.restarted = cluster("restarted", "restarted")
        self.restarted_control = cluster("restarted", "restarted-control")
        self.ignored = cluster("ignored", "ignored")
        self._seen = [self.first, self.early, self.taken_out, self.recreated, self.control]
        self.clusters = [*self._seen, self.restarted, self.restarted_control, self.ignored]
        self._timelines = {one: Timeline() for one in self.clusters}
        self._before_restart: Counter[str] = Counter()

    def play(self, stack: Stack) -> Iterator[Claim]:
        self._stack, lines = stack, self._timelines
        install, restarted_install = self._start()
        self._record_until(
            lambda: all(
                lines[c][-1].in_use == _RELOADING for c in (self.taken_out, self.recreated, self.restarted)
            )
        )
        self._set_link(self.taken_out, "never")
        stack.site.api.delete("Secret", self.recreated.namespace, self.recreated.secret_name)
        self._replace_pod(restarted_install)
        self._record_until(
            lambda: (
                lines[self.first][-1].survived >= 2
                and all(lines[one][-1].survived for one in (self.early, self.restarted))
                and lines[self.recreated].story[-2:] == [_DISCONNECT, _RELOADING]
                and lines[self.ignored][-1].disconnects >= 2
            )
        )
        yield from self._claims(install)

    def _start(self) -> tuple[Install, Install]:
        stack, site = self._stack, self._stack.site
        old = {one: stack.secrets.latest(one).token for one in self.clusters}
        self._providers = {
            namespace: stack.start_quick_provider(namespace, _SYNC_PERIOD, _LIFETIME)
            for namespace in ("seen", "restarted", "ignored")
        }
        wait_for(lambda: all(stack.secrets.latest(one).token != old[one] for one in old), "short tokens")
        install, restarted_install = (
            Install(
                site,
                namespaces[0],
                namespaces,
                ["--no-renewal-requests"],
                skew=LIFETIME - _LIFETIME,
                token_root=site.private_token_root,
            )
            for namespaces in (["seen", "ignored"], ["restarted"])
        )
        linked = [self.first, self.taken_out, self.recreated, self.restarted]
        for one in (*linked, self.ignored):
            self._set_link(one, "auto")
        self._managers = {name: Manager(site, name) for name in ("seen", "restarted")}
        for name, manager in self._managers.items():
            with self._without_rotations(name):
                wait_for(lambda: all(stack.secrets.latest(one).linked for one in linked), "the links")
                manager.start()
                self._wait_for_connections(name)
        wait_for(lambda: stack.secrets.latest(self.ignored).linked, "the last link")
        self._set_link(self.early, "auto")
        self._managers["ignored"] = stack.cluster_api
        return install, restarted_install

    def _replace_pod(self, install: Install) -> None:
        manager, latest = self._managers["restarted"], partial(self._stack.secrets.latest, self.restarted)
        token = latest().token
        self._record_until(lambda: latest().token != token and latest().linked)
        with self._without_rotations("restarted"):
            manager.process.close()
            self._before_restart = manager.logged("Disconnected")
            install.agent.stop()
            install.start_agent()
            manager.start()
            self._wait_for_connections("restarted")

    @contextmanager
    def _without_rotations(self, namespace: str) -> Iterator[None]:
        """Pauses a provider. Each of its writes drops the link for a moment, and a manager could read
        that."""
        self._providers[namespace].freeze()
        try:
            yield
        finally:
            self._providers[namespace].thaw()

    def _wait_for_connections(self, namespace: str) -> None:
        manager, own = self._managers[namespace], [one for one in self.clusters if one.namespace == namespace]
        wait_for(lambda: all(map(manager.connects, own)), "the manager to connect")

    def _set_link(self, cluster: EksCluster, policy: str) -> None:
        patch = {"metadata": {"annotations": {"credhealer.io/link": policy}}}
        self._stack.site.api.patch("Cluster", cluster.namespace, cluster.name, patch)

    def _record_until(self, condition: Callable[[], object]) -> None:
        """Or until it is far too late, which the claims then show."""
        deadline = time.monotonic() + 3 * _LIFETIME
        while time.monotonic() < deadline:
            counts = {name: one.logged("Disconnected") for name, one in self._managers.items()}
            for cluster, timeline in self._timelines.items():
                health = self._stack.site.api.find("CredentialHealth", cluster.namespace, cluster.secret_name)
                disconnects = counts[cluster.namespace] + self._before_restart
                timeline.note(health, disconnects[cluster.name])
            if condition():
                return
            time.sleep(2)

    def _claims(self, install: Install) -> Iterator[Claim]:
        lines, ignored = self._timelines, self._timelines[self.ignored]
        control, against = lines[self.control], "a consumer that ignores tokenFile"
        for cluster, case, story in (
            (self.first, "Linked before it connected", _HEALED),
            (self.early, "Connected before the link", [_AWAITING, _DISCONNECT, _RELOADING]),
            (self.taken_out, "Link taken out while connected", _HEALED),
            (self.recreated, "Secret recreated", [*_HEALED, _AWAITING, _DISCONNECT, _RELOADING]),
            (self.restarted, "Manager restarted", _HEALED),
        ):
            line = lines[cluster]
            yield claim(f"{case}: {', '.join(story)}", story.__eq__, line.story, ignored.story, against)
            its_control = lines[self.restarted_control] if cluster == self.restarted else control
            figures = (
                f"{line[-1].survived} survived and {line[-1].disconnects} disconnects; "
                f"with link: never: {its_control[-1].disconnects} disconnects"
            )
            has_counted = line[-1].survived > 0 or cluster == self.recreated
            yield premise(
                f"{case}: the count follows the control", line.follows(its_control) and has_counted, figures
            )
        yield claim(
            "A consumer that ignores tokenFile is NotReloading, and survives nothing",
            lambda found: found == ("NotReloading", 0),
            (ignored[-1].in_use, ignored[-1].survived),
            (lines[self.first][-1].in_use, lines[self.first][-1].survived),
            "linked before it connected",
        )
        wrong = sum(line.disconnects_while_true for line in lines.values())
        total = sum(line[-1].disconnects for line in lines.values())
        yield premise("No connection drops while InUse is True", total > wrong == 0, f"{wrong} of {total}")
        events = self._stack.site.api.items("Event", "seen", fieldSelector="reason=SecretRecreated")
        told = [event["involvedObject"]["name"] for event in events]
        yield premise("An Event tells of the recreated Secret", told == [self.recreated.secret_name], told)
        shown = install.command("status", "--namespace=ignored", "--problems")
        is_told = shown.returncode == 1 and "Warning: NotReloading" in shown.stdout
        yield premise("`credhealer status` names it, and exits 1", is_told, shown.returncode)
