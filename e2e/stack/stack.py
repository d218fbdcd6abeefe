"""A provisioned fleet under Cluster API, with its Secrets on record."""

import time
from collections.abc import Sequence

from e2e.local.process import Process
from e2e.local.wait import wait_for
from e2e.stack import say
from e2e.stack.aws import Aws
from e2e.stack.cluster_api import ClusterApi
from e2e.stack.fleet import AnyCluster, EksCluster
from e2e.stack.secret_log import SecretLog
from e2e.stack.site import Site


class Stack:
    """When constructed, no provider is running."""

    def __init__(self, site: Site, clusters: Sequence[EksCluster]) -> None:
        self.site, self.clusters = site, clusters
        self.aws = Aws(site, clusters)
        self.cluster_api = ClusterApi(site)
        self.cluster_api.start()
        self.secrets = SecretLog(site.plane)
        say(f"The AWS provider is making {len(clusters)} EKS clusters")
        self.aws.provision()

    def connect_once_linked(self) -> None:
        """Restarts Cluster API, as wiring does, so that it owes no last reconnect from before the link."""
        linkable = [cluster for cluster in self.clusters if cluster.has_agent and cluster.link != "never"]
        wait_for(lambda: all(self.secrets.latest(cluster).linked for cluster in linkable), "the links")
        manager = self.cluster_api
        manager.process.close()
        manager.start()
        manager.process.wait_for(lambda: all(map(manager.connects, self.clusters)), "it connected to all")
        self.started = time.time()

    def start_quick_provider(self, namespace: str, sync_period: int, lifetime: int) -> Process:
        # The tokens that Cluster API connected with must end as soon as the new ones will.
        for cluster in (cluster for cluster in self.clusters if cluster.namespace == namespace):
            cluster.workload.tokens.allow(self.secrets.latest(cluster).token, lifetime)
        return self.aws.start_quick_provider(namespace, sync_period, lifetime)

    def disconnects(self, cluster: AnyCluster) -> int:
        if not self.cluster_api.process.alive:
            raise ChildProcessError(f"Cluster API has exited:\n{self.cluster_api.process.log[-3000:]}")
        return self.cluster_api.disconnects(cluster)

    @property
    def elapsed(self) -> float:
        return time.time() - self.started

    def wait_until(self, elapsed: float, *providers: Process) -> None:
        """Fails if one of them has exited by then."""
        time.sleep(max(elapsed - self.elapsed, 0))
        for provider in providers:
            if not provider.alive:
                raise ChildProcessError(f"{provider.log_file.stem} has exited:\n{provider.log[-3000:]}")
