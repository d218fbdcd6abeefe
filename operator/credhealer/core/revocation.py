"""A request to revoke tokens, as the annotation credhealer.io/revoke-requested-at makes it."""

import re
from typing import Literal, NamedTuple

from credhealer.core import names
from credhealer.core.api.times import seconds

Kind = Literal["Cluster", "Secret", "CredentialGrant"]

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)


class RevokeRequest(NamedTuple):
    """One value of the annotation on one object.

    Requests are told apart by their text, and never ordered by their time. So no wrong clock, and no date in
    the future, can make a later request count for nothing.
    """

    kind: Kind
    value: str
    grant: str = ""  # its name, if the annotation is on a grant

    @property
    def digest(self) -> str:
        return names.short_digest(*self)

    @property
    def defect(self) -> str | None:
        """Why the annotation revokes nothing, or None if it is a valid request.

        It does not quote the value, where somebody may have pasted the very token that is to be revoked.
        """
        if _RFC_3339.fullmatch(self.value) and seconds(self.value) is not None:
            return None
        place = f"{self.kind} {self.grant}".strip()
        return (
            f"The annotation {names.REVOKE_ANNOTATION} on the {place} is not a time, so it has revoked "
            "nothing. Set it to one such as 2027-01-31T09:30:00Z, or use `credhealer revoke`."
        )

    def covers(self, grant: str | None) -> bool:
        """Returns whether it is for the account of that grant. An issued token's account has none."""
        return self.grant in ("", grant)
