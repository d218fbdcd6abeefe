"""Whether the admission webhook can be relied on to put an edit into a producer's writes."""

from enum import Enum, auto


class WebhookState(Enum):
    """Whether the webhook can be relied on for one Secret."""

    WORKING = auto()
    OFF = auto()
    UNPROVEN = auto()  # it has not been tested yet
    FAILING = auto()
    PAUSED = auto()  # this Secret's producer loops when the webhook changes its writes
    OUT_OF_SCOPE = auto()  # it is not a Cluster's Secret

    def carries_edit(self, is_in_place: bool) -> bool:
        """Returns whether to rely on the webhook to put our edit into the producer's writes.

        Until it has been tested, it is relied on only for an edit that the Secret already has.
        """
        return self is WebhookState.WORKING or (self is WebhookState.UNPROVEN and is_in_place)
