"""The Go programs of e2e/go: Cluster API's cache, plain client-go, and Flux's loader."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from e2e.local.manifests import encode
from e2e.local.process import Process
from e2e.local.services import Service
from e2e.tools import tool

Report = dict[str, Any]


def client_go_parse(kubeconfigs: Sequence[bytes]) -> list[Report]:
    """What `clientcmd.Load` makes of each: see `reading` in e2e/go/kubeclient/parse.go."""
    return _answers([tool("kubeclient"), "parse"], kubeconfigs)


def client_go_validate(kubeconfigs: Sequence[bytes]) -> list[Report]:
    """For each, why client-go `refused` to build a client, if it did. It opens the files that they name."""
    return _answers([tool("kubeclient"), "validate"], kubeconfigs)


def client_go_request(kubeconfigs: Sequence[bytes]) -> list[Report]:
    """For each, why a request to its own server was `refused`, if it was. It runs their plugins."""
    return _answers([tool("kubeclient"), "request"], kubeconfigs)


def flux_load(kubeconfigs: Sequence[bytes], connect: bool = False) -> list[Report]:
    """For each, whether Flux's loader `accepted` it and `connected` with it, or else its `error`."""
    return _answers([tool("fluxloader"), f"--connect={connect}"], kubeconfigs)


def _answers(command: Sequence[str | Path], kubeconfigs: Sequence[bytes]) -> list[Report]:
    lines = "".join(f'"{encode(raw)}"\n' for raw in kubeconfigs).encode()
    done = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def reports_in(output: str) -> list[Report]:
    """The whole lines of JSON in a program's output, which may also hold its log."""
    return [json.loads(line) for line in output.split("\n")[:-1] if line.startswith('{"time"')]


class Poller(Process):
    """Long-lived client-go clients, one for each file and each "namespace/name" of a Secret.

    Each reads its kubeconfig once or, with `rebuild`, again after a 401. `kubeconfig` reads the Secrets.
    """

    def __init__(
        self,
        log_file: Path,
        files: Sequence[Path] = (),
        secrets: Sequence[str] = (),
        kubeconfig: Path | None = None,
        rebuild: bool = False,
        interval: float = 1,
    ) -> None:
        flags = [f"--rebuild={rebuild}", f"--interval={interval}s", f"--kubeconfig={kubeconfig or ''}"]
        flags += [f"--file={path}" for path in files] + [f"--secret={name}" for name in secrets]
        super().__init__([tool("kubeclient"), "poll", *flags], log_file)

    def reports(self, source: str | Path | None = None) -> list[Report]:
        """One for each request: see `report` in e2e/go/kubeclient/poll.go."""
        return [found for found in reports_in(self.log) if not source or found["source"] == str(source)]

    def latest(self, source: str | Path | None = None) -> Report:
        """The last report, with the totals so far. Waits for the first."""
        return self.wait_for(lambda: self.reports(source), "its first request")[-1]


class CapiConsumer(Service):
    """Cluster API's ClusterCache over the Clusters of `namespaces`, or of all.

    If `strict`, it refuses a link, as the newest Cluster API does. With `leads_in`, it connects only once it
    holds Cluster API's Lease in that namespace.
    """

    def __init__(
        self,
        kubeconfig: Path,
        log_file: Path,
        namespaces: Sequence[str] = (),
        cache_namespace: str = "",
        strict: bool = False,
        leads_in: str = "",
    ) -> None:
        flags = [f"--kubeconfig={kubeconfig}", f"--cache-namespace={cache_namespace}", f"--strict={strict}"]
        flags += [f"--namespace={namespace}" for namespace in namespaces]
        flags += [f"--leader-elect={bool(leads_in)}", f"--leader-elect-namespace={leads_in}"]
        super().__init__([tool("capiconsumer"), *flags], log_file)

    def totals(self) -> Report:
        """`requests` to all workload clusters, and the counts of `clusters` by "namespace/name"."""
        status, body = self.http("/counts")
        if status != 200:
            raise ConnectionError(f"the consumer answered /counts with {status}:\n{self.log[-3000:]}")
        return dict(json.loads(body))

    def counts(self, namespace: str, name: str) -> Report:
        """See `counts` in e2e/go/capiconsumer/tally.go. Empty until its first connect."""
        return dict(self.totals()["clusters"].get(f"{namespace}/{name}", {}))

    def wait_for_listing(self, namespace: str, name: str, number: int = 1) -> Report:
        def listed() -> Report | None:
            counts = self.counts(namespace, name)
            return counts if counts.get("listings", 0) >= number else None

        return self.wait_for(listed, f"listing {number} of {namespace}/{name}")
