"""A fleet of hand-made Secrets that are labelled for self-renewal, each with a credential of its own."""

import asyncio
import itertools
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import orjson

from e2e.bench.fleet import in_parallel
from e2e.bench.stage import PATIENCE, Stage
from e2e.local import manifests
from e2e.local.api import path_of
from e2e.local.hand_made import RENEW, HandMadeAccount
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane

KINDS = {"time_bound": "Time-bound", "secret_based": "Secret-based", "certificate": "Certificates"}
# Few, so that a list of one account's token Secrets is about as short as in a cluster of its own.
_TOKENS_PER_ACCOUNT = 10
_SECRETS_PER_NAMESPACE = 100
_RULES = [{"apiGroups": [""], "resources": ["secrets", "serviceaccounts/token"], "verbs": ["*"]}]


def new_kubeconfigs(workload: ControlPlane, count: int) -> dict[str, list[bytes]]:
    """Returns that many kubeconfigs of each kind. The plane must run its token controller."""

    def of_one_account(_: int) -> list[tuple[str, str, Manifest]]:
        account = HandMadeAccount(workload, rules=_RULES)
        return [
            (
                account.time_bound_token(86400),
                account.secret_based_token(f"original-{number}"),
                manifests.certificate_user(workload.authority.client()),
            )
            for number in range(_TOKENS_PER_ACCOUNT)
        ]

    with ThreadPoolExecutor(16) as pool:
        made = list(itertools.chain(*pool.map(of_one_account, range(0, count, _TOKENS_PER_ACCOUNT))))
    return {
        kind: [manifests.kubeconfig(workload.server, workload.ca, user) for user in users[:count]]
        for kind, users in zip(KINDS, zip(*made, strict=True), strict=True)
    }


class HandMadeFleet:
    def __init__(self, stage: Stage, prefix: str, kubeconfigs: Sequence[bytes]) -> None:
        self._stage = stage
        self._secrets = [
            manifests.secret(
                f"{prefix}-{n // _SECRETS_PER_NAMESPACE}", f"{prefix}-{n}", {"value": one}, labels=RENEW
            )
            for n, one in enumerate(kubeconfigs)
        ]
        self._namespaces = {one["metadata"]["namespace"] for one in self._secrets}
        for namespace in self._namespaces:
            stage.api.new_namespace(namespace)

    def __len__(self) -> int:
        return len(self._secrets)

    async def time_renewal(self) -> float:
        """Creates the Secrets, and returns the seconds from the first until every report says `Renewed`."""
        session = self._stage.session

        async def create(secret: Manifest) -> None:
            path = path_of("Secret", secret["metadata"]["namespace"])
            async with session.post(path, data=orjson.dumps(secret), raise_for_status=True) as response:
                await response.read()

        waiting = {one["metadata"]["name"] for one in self._secrets}
        reports = path_of("CredentialHealth")
        version = self._stage.api.request("GET", reports, limit=1)["metadata"]["resourceVersion"]
        async with (
            asyncio.timeout(PATIENCE),
            session.get(f"{reports}?watch=true&resourceVersion={version}", raise_for_status=True) as watch,
            asyncio.TaskGroup() as tasks,
        ):
            started = time.monotonic()
            tasks.create_task(in_parallel(create, self._secrets))
            async for line in watch.content:
                report = orjson.loads(line)["object"]
                if report["kind"] == "Status":
                    raise ConnectionError(f"the watch of the reports failed: {report['message']}")
                conditions = report.get("status", {}).get("conditions", ())
                if any((one["type"], one["status"]) == ("Renewed", "True") for one in conditions):
                    waiting.discard(report["metadata"]["name"])
                if not waiting:
                    return time.monotonic() - started
        raise ConnectionError("the API server ended the watch of the reports")

    def count_unchanged(self) -> int:
        """Returns how many Secrets still hold the kubeconfig that they were created with."""
        stored = {one["data"]["value"] for one in self._stage.api.items("Secret")}
        return sum(one["data"]["value"] in stored for one in self._secrets)

    def delete(self) -> None:
        """Deletes the Secrets and, since nothing collects garbage here, their reports."""
        for kind, namespace in itertools.product(("Secret", "CredentialHealth"), self._namespaces):
            self._stage.api.delete(kind, namespace, "")
