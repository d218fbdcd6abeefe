"""An install of credhealer: the chart's account and rights, with its operator and an agent as processes."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from e2e import ROOT, released
from e2e.chaos.clock import Clock
from e2e.local import webhook
from e2e.local.api import path_of
from e2e.local.base import LocalInstall
from e2e.local.manifests import kubeconfig
from e2e.local.process import free_port
from e2e.local.services import CREDHEALER
from e2e.stack import upstream
from e2e.stack.fleet import EksCluster
from e2e.stack.site import Site
from e2e.tools import tool

# The sped-up providers resync 60 times as often as real ones, so the rate limit is sped up alike.
_SPED_UP_LINK_INTERVAL = 0.5
_RELEASE = "credhealer"


def name_of(release: released.Release) -> str:
    return f"release {release.version}"


class Install:
    """`values` go to the chart, and `skew` is added to the operator's wall clock. With a skew, even of 0,
    `clock` can change it later.

    With a `release`, it is that release and not the present code, for use as a control.
    """

    def __init__(
        self,
        site: Site,
        name: str,
        namespaces: Sequence[str],
        flags: Sequence[str] = (),
        values: Sequence[str] = (),
        skew: float | None = None,
        release: released.Release | None = None,
        token_root: Path | None = None,
        has_webhook: bool = False,
        has_default_rate_limit: bool = False,
        has_agent: bool = True,
    ) -> None:
        self._site, self.name, self._namespaces = site, name, namespaces
        self._source, self._program = (release.source(), release.program()) if release else (ROOT, CREDHEALER)
        self.home = f"credhealer-{name}"
        self._folder = site.folder / self.home
        self._folder.mkdir()
        self.user = f"system:serviceaccount:{self.home}:{_RELEASE}"
        self._token_dir = (token_root or site.token_root) / name
        self._token_dir.mkdir()
        self._local = LocalInstall(site, self._token_dir, self.home, namespaces, self._folder, self._program)
        values = [*values, "webhook.enabled=true"] if has_webhook else values
        # No install names Cluster API as a consumer, so each must look for its version.
        self._install_chart(values if release else [*values, "consumers.findProviders=always"])
        port = self._move_webhook_to_loopback() if has_webhook else None
        if not has_default_rate_limit:
            flags = [*flags, f"--link-interval={_SPED_UP_LINK_INTERVAL}"]
        if has_agent:
            self.start_agent()
        environment: dict[str, str] = {}
        if skew is not None:
            self.clock = Clock(self._folder / "skew")
            self.clock.skew(skew)
            environment = self.clock.environment
        self.operator = self._local.start(
            "run", *flags, kubeconfig=self._operator_kubeconfig(), env=environment, webhook_port=port
        )
        self.operator.wait_until_ready()

    def start_agent(self) -> None:
        self.agent = self._local.start("agent")

    def renewal_requests(self, cluster: EksCluster) -> int:
        """As the API server's audit log has them."""
        writes = self._site.plane.writes(self.user, cluster.namespace)
        return sum(
            (write.resource, write.name) == ("awsmanagedcontrolplanes", cluster.control_plane)
            for write in writes
        )

    def secret_writes(self, cluster: EksCluster) -> int:
        """How many of the operator's writes to the cluster's Secret were stored."""
        writes = self._site.plane.writes(self.user, cluster.namespace)
        return sum(
            (write.resource, write.name, write.code) == ("secrets", cluster.secret_name, 200)
            for write in writes
        )

    def command(self, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs `credhealer` as the administrator."""
        access = {"CREDHEALER_KUBECONFIG": str(self._site.plane.kubeconfig)}
        environment = os.environ | access
        return subprocess.run([*self._program, *args], env=environment, capture_output=True, text=True)

    def uninstall(self, *flags: str) -> subprocess.CompletedProcess[str]:
        """Does what `helm uninstall` would, and returns the result of its Job, which also gets `flags`.

        Nothing here runs pods, so the Job's command runs as a process, with the Job's rights.
        """
        hooks = upstream.documents(self._helm("get", "hooks", _RELEASE))
        *rights, job = sorted(
            (one for one in hooks if one["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"),
            key=lambda one: one["kind"] == "Job",
        )
        for manifest in rights:
            self._site.api.apply(manifest)
        self.operator.stop()
        (container,) = job["spec"]["template"]["spec"]["containers"]
        done = self.command(*container["args"], *flags, f"--kubeconfig={self._operator_kubeconfig()}")
        if not done.returncode:
            self._helm("uninstall", _RELEASE, "--no-hooks")
        return done

    def _install_chart(self, values: Sequence[str]) -> None:
        settings = ["crds.install=false", *values]
        settings += [f"namespaces={{{','.join(self._namespaces)}}}"] if self._namespaces else []
        chart = str(self._source / "charts/credhealer")
        self._helm("install", _RELEASE, chart, *(f"--set={setting}" for setting in settings))

    def _helm(self, *args: str) -> str:
        target = [f"--namespace={self.home}", f"--kubeconfig={self._site.plane.kubeconfig}"]
        environment = os.environ | {"KUBECACHEDIR": str(self._folder / "cache")}
        done = subprocess.run([tool("helm"), *args, *target], env=environment, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"helm {args[0]}: {done.stderr}")
        return done.stdout

    def _move_webhook_to_loopback(self) -> int:
        """The chart's goes through a Service, which leads nowhere here."""
        api, port = self._site.api, free_port()
        api.delete(webhook.KIND, None, f"credhealer.{self.home}.{_RELEASE}")
        self._local.register_webhook(port)
        return port

    def _operator_kubeconfig(self) -> Path:
        plane, file = self._site.plane, self._folder / "kubeconfig"
        path = path_of("ServiceAccount", self.home, _RELEASE, "token")
        issued = plane.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        file.write_bytes(kubeconfig(plane.server, plane.ca, issued["status"]["token"]))
        return file
