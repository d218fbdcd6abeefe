"""The invariant about accounts: a revert leaves nothing of ours, or else it fails and names what it left."""

from e2e.chaos.rig import BaseRig
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane

KIND = "CredentialGrant"
WORKLOAD_FLAGS = ("--probe-allow=127.0.0.1",)
OURS = {"labelSelector": "credhealer.io/account"}
_KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "RoleBinding")
_ACCOUNTS_REMAIN = 4


def grant(namespace: str, role: str) -> Manifest:
    spec = {
        "clusters": {"namespaces": [namespace]},
        "access": {"clusterRole": role},
        "secret": {"format": "Kubeconfig"},
    }
    return {"apiVersion": "credhealer.io/v1alpha1", "kind": KIND, "metadata": {"name": "tool"}, "spec": spec}


def unnamed(left: set[str], exit_code: int, output: str) -> list[str]:
    """Returns the accounts that remain, and that the revert has not both failed for and named."""
    return sorted(name for name in left if exit_code != _ACCOUNTS_REMAIN or name not in output)


class AccountsRig(BaseRig):
    workload: ControlPlane

    def our_objects(self) -> set[str]:
        """Returns the names of our objects in the workload cluster. An account's all have its name."""
        return {one["metadata"]["name"] for kind in _KINDS for one in self.workload.api.items(kind, **OURS)}

    def grants_objects(self) -> list[str]:
        return sorted(name for name in self.our_objects() if name.startswith("credhealer-grant-"))

    def revert_and_judge(self, *flags: str, is_workload_down: bool = False) -> int:
        """Reverts by force, reports what that has left in silence, and returns its exit code."""
        if is_workload_down:
            self.workload.stop()
        done = self.try_revert("--force", *flags)
        if is_workload_down:
            self.workload.start()
        for name in unnamed(self.our_objects(), done.returncode, done.stdout):
            self.report("accounts", f"{name} is left after a revert that exited with {done.returncode}")
        return done.returncode
