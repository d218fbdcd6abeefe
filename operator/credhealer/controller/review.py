"""One write of a Secret as the webhook shows it to remedies, and what a remedy can answer."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from credhealer.controller.record import Record
from credhealer.core import names
from credhealer.core.api.metadata import Manifest
from credhealer.core.facts import Subject
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.sources import cluster_api
from credhealer.core.subjects.inspection import inspect_secret
from credhealer.core.subjects.secret import secret_facts
from credhealer.core.writes.rate_limit import Write


def kubeconfig_text(secret: Manifest) -> bytes:
    return base64.b64decode((secret.get("data") or {}).get(names.CLUSTER_SECRET_KEY) or "")


class Sent(NamedTuple):
    subject: Subject  # as it would be if the write were stored unchanged
    kubeconfig: Kubeconfig


@dataclass
class Review:
    record: Record
    old: Manifest
    new: Manifest
    writer: str  # its field manager
    is_dry_run: bool

    @cached_property
    def sent(self) -> Sent | None:
        """The write, parsed at its first use. None unless it holds a Cluster's kubeconfig."""
        secret = {**self.new, "metadata": {**self.new["metadata"], "uid": self.old["metadata"]["uid"]}}
        known = self.record.subject
        inspection, kubeconfig = inspect_secret(secret, cluster_api.SOURCE, known.uses)
        if not (kubeconfig and cluster_api.SOURCE.marks(secret)):
            return None
        facts = secret_facts(secret, cluster_api.SOURCE)
        return Sent(known._replace(secret=facts, inspection=inspection), kubeconfig)


class Admission(NamedTuple):
    kind: Write
    change: Callable[[Kubeconfig], bytes]
    result: str  # the label of the metric `webhook_reviews_total`
