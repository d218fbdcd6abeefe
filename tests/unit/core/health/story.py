"""One credential through time, on a clock that the test moves, judged as the operator judges it."""

from credhealer.core.api.times import rfc3339
from credhealer.core.facts import Subject
from credhealer.core.health.events import transitions
from credhealer.core.health.verdict import assess, build_status, next_change
from credhealer.core.models import Status
from credhealer.core.subjects.cluster import cluster_facts
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.remedies import new_inspectors
from credhealer.remedies.inspector import judge
from credhealer.remedies.token_file.consumers.deployments import Consumer
from credhealer.remedies.token_file.consumers.state import AgentState, Coverage
from credhealer.remedies.token_file.consumers.versions import CLUSTER_API, Manager, Managers
from credhealer.remedies.token_file.link.history import updated_history
from credhealer.remedies.token_file.link.rules import LinkContext
from credhealer.remedies.token_file.status import decide, token_file_status
from credhealer.remedies.token_file.usage.rules import Usage, usage
from e2e.local import manifests
from e2e.local.invariants import check_status
from tests import samples

START = 1_800_000_000
HEALING = LinkContext(
    only_observes=False, token_dir="/var/run/credhealer", coverage=Coverage(AgentState.LIVE)
)


def core(image):
    return Managers(
        (Manager(Consumer("capi-system", "core"), CLUSTER_API, True, image),) if image else (),
        has_searched=True,
    )


def checked(subject, now, previous=None):
    """Returns the status that `credhealer check` would give."""
    return judge(new_inspectors().values(), subject, assess(subject, now, previous))


class Story:
    """Each verdict starts from the last one's JSON, so every step is also a restart."""

    def __init__(self):
        self.now, self.context, self.status, self.events = START, HEALING, None, []
        self.audience, self.sightings, self.uses = None, {}, ()
        self.cluster = manifests.cluster("fleet", "prod")
        self.secret = manifests.cluster_secret("fleet", "prod", b"", uid="first")

    def write(self, user, after=0, clock_error=0, **cluster):
        """`user` is a token, a user's fields, or the whole kubeconfig."""
        self.now += after
        value = user if isinstance(user, bytes) else samples.kubeconfig(user, **{"ca": None} | cluster)
        self.secret["data"]["value"] = manifests.encode(value)
        written = {"manager": "provider", "operation": "Update", "time": rfc3339(self.now + clock_error)}
        self.secret["metadata"]["managedFields"] = [written]
        return self

    def issue(self, life=900, after=0):
        return self.write(samples.jwt(iat=self.now + after, exp=self.now + after + life), after)

    def link(self):
        user = manifests.user_of(manifests.secret_value(self.secret))
        return self.write(user | {"tokenFile": self.plan().path})

    def with_core(self, image):
        self.context = HEALING._replace(coverage=HEALING.coverage._replace(managers=core(image)))
        return self

    def assessment(self):
        return assess(self.subject(), self.now, self.status)

    def link_context(self):
        image = self.context.coverage.managers.core_image
        return self.context._replace(history=updated_history(None, self.subject(), self.assessment(), image))

    def subject(self):
        inspection, _ = inspect_secret(self.secret)
        facts = (secret_facts(self.secret), cluster_facts(self.cluster), inspection)
        return Subject("fleet", "prod-kubeconfig", *facts, uses=self.uses)

    def judge(self, after=0):
        self.now += after
        subject = self.subject()
        seen = self.audience and usage(
            subject,
            self.audience,
            self.sightings,
            self.status,
            self.now,
            bool(self.context and self.context.is_intermittent),
        )
        assessment = self.assessment()
        if self.context:
            part = token_file_status(subject, assessment, self.link_context(), seen or Usage(None))
            manifest = build_status(subject, assessment, [part]).manifest()
        else:
            manifest = checked(subject, self.now, self.status).manifest()
        check_status({"metadata": {}, "status": manifest})
        before, self.status = self.status, Status.model_validate(manifest)
        self.events += [(event.type, event.reason) for event in transitions(before, self.status)]
        return self.status

    def reason(self, type_, after=0):
        return self.judge(after).condition(type_).reason

    def plan(self):
        return decide(self.subject(), self.assessment(), self.link_context())

    def until_next_change(self):
        moment = next_change(self.subject(), assess(self.subject(), self.now, self.judge()))
        return moment and round(moment - self.now)
