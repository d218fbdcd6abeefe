"""The webhook, against the producers that the operator alone cannot keep linked."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple, TypeVar

from e2e.local.producers import Applier, Watcher
from e2e.local.wait import wait_for
from e2e.released import OLDEST
from e2e.stack.claims import Claim, claim, premise
from e2e.stack.fleet import EksCluster
from e2e.stack.install import Install, name_of
from e2e.stack.scenarios import SHORT_LIFETIME, SHORT_SYNC_PERIOD, Scenario
from e2e.stack.scenarios.expiries import Expiries
from e2e.stack.stack import Stack

Producer = TypeVar("Producer", Applier, Watcher)

_ROTATIONS, _PERIOD = 200, 1.0  # which spans two expiries
_LOOPS = 60  # of the failing provider, which is then stopped for the CPU that it takes
_HOOKED, _UNHOOKED = "hooked", "unhooked"
_AGAINST = "without the webhook"


class Outcome(NamedTuple):
    unlinked_revisions: int
    conflicts: int
    extra_writes: int
    disconnects: int

    def is_undisturbed(self) -> bool:
        return not any(self)


class Admission(Scenario):
    title = "Linking at admission"

    def __init__(self, expiries: Expiries) -> None:
        """That scenario has the provider fail on one API server, and supplies two of the controls."""
        self._failing, self._released_namespace = expiries.failing, expiries.under_oldest.namespace
        self._looping = EksCluster("looping", "looping", self._failing.workload)
        self.clusters = [self._looping]

    def prepare(self, stack: Stack) -> None:
        namespaces = [self._looping.namespace, stack.site.api.new_namespace(_HOOKED)]
        self._install = Install(
            stack.site, _HOOKED, namespaces, has_webhook=True, has_default_rate_limit=True
        )

    def play(self, stack: Stack) -> Iterator[Claim]:
        self._stack, operator = stack, self._install.operator
        operator.wait_for(lambda: operator.metric("credhealer_webhook_working"), "the webhook worked")
        Install(
            stack.site,
            _UNHOOKED,
            [stack.site.api.new_namespace(_UNHOOKED)],
            ["--no-renewal-requests"],
            has_default_rate_limit=True,
        )
        yield from self._stand_ins()
        yield from self._real_provider()

    def _real_provider(self) -> Iterator[Claim]:
        stack, since = self._stack, time.time()
        with stack.start_quick_provider(
            self._looping.namespace, SHORT_SYNC_PERIOD, SHORT_LIFETIME
        ) as provider:
            provider.wait_for(
                lambda: stack.secrets.tokens(self._looping, since) >= _LOOPS, f"{_LOOPS} tokens"
            )
        stored = [version.token for version in stack.secrets.after_first_link(self._looping)]
        figure = f"{len(set(stored))} tokens in {len(stored)} revisions and {time.time() - since:.0f} s"
        yield premise(
            "The real provider loops, and each token is one revision",
            len(stored) == len(set(stored)),
            figure,
        )
        yield claim(
            "While it fails, every revision is linked (those that are not)",
            lambda count: count == 0,
            self._unlinked_revisions(self._looping),
            self._unlinked_revisions(self._failing),
            _AGAINST,
        )

    def _stand_ins(self) -> Iterator[Claim]:
        applier, plain_applier = (self._producer(Applier, where, "applier") for where in (_HOOKED, _UNHOOKED))
        watcher, plain_watcher = (self._producer(Watcher, where, "watcher") for where in (_HOOKED, _UNHOOKED))
        forced = self._producer(Applier, self._released_namespace, "forced", "always")
        producers: list[Applier | Watcher] = [applier, plain_applier, watcher, plain_watcher, forced]
        with ExitStack() as watching:
            for each in (watcher, plain_watcher):
                watching.enter_context(each)
            for one in (applier, watcher, forced):
                one.wait_for_link()
            for one in producers:  # only now, so that the manager owes no last reconnect
                one.api.create(one.cluster())
            wait_for(lambda: all(map(self._stack.cluster_api.connects, producers)), "the manager to connect")
            start = time.monotonic()
            for number in range(_ROTATIONS):
                for one in producers:
                    one.rotate()
                time.sleep(max(start + (number + 1) * _PERIOD - time.monotonic(), 0))

        for ours, control, ways in (
            (applier, plain_applier, "applies without force"),
            (watcher, plain_watcher, "watches and rewrites"),
        ):
            text = f"{_ROTATIONS} rotations by a producer that {ways}"
            yield claim(text, Outcome.is_undisturbed, self._outcome(ours), self._outcome(control), _AGAINST)
            revisions = len(self._stack.secrets.after_first_link(ours))
            yield premise(
                "Each is one stored revision",
                revisions == _ROTATIONS,
                revisions,
            )
        yield claim(
            "The applier meets no conflict",
            lambda count: count == 0,
            applier.conflicts,
            forced.conflicts,
            f"{name_of(OLDEST)}, with link: always",
        )
        disconnects = self._stack.disconnects(plain_applier)
        yield premise("Meanwhile tokens expire under the manager", disconnects > 0, disconnects)

    def _producer(self, kind: type[Producer], namespace: str, name: str, link: str = "auto") -> Producer:
        plane = self._stack.site.plane
        made = kind(
            plane.api, namespace, f"{namespace}-{name}", plane.server, plane.ca, lifetime=SHORT_LIFETIME
        )
        return made.create(cluster=False, annotations={"credhealer.io/link": link})

    def _unlinked_revisions(self, cluster: EksCluster | Applier | Watcher) -> int:
        return sum(not version.linked for version in self._stack.secrets.after_first_link(cluster))

    def _outcome(self, producer: Applier | Watcher) -> Outcome:
        return Outcome(
            self._unlinked_revisions(producer),
            producer.conflicts,
            producer.stored - _ROTATIONS,
            self._stack.disconnects(producer),
        )
