"""Whether an install's operator leads, and how its consumers and agents stand, from its Lease."""

import asyncio
import contextlib
import re
import time
from typing import NamedTuple

from pydantic import ValidationError

from credhealer.core import names
from credhealer.core.api.metadata import annotation
from credhealer.core.api.times import seconds
from credhealer.core.summary import Summary
from credhealer.kube.client import Api
from credhealer.kube.errors import Forbidden
from credhealer.kube.leader import lease_name
from credhealer.kube.resources import LEASES, Manifest

_STAMP = re.compile(r"([a-z0-9-]{1,63})/([a-z0-9][-a-z0-9.]{0,252})")
# Seconds. A leader renews eight times in a duration.
_LONGEST_SECOND_LOOK = 10


class Install(NamedTuple):
    name: str
    is_leading: bool | None  # None if its Lease may not be read
    leader: str | None = None
    renewed: float | None = None
    summary: Summary | None = None

    @property
    def stale(self) -> str | None:
        """Why the install's reports are not current, or None if they are not known to be stale."""
        if self.is_leading is False:
            command = f"kubectl get pods -n {self.name.partition('/')[0]}"
            return f"no operator of {self.name} is leading. Run: {command}"
        if self.summary and self.summary.blind_spots:
            return f"the leader of {self.name} says: {'; '.join(self.summary.blind_spots)}. Read its log."
        return None

    @property
    def has_problem(self) -> bool:
        consumers, agents = (self.summary.consumers, self.summary.agents) if self.summary else ([], [])
        return bool(
            self.stale or any(c.problem for c in consumers) or any(a.state == "Stuck" for a in agents)
        )


async def look_at(api: Api, stamp: str) -> Install:
    if not (place := _STAMP.fullmatch(stamp)):
        return Install(repr(stamp), None)
    namespace, name = place[1], lease_name(place[2])
    try:
        lease = await api.get(LEASES, namespace, name)
        spec = _spec(lease)
        duration, renewed = spec.get("leaseDurationSeconds", 15), seconds(spec.get("renewTime"))
        is_leading = bool(spec.get("holderIdentity"))
        if is_leading and abs(time.time() - (renewed or 0)) > duration:
            # This machine's clock may be wrong, so a Lease that looks old is watched for a moment.
            await asyncio.sleep(min(duration / 4, _LONGEST_SECOND_LOOK))
            is_leading = seconds(_spec(await api.get(LEASES, namespace, name)).get("renewTime")) != renewed
    except Forbidden:
        return Install(stamp, None)
    if not (lease and is_leading):
        return Install(stamp, False, renewed=renewed)
    holder, summary = spec["holderIdentity"], None
    with contextlib.suppress(ValidationError):  # a released leader writes none
        summary = Summary.model_validate_json(annotation(lease, names.SUMMARY_ANNOTATION, None) or "")
    is_its_own = summary and summary.holder == holder
    return Install(stamp, True, holder.rpartition("_")[0] or holder, renewed, summary if is_its_own else None)


def _spec(lease: Manifest | None) -> Manifest:
    return dict((lease or {}).get("spec") or {})
