"""How a probe ends early.

Messages go into a status. So they quote nothing that a server or an exception said, except for a user's
name that has been checked, and they stay the same from one probe to the next.
"""

from credhealer.core.api.reasons import Reason
from credhealer.core.models import Verdict

NO_KUBECONFIG = Verdict(None, Reason.NOT_READY, "There is no kubeconfig to probe with: see Ready.")


class Failed(Exception):
    """The server cannot be used with this kubeconfig."""

    def __init__(self, reason: Reason, message: str, status: bool | None = False) -> None:
        super().__init__(reason)
        self.verdict = Verdict(status, reason, message)


class NotProbed(Failed):
    """No request was made, so nothing is known of the server."""

    def __init__(self, why: str) -> None:
        super().__init__(Reason.PROBE_NOT_ALLOWED, f"Not probed: {why}", status=None)
