"""Every version of the clusters' kubeconfig Secrets, from a watch that owes nothing to credhealer."""

import json
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import urllib3

from e2e.local.manifests import CLUSTER_LABEL, secret_value, user_of
from e2e.local.plane import ControlPlane
from e2e.stack.fleet import AnyCluster, EksCluster

_DAY = "86400"


class Version(NamedTuple):
    seen: float
    token: str
    linked: bool


class SecretLog:
    def __init__(self, plane: ControlPlane) -> None:
        self._versions: defaultdict[tuple[str, str], list[Version]] = defaultdict(list)
        pool = urllib3.PoolManager(ssl_context=ssl.create_default_context(cadata=plane.ca.decode()))
        self._watch = pool.request(
            "GET",
            f"{plane.server}/api/v1/secrets",
            fields={
                "watch": "true",
                "resourceVersion": "0",
                "labelSelector": CLUSTER_LABEL,
                "timeoutSeconds": _DAY,
            },
            headers={"Authorization": f"Bearer {plane.admin_token}"},
            preload_content=False,
        )
        self._thread = threading.Thread(target=self._record, daemon=True)
        self._thread.start()

    def latest(self, cluster: EksCluster) -> Version:
        return self._of(cluster)[-1]

    def after_first_link(self, cluster: AnyCluster) -> list[Version]:
        """All of them, if it was never linked."""
        versions = self._of(cluster)
        return versions[next((n + 1 for n, version in enumerate(versions) if version.linked), 0) :]

    def tokens(self, cluster: EksCluster, since: float) -> int:
        """How many new ones were written."""
        return len({version.token for version, _ in self._spans(cluster, since)}) - 1

    def linked_share(self, cluster: EksCluster, since: float) -> float:
        spans = [
            (version.linked, end - max(version.seen, since)) for version, end in self._spans(cluster, since)
        ]
        return sum(length for linked, length in spans if linked) / sum(length for _, length in spans)

    def least_time_left(self, cluster: EksCluster, since: float) -> float:
        """The closest that the Secret's token came to its end; negative if it expired there."""
        end_of = cluster.workload.tokens.end_of
        return min(end_of(version.token) - end for version, end in self._spans(cluster, since))

    def longest_wait(self, cluster: EksCluster, since: float) -> float:
        """The longest time without a new token."""
        held: defaultdict[str, float] = defaultdict(float)
        for version, end in self._spans(cluster, since):
            held[version.token] += end - max(version.seen, since)
        return max(held.values())

    def _spans(self, cluster: EksCluster, since: float) -> Iterator[tuple[Version, float]]:
        """Each version that was current at some time since then, and until when."""
        versions = self._of(cluster)
        ends = [*(version.seen for version in versions[1:]), time.time()]
        return ((version, end) for version, end in zip(versions, ends, strict=True) if end > since)

    def _of(self, cluster: AnyCluster) -> list[Version]:
        if not self._thread.is_alive():
            raise ConnectionError("The watch on Secrets has ended, so its figures would be wrong.")
        return list(self._versions[cluster.namespace, cluster.secret_name])

    def _record(self) -> None:
        pending = b""
        try:
            for chunk in self._watch.stream():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    secret = json.loads(line)["object"]
                    if secret["kind"] == "Status":
                        raise ConnectionError(secret["message"])
                    user = user_of(secret_value(secret))
                    version = Version(time.time(), user.get("token", ""), "tokenFile" in user)
                    self._versions[secret["metadata"]["namespace"], secret["metadata"]["name"]].append(
                        version
                    )
        except urllib3.exceptions.HTTPError:
            return  # the API server has stopped
