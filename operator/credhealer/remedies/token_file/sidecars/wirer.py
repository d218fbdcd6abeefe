"""Adds the agent sidecar to each consumer, and takes it out when it does harm or is no longer wanted."""

import asyncio
import logging
import math
import time

from credhealer.controller.context import Context
from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.health.events import Event
from credhealer.core.writes.budget import WIRING_BUDGET
from credhealer.kube.errors import Conflict, Forbidden, KubeError
from credhealer.kube.events import post_event
from credhealer.kube.resources import PODS, Manifest
from credhealer.remedies.token_file.consumers import wiring
from credhealer.remedies.token_file.consumers.deployments import (
    STATEFUL_SET,
    Consumer,
    harm,
    is_outage,
    stranded_pods,
)
from credhealer.remedies.token_file.consumers.state import ConsumerState, Wiring, obstacle
from credhealer.remedies.token_file.settings import TokenFileSettings
from credhealer.remedies.token_file.sidecars.deployments import Deployments
from credhealer.remedies.token_file.sidecars.patches import WORKLOADS, apply_wiring, unwire

log = logging.getLogger(__name__)

_TICK = 0.5
# After a refusal. Nothing that we could do sooner would change the answer.
_RETRY_DELAY = 10.0
# A container in a crash loop is ready for moments, which must not restart the count.
_RECOVERY_TIME = 20.0
# How long a new wiring may keep a consumer down. The kubelet tries a pull or a start again after 10 s.
_LONGEST_OUTAGE = 15.0


