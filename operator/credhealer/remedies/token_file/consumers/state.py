"""How each consumer is served, and how well the agents cover a namespace."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.api.text import printable
from credhealer.remedies.token_file.consumers import wiring
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.providers import Provider, providers_of
from credhealer.remedies.token_file.consumers.versions import Manager, Managers, Version, manager_of


class Wiring(StrEnum):
    """The `reason` of the metric `credhealer_consumer_wired`."""

    WIRED = "Wired"
    NOT_WIRED = "NotWired"
    ABSENT = "Absent"
    FORBIDDEN = "Forbidden"
    UNSUPPORTED = "Unsupported"
    UNSUITABLE = "Unsuitable"
    OTHER_INSTALL = "OtherInstall"
    WITHDRAWN = "Withdrawn"
    CONTESTED = "Contested"
    WRITE_FAILED = "WriteFailed"


class ConsumerState(NamedTuple):
    consumer: Consumer
    wiring: Wiring
    problem: str = ""  # a sentence with the remedy
    pod_uids: frozenset[str] = frozenset()
    running_uids: frozenset[str] = frozenset()
    restarts: int = 0
    manager: Manager | None = None  # if its version decides whether a Secret may be linked
    leader: str = ""  # who holds the Lease by which Cluster API's core controller elects its leader


class AgentState(Enum):
    NONE = auto()
    UNPROVEN = auto()  # there is a Lease, but we have not yet seen it renewed, nor waited long enough
    LIVE = auto()
    STUCK = auto()


class ReadTracking(Enum):
    """What it means when an agent reports no read of a file."""

    OFF = auto()  # nothing: it reports no reads
    STARTING = auto()  # nothing yet: it has not watched for long enough
    ON = auto()  # that nobody reads it


class Agent(NamedTuple):
    lease: str
    state: AgentState
    namespaces: frozenset[str]
    pod_uid: str | None
    read_tracking: ReadTracking = ReadTracking.OFF
    over_share: frozenset[str] = frozenset()  # namespaces for whose token files it has too little room
    withheld: frozenset[tuple[str, bytes]] = frozenset()  # the namespace and `reads.digest` of each file

    @property
    def is_new(self) -> bool:
        return self.read_tracking is ReadTracking.STARTING or self.state is AgentState.UNPROVEN


class Coverage(NamedTuple):
    """How well one namespace's token files are kept."""

    agents: AgentState
    stuck: str = ""  # which agent
    gap: str = ""  # which consumer has no agent, and what to do
    managers: Managers = Managers()
    is_restarting: bool = False  # an agent has gone only just now, as it does when its pod is replaced
    is_over_share: bool = False  # an agent has no room for all of this namespace's token files
    withheld: frozenset[bytes] = frozenset()  # the `reads.digest` of each file that an agent refuses to keep

    @property
    def is_whole(self) -> bool:
        return self.agents is AgentState.LIVE and not self.gap


def evident_state(consumer: Consumer, deployment: wiring.Manifest, ceiling: Version) -> ConsumerState | None:
    """Returns the consumer's state if the Deployment alone shows it: refusing links, wired or withdrawn.

    Returns None if the Deployment simply has no agent.
    """
    manager = manager_of(consumer, deployment)
    if manager and (refusal := manager.refusal(ceiling)):
        return ConsumerState(consumer, Wiring.UNSUPPORTED, refusal)
    if wiring.has_agent(deployment):
        return ConsumerState(consumer, Wiring.WIRED)
    if cause := annotation(deployment, names.WIRING_WITHDRAWN_ANNOTATION):
        problem = (
            f"The agent was removed from {consumer}, because {printable(cause)}. Fix that. It is added "
            "again when the agent's settings change, or the annotation "
            f"{names.WIRING_WITHDRAWN_ANNOTATION} is removed."
        )
        return ConsumerState(consumer, Wiring.WITHDRAWN, problem)
    return None


def obstacle(
    consumer: Consumer, deployment: wiring.Manifest, stamp: str, token_dir: str
) -> ConsumerState | None:
    """Returns a state that says why this install must not wire the consumer, or None if it may."""
    is_wired_by_its_owners = wiring.has_agent(deployment) and not wiring.has_our_marks(deployment)
    if is_wired_by_its_owners or annotation(deployment, names.INSTALL_ANNOTATION, None) not in (None, stamp):
        return ConsumerState(
            consumer, Wiring.OTHER_INSTALL, f"The wiring of {consumer} is left to another install."
        )
    container = wiring.consumer_container(deployment, consumer.container)
    if container is None:
        cause = f"it has no container {consumer.container}. Name one that it has"
    elif any(
        mount["mountPath"].rstrip("/") == token_dir and mount["name"] != wiring.TOKEN_VOLUME
        for mount in container.get("volumeMounts") or ()
    ):
        cause = "it already mounts something at the token folder. Choose another folder"
    elif wiring.pod_spec(deployment).get("automountServiceAccountToken") is False:
        cause = (
            "its pods get no ServiceAccount token, which the agent needs. Set automountServiceAccountToken"
        )
    else:
        return None
    return ConsumerState(consumer, Wiring.UNSUITABLE, f"{consumer} cannot be wired: {cause}.")


def serving(namespace: str, agents: tuple[Agent, ...]) -> list[Agent]:
    return [agent for agent in agents if agent.namespaces & {namespace, names.ALL_NAMESPACES}]


def agents_of(state: ConsumerState, agents: list[Agent]) -> list[Agent]:
    # An agent that does not run in a Pod counts for every consumer in its Lease's namespace.
    prefix = state.consumer.namespace + "/"
    return [
        agent
        for agent in agents
        if (agent.pod_uid in state.pod_uids if agent.pod_uid else agent.lease.startswith(prefix))
    ]


def coverage(
    namespace: str,
    all_agents: tuple[Agent, ...],
    consumers: tuple[ConsumerState, ...],
    unwired: tuple[Provider, ...] = (),
) -> Coverage:
    agents = serving(namespace, all_agents)
    states, by_weight = (
        {agent.state for agent in agents},
        (AgentState.STUCK, AgentState.UNPROVEN, AgentState.LIVE),
    )
    gaps = (
        one.problem
        or f"No pod of {one.consumer} has a live agent for this namespace. If this lasts, read the "
        "log of its container credhealer-agent."
        for one in consumers
        if (one.pod_uids and not agents_of(one, agents)) or (one.problem and not agents)
        # What such a consumer reads has no link, and it needs no agent for the rest.
        if one.wiring is not Wiring.UNSUPPORTED
    )
    cores = (one.problem for one in providers_of(namespace, unwired) if one.is_core)
    return Coverage(
        next((state for state in by_weight if state in states), AgentState.NONE),
        stuck=next((agent.lease for agent in agents if agent.state is AgentState.STUCK), ""),
        gap=next(cores, "") or next(gaps, ""),
        is_over_share=any(namespace in agent.over_share for agent in agents),
        withheld=frozenset(file for agent in agents for home, file in agent.withheld if home == namespace),
    )
