"""`credhealer.io/link: trial`: one link for a Cluster API that is newer than the ceiling, under watch."""

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject
from credhealer.core.health.history import History, Trial, link_policy
from credhealer.core.models import Status, Verdict

TRIAL = "trial"
_CANNOT_CONNECT = "Cluster API could not connect (the Cluster's RemoteConnectionProbe was False)"
_UNREAD = "the token file went unread after a reconnect"


def is_on_trial(subject: Subject, history: History) -> bool:
    return link_policy(subject, history) == TRIAL and not (history.trial and history.trial.failure)


def follow(subject: Subject, history: History, previous: Status | None, now: float) -> History:
    """A trial begins with its link. Its failure stands for as long as the annotation does."""
    trial, credential = history.trial, subject.credential
    if link_policy(subject, history) != TRIAL:
        # A Secret that is missing for a moment has not withdrawn its annotation.
        return history._replace(trial=None) if trial and subject.secret else history
    if trial is None and not (credential and credential.has_link):
        return history
    trial, in_use = trial or Trial(int(now)), previous and previous.condition("InUse")
    if not trial.failure and subject.cluster and subject.cluster.cannot_connect:
        trial = trial._replace(failure=_CANNOT_CONNECT)
    elif not trial.failure and in_use and in_use.reason == Reason.NOT_RELOADING:
        trial = trial._replace(failure=_UNREAD)
    return history._replace(trial=trial)


def objection(subject: Subject, history: History) -> Verdict | None:
    """Why a credential that asks for a trial is not linked."""
    if history.trial and history.trial.failure:
        message = (
            f"The trial has ended, because {history.trial.failure}, and the link stays out. To try again, "
            f"remove the annotation {names.LINK_ANNOTATION}, and set it anew once this reason has gone."
        )
        return Verdict(False, Reason.TRIAL_FAILED, message)
    is_waiting = history.trial is None and link_policy(subject, history) == TRIAL
    if is_waiting and subject.cluster and subject.cluster.cannot_connect:
        message = "Cluster API cannot connect even with no link, so the trial waits until it can."
        return Verdict(False, Reason.TRIAL_WAITING, message)
    return None


def success(needed_ceiling: str) -> str:
    """What InUse adds while it is True."""
    remedy = (
        f"To link the whole fleet, set the chart's consumers.clusterAPI.maxVersion={needed_ceiling} "
        "(--max-capi-version)."
        if needed_ceiling
        else "No consumer is over the ceiling, so its annotation can go."
    )
    return f" The trial has succeeded. {remedy}"
