"""The providers' client, which judges each of their writes to a Secret as it returns."""

import time
from collections.abc import Callable
from typing import Any

from e2e.local import manifests
from e2e.local.api import Api, ApiError
from e2e.local.manifests import Manifest, secret_value

Report = Callable[[str, str], None]  # takes an invariant's name and what broke it

WEBHOOK_TIMEOUT = 2
# For the write itself, on a busy machine. A write that waits for the webhook twice overruns it.
_ALLOWANCE = 2


class JudgedApi(Api):
    report: Report
    has_webhook = False
    hooked_writes = 0  # made while the webhook was registered
    linked_writes = 0  # of those, sent plain and stored with a link
    longest = 0.0

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json", **query: Any
    ) -> Any:
        if method in ("GET", "DELETE") or "/secrets" not in path:
            return super().request(method, path, body, content_type, **query)
        name, began = body["metadata"]["name"], time.monotonic()
        try:
            stored = super().request(method, path, body, content_type, **query)
        except ApiError as error:
            if error.status != 409:
                self.report("failed-write", f"a write of {name} got a {error.status}")
            elif method == "PATCH":  # an update that has lost a race is tried again, but an apply has none
                self.report("conflict", f"an apply of {name} met a conflict")
            raise
        finally:
            self._time(name, time.monotonic() - began)
        self.judge(body, stored)
        return stored

    def judge(self, sent: Manifest, stored: Manifest) -> None:
        values = [secret_value(sent), secret_value(stored)]
        others_kept = sent["data"].items() <= (stored["data"] | {"value": sent["data"]["value"]}).items()
        if less_link(values[0]) != less_link(values[1]) or not others_kept:
            self.report("lost-write", f"{sent['metadata']['name']} was not stored as it was sent")
        self.linked_writes += b"tokenFile" in values[1] and b"tokenFile" not in values[0]

    def _time(self, name: str, seconds: float) -> None:
        if self.has_webhook:
            self.hooked_writes += 1
            self.longest = max(self.longest, seconds)
            if seconds > WEBHOOK_TIMEOUT + _ALLOWANCE:
                self.report("slow-write", f"a write of {name} took {seconds:.1f} s")


def less_link(raw: bytes) -> Manifest:
    document = manifests.load(raw)
    document["users"][0]["user"].pop("tokenFile", None)
    return document
