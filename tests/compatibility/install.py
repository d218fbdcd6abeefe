"""One install of credhealer, whose programs can each be replaced by another version."""

from pathlib import Path
from types import SimpleNamespace

from e2e.local import manifests
from e2e.local.process import Process
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from tests.integration.rig import MIRROR, Site
from tests.integration.workloads import AGENT, IMAGE, container, deployment, pod_of

CONSUMER = "consumer"


class Install(Site):
    """`rotated` get a new token at each step and `untouched` never does. The other two have clients."""

    def __init__(self, plane, folder, cleanup):
        super().__init__(plane, folder, cleanup)
        self.token_dir, self.exported_dir = folder / "tokens", folder / "exported"
        self.operator = self.agent = self.exporter = self.pod = None
        mirrored = {"annotations": {MIRROR: "true"}}
        self.rotated = [self.provider("annotated", "aws", **mirrored), self.provider("flux", "gcp")]
        self.untouched = self.provider("untouched", **mirrored)
        self.healed, self.exported = (
            Provider(self.api, self.namespace, name, plane.server, plane.ca).create()
            for name in ("healed", "exported")
        )
        self.api.create(manifests.flux_object(self.namespace, "apps", "flux-kubeconfig-mirror"))
        self.api.create(deployment(self.namespace, CONSUMER))

    def run_operator(self, program):
        """As in a rolling update, it stands by until the one before it has gone."""
        flags = (f"--agent-image={IMAGE}", f"--consumer={self.namespace}/{CONSUMER}")
        former, self.operator = self.operator, self.start(*flags, program=program, token_dir=self.token_dir)
        if former:
            assert [one.metric("credhealer_leader") for one in (former, self.operator)] == [1, 0]
            assert former.stop() == 0
        self.operator.wait_for(
            lambda: self.operator.metric("credhealer_consumer_wired", reason="Wired"), "it led and had wired"
        )

    def run_agent(self, program):
        """In the consumer's pod, on the folder that the one before it has left."""
        if self.agent:
            assert self.agent.stop() == 0
        else:
            wired = self.get("Deployment", CONSUMER)
            assert container(wired, AGENT)
            self.pod = self.api.create(pod_of(wired, CONSUMER))["metadata"]
        env = {"CREDHEALER_POD_NAME": self.pod["name"], "CREDHEALER_POD_UID": self.pod["uid"]}
        self.agent = self.start(
            command="agent", account="agent", program=program, token_dir=self.token_dir, env=env
        )

    def run_export(self, program):
        if self.exporter:
            self.exporter.stop()
        flags = [f"--kubeconfig={self.plane.kubeconfig}", f"--dir={self.exported_dir}", "--follow"]
        command = [*program, "export", f"{self.namespace}/{self.exported.secret_name}", *flags]
        self.exporter = self.cleanup.enter_context(Process(command, self.folder / "export.log"))

    def rotate_and_look(self):
        """Returns all that must carry over, once a new token has reached its file, mirror and status."""
        self._wait_until_served()
        for provider in self.rotated:
            self._rotate(provider)
        self._wait_until_served()
        self.exporter.wait_for((self.exported_dir / "kubeconfig").exists, "it had written the kubeconfig")
        lasting = [*self.rotated, self.untouched]
        return SimpleNamespace(
            links={one.name: one.link() for one in lasting},
            token_files={path.name for path in self.token_dir.glob("credhealer-*")},
            healths={one.name: one.health() for one in lasting},
            mirrors={one.name: self.get("Secret", mirror_of(one)) for one in lasting},
            untouched=self.untouched.secret(),
            deployment=self.get("Deployment", CONSUMER),
            leases=[one for one in self.api.items("Lease", self.namespace) if not is_an_agents(one)],
            exported_files={path.name for path in self.exported_dir.glob("[!.]*")},
            exported_kubeconfig=(self.exported_dir / "kubeconfig").read_bytes(),
        )

    def _wait_until_served(self):
        for provider in [*self.rotated, self.untouched]:
            for type_, reason in (("Reloadable", "Linked"), ("Mirrored", "Current"), ("Ready", "Valid")):
                # The status may be a former operator's word. The metric is this one's.
                labels = {"secret": provider.secret_name, "type": type_, "reason": reason}
                self.operator.wait_for(
                    lambda labels=labels: self.operator.metric("credhealer_credential_condition", **labels),
                    f"{provider.name} was {reason}",
                )
                provider.wait_for_condition(type_, reason)

    def _rotate(self, provider):
        def digest():
            return self.status(provider.secret_name)["fingerprints"]["token"]

        former, token = digest(), provider.rotate()
        file = Path(provider.wait_for_link())
        wait_for(lambda: file.exists() and file.read_text() == token, "the token in the linked file")
        wait_for(lambda: self.value(mirror_of(provider), "token-file").decode() == token, "it in the mirror")
        wait_for(lambda: digest() != former, "it in the status")


def mirror_of(provider):
    return f"{provider.secret_name}-mirror"


def is_an_agents(lease):
    return "credhealer.io/agent" in lease["metadata"].get("labels", {})
