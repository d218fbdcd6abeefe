"""`credhealer.io/link: trial`: links and monitors one Secret for a Cluster API newer than maxVersion."""

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.facts import Subject
from credhealer.core.health.history import History, Trial, link_policy
from credhealer.core.models import Status, Verdict

TRIAL = "trial"
_ROTATIONS_TO_SURVIVE = 2
# Seconds. A Cluster API that reacts to a changed Secret looks at it every 10 s, and must then connect.
_TIME_TO_REACT = 25
# Reads and writes are reported in whole seconds.
_CLOCK_SLACK = 1
_CANNOT_CONNECT = "Cluster API could not connect (the Cluster's RemoteConnectionProbe was False)"
_UNREAD = "the token file went unread after a reconnect"


def is_on_trial(subject: Subject, history: History) -> bool:
    return link_policy(subject, history) == TRIAL and not (history.trial and history.trial.failure)


def follow(subject: Subject, history: History, previous: Status | None, now: float) -> History:
    """Returns the history with its trial started, failed or cleared.

    A trial starts when the Secret is linked. A failure is kept until the annotation is removed.
    """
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
    """Returns why a Secret that asks for a trial must not be linked, or None if it may be."""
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


def is_undecided(history: History) -> bool:
    return bool(
        history.trial and not history.trial.failure and history.trial.survived < _ROTATIONS_TO_SURVIVE
    )


def count_survivals(history: History, last_read: float | None, reported_at: float, now: float) -> History:
    """Counts the rotations after which the token file was not read at once.

    A new connection reads the file with its first request, and an old one only every 50 s. So a spell without
    a read shows that a rotation caused no reconnect. `last_read` is what the agents knew at `reported_at`.
    """
    if not (history.trial and is_undecided(history)):
        return history
    trial = history.trial
    if trial.watching and last_read is not None:
        written, seen = trial.watching
        if last_read > written - _CLOCK_SLACK:
            trial = trial._replace(watching=None)  # that read may be a routine one, so it proves nothing
        elif reported_at >= seen + _TIME_TO_REACT:
            trial = trial._replace(watching=None, survived=trial.survived + 1)
    if last_read is None:
        trial = trial._replace(watching=None)
    elif trial.rotations_seen not in (None, history.rotations) and history.rotated and not trial.watching:
        trial = trial._replace(watching=(history.rotated, now))
    return history._replace(trial=trial._replace(rotations_seen=history.rotations))


def outcome(in_use: Verdict, history: History, needed_ceiling: str) -> Verdict:
    """Returns InUse for a credential whose token file is being reread. On trial, that is not yet enough."""
    if history.trial is None or history.trial.failure:
        return in_use
    if is_undecided(history):
        message = (
            "The token file is being read, but a Cluster API that reconnects at each rotation would read "
            f"it too. The connection has been seen to survive {history.trial.survived} of the "
            f"{_ROTATIONS_TO_SURVIVE} rotations that the trial needs. If that count stays at 0 for ten "
            "rotations, do not raise consumers.clusterAPI.maxVersion."
        )
        return Verdict(None, Reason.TRIAL_UNDECIDED, message)
    remedy = (
        f"To link the whole fleet, set the chart's consumers.clusterAPI.maxVersion={needed_ceiling} "
        "(--max-capi-version)."
        if needed_ceiling
        else "No consumer is newer than consumers.clusterAPI.maxVersion, so you can remove the annotation."
    )
    return in_use._replace(message=f"{in_use.message} The trial has succeeded. {remedy}")