class Wirer:
    def __init__(self, context: Context, settings: TokenFileSettings, deployments: Deployments) -> None:
        self._api, self._election, self._stamp = context.api, context.election, context.settings.stamp
        self._settings, self._deployments = settings, deployments
        self._repaid_at: dict[Consumer, float] = {}
        self._retry_at: dict[Consumer, float] = {}
        self._superseded: dict[Consumer, Manifest] = {}  # the cached object that our last write replaced
        self._harmed: dict[Consumer, tuple[float, float]] = {}  # first and last seen
        self._wired_at: dict[Consumer, float] = {}
        self._released: set[str] = set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            if self._api.may_write_for() > 0:
                await self._reconcile_all()

    async def _reconcile_all(self) -> None:
        wanted = self._settings.consumers if self._settings.agent else ()
        remembered = self._election.recall(names.WIRED_CONSUMERS_ANNOTATION).split()
        former = {*remembered, *map(str, self._settings.former_consumers)}
        former -= {*map(str, wanted), *self._released}
        to_remember = " ".join(sorted({*former, *map(str, wanted)}))
        self._election.remember(names.WIRED_CONSUMERS_ANNOTATION, to_remember)
        for consumer in (*wanted, *(Consumer.parse(name) for name in former if name.count("/") == 1)):
            if time.monotonic() < self._retry_at.get(consumer, 0):
                continue
            try:
                await (self._reconcile(consumer) if consumer in wanted else self._release(consumer))
            except Conflict:
                pass  # the watch brings the newer version
            except KubeError as error:
                log.warning("cannot change the wiring of %s. %s", consumer, error)
                setback = ConsumerState(consumer, Wiring.WRITE_FAILED, f"{consumer} cannot be wired. {error}")
                self._deployments.note_setback(consumer, setback)
                self._retry_at[consumer] = time.monotonic() + _RETRY_DELAY

    async def _release(self, consumer: Consumer) -> None:
        try:
            deployment = await self._api.get(WORKLOADS[consumer.kind], consumer.namespace, consumer.name)
        except Forbidden:
            log.warning("%s may still be wired, and is out of reach: run `credhealer revert`", consumer)
            deployment = None
        if deployment and annotation(deployment, names.INSTALL_ANNOTATION, None) == self._stamp:
            await unwire(self._api, deployment, {})
            log.info("took the wiring out of %s, which is no longer to be wired", consumer)
        self._released.add(str(consumer))

    async def _reconcile(self, consumer: Consumer) -> None:
        deployment, agent = self._deployments.current(consumer), self._settings.agent
        if not (deployment and agent) or "deletionTimestamp" in deployment["metadata"]:
            return
        if deployment is self._superseded.get(consumer):
            return
        setback = obstacle(consumer, deployment, self._stamp, agent.token_dir)
        if not setback and (container := wiring.consumer_container(deployment, consumer.container)):
            if wiring.port_clash(deployment, agent.metrics_port):
                agent = agent._replace(metrics_port=None)
            additions = wiring.pod_additions(agent, container["name"])
            setback = await self._converge(consumer, deployment, additions)
            if consumer.kind == STATEFUL_SET and deployment is not self._superseded.get(consumer):
                await self._replace_stranded_pods(consumer, deployment)
        # Only now: the last one stands during a retry, or each status that quotes it would be written twice.
        self._deployments.note_setback(consumer, setback)

    async def _replace_stranded_pods(self, consumer: Consumer, stateful_set: Manifest) -> None:
        is_withdrawn = bool(annotation(stateful_set, names.WIRING_WITHDRAWN_ANNOTATION))
        for pod in stranded_pods(stateful_set, self._deployments.pods(stateful_set), is_withdrawn):
            name, version = pod["metadata"]["name"], pod["metadata"]["resourceVersion"]
            try:
                await self._api.delete(PODS, consumer.namespace, name, version)
                log.info("deleted the pod %s of %s, which an earlier wiring kept unready", name, consumer)
            except Forbidden:
                log.warning("an earlier wiring keeps the pod %s of %s unready: delete it", name, consumer)
                self._retry_at[consumer] = time.monotonic() + _RETRY_DELAY

    async def _converge(
        self, consumer: Consumer, deployment: Manifest, additions: Manifest
    ) -> ConsumerState | None:
        marks = {
            names.INSTALL_ANNOTATION: self._stamp,
            names.WIRING_HASH_ANNOTATION: wiring.wiring_hash(additions),
        }
        is_this_wiring = wiring.is_in_place(marks, deployment["metadata"].get("annotations"))
        is_in_place = wiring.is_in_place(wiring.worth_a_rollout(additions), wiring.pod_spec(deployment))
        withdrawn = annotation(deployment, names.WIRING_WITHDRAWN_ANNOTATION)
        if cause := self._lasting_harm(consumer, deployment, "imagePullSecrets" in additions):
            written = await unwire(self._api, deployment, marks | {names.WIRING_WITHDRAWN_ANNOTATION: cause})
            event = Event("Warning", "WiringWithdrawn", f"credhealer took its agent out, because {cause}.")
        elif is_this_wiring and (withdrawn or is_in_place):
            return None
        elif self._deployments.state(consumer).wiring is Wiring.UNSUPPORTED:
            return None  # a restart would buy it nothing
        elif WIRING_BUDGET.wait(bucket_full_at := self._repaid_at.get(consumer, 0), time.monotonic()):
            cause = f"Something keeps removing the wiring of {consumer}."
            return ConsumerState(
                consumer, Wiring.CONTESTED, f"{cause} If Git owns it, keep the wiring there."
            )
        else:
            written = await apply_wiring(self._api, deployment, marks, additions)
            self._wired_at[consumer] = time.monotonic()
            self._repaid_at[consumer] = WIRING_BUDGET.spend(bucket_full_at, time.monotonic())
            event = Event(
                "Normal", "Wired", "credhealer added its agent, which keeps this pod's token files."
            )
        # After a write that changed nothing, the watch has nothing newer to bring.
        if written["metadata"]["resourceVersion"] != deployment["metadata"]["resourceVersion"]:
            self._superseded[consumer] = deployment
        self._harmed.pop(consumer, None)
        about = {"apiVersion": "apps/v1", "kind": consumer.kind, "uid": deployment["metadata"]["uid"]}
        await post_event(self._api, about | {"namespace": consumer.namespace, "name": consumer.name}, event)
        return None

    def _lasting_harm(self, consumer: Consumer, deployment: Manifest, adds_pull_secrets: bool) -> str | None:
        """Returns how the wiring keeps a pod unready, once that has lasted too long."""
        now, pods = time.monotonic(), self._deployments.pods(deployment)
        cause = harm(deployment, pods, adds_pull_secrets) if wiring.has_agent(deployment) else None
        first, last = self._harmed.get(consumer, (now, now))
        if now - last > _RECOVERY_TIME:
            first = now
        if cause:
            self._harmed[consumer] = (first, now)
        patience = self._settings.wiring_timeout
        # Only a new wiring gets the short wait. If an older one fails, a node may just be restarting.
        is_new = first - self._wired_at.get(consumer, -math.inf) < patience
        if cause and is_new and is_outage(cause, pods):
            patience = min(patience, _LONGEST_OUTAGE)
        return cause if now - first >= patience else None
