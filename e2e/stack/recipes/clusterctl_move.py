"""The real clusterctl moves a fleet between two management clusters, as docs/guides/move-and-restore.md says.

Each management cluster has the real Cluster API manager and garbage collector. The provider is a stand-in,
and the other readers are client-go clients that never reread their Secret, so any revocation shows as a 401.
"""

import json
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from credhealer.core.health import clean_up
from e2e.local import manifests
from e2e.local.consumers import Poller
from e2e.local.invariants import condition
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.provider import Provider, RenewalAnswers
from e2e.local.wait import wait_for
from e2e.stack import say
from e2e.stack.claims import Claim, claim, comes_true, premise, side_by_side
from e2e.stack.cluster_api import ClusterApi
from e2e.stack.grants import example
from e2e.stack.install import Install
from e2e.stack.site import Site
from e2e.tools import prefetch, tool

_NAMESPACE, _TARGET = "fleet", "apps"  # as in the example grant
_CLUSTERS = ("prod", "staging")
_SECRETS = [f"{name}-{end}" for name in _CLUSTERS for end in ("kubeconfig", "kubeconfig-mirror", "flux")]
_CONTROL_PLANE = "AWSManagedControlPlane"
_ALLOW = "--probe-allow=127.0.0.1"
_TOKEN_CACHE = 11  # seconds for which an API server may go on accepting a revoked token


def download() -> None:
    prefetch(["clusterctl", "kube-controller-manager"])


class Management:
    """A management cluster as `clusterctl init` leaves it, with Flux objects that name two Secrets."""

    install: Install

    def __init__(self, site: Site) -> None:
        self.site, self.api = site, site.api
        self.manager = ClusterApi(site)
        control_planes = manifests.aws_control_plane_crd()
        control_planes["metadata"]["labels"] = {"cluster.x-k8s.io/v1beta1": "v1beta2"}  # its contract
        self.api.install_crds([control_planes, *manifests.flux_crds()])
        for crd in self.api.items("CustomResourceDefinition"):
            if crd["spec"]["group"].endswith(manifests.CLUSTER_GROUP):
                for_clusterctl = {"metadata": {"labels": {"clusterctl.cluster.x-k8s.io": ""}}}
                self.api.patch(crd["kind"], None, crd["metadata"]["name"], for_clusterctl)
        self.api.new_namespace(_NAMESPACE)
        for name in ("prod-kubeconfig", "prod-flux"):
            self.api.create(manifests.flux_object(_NAMESPACE, name, name))
        collector = [
            str(tool("kube-controller-manager")),
            f"--kubeconfig={site.plane.kubeconfig}",
            "--controllers=garbage-collector-controller",
            "--leader-elect=false",
            "--secure-port=0",
        ]
        site.run("garbage-collector", collector)
        self.manager.start()

    def install_credhealer(self, token_type: str) -> None:
        """Installs it with the example grant. Each type of token has an install of another name."""
        flags = ["--grants", "--issue-tokens", f"--issued-token-type={token_type}", _ALLOW]
        values = ["grants.enabled=true", "issuing.enabled=true", f"issuing.tokenType={token_type}"]
        name = token_type.lower()
        self.install = Install(
            self.site, name, [], flags, values, has_webhook=True, has_default_rate_limit=True, has_agent=False
        )
        grant = example("flux")
        if token_type == "SecretBased":
            grant["spec"]["tokenType"] = token_type
        self.api.apply(grant)

    def start_readers(self) -> Poller:
        """Starts a client for each Secret, which connects as soon as that exists."""
        keys = [f"{_NAMESPACE}/{name}" for name in _SECRETS]
        log = self.site.logs / f"readers-{time.time():.0f}.log"
        readers = Poller(log, secrets=keys, kubeconfig=self.site.plane.kubeconfig, interval=0.5)
        return self.site.cleanup.enter_context(readers)

    def wait_until_healed(self, providers: Sequence[Provider]) -> None:
        for provider in providers:
            for type_, reason in (("Issued", "TokenIssued"), ("Granted", "Granted"), ("Mirrored", "Current")):
                provider.wait_for_condition(type_, reason)
        wait_for(lambda: all(map(self._is_connected, _CLUSTERS)), "Cluster API to connect")

    def listed_accounts(self) -> dict[str, str]:
        """Returns the state of each ServiceAccount that `credhealer access` lists."""
        listed = json.loads(self.install.command("access", "-A", "-o", "json").stdout)
        return {one["serviceAccount"]["name"]: one["state"] for one in listed["accounts"]}

    def uids(self) -> dict[str, str]:
        secrets = self.api.items("Secret", _NAMESPACE)
        return {one["metadata"]["name"]: one["metadata"]["uid"] for one in secrets}

    def _is_connected(self, name: str) -> bool:
        cluster = self.api.get("Cluster", _NAMESPACE, name)
        needed = ("RemoteConnectionProbe", "ControlPlaneInitialized")
        return all(condition(cluster, type_).get("status") == "True" for type_ in needed)


class Fleet:
    """Two Clusters, each with a mirror. They start in `home`, and share one API server."""

    def __init__(self, home: Management, workload: ControlPlane) -> None:
        self.home, self.workload = home, workload
        self.providers = [self._create(name) for name in _CLUSTERS]

    def move_to(self, target: Management) -> None:
        """Runs `clusterctl move`, and returns once the target has healed every Cluster."""
        site = self.home.site
        command = [
            str(tool("clusterctl")),
            "move",
            f"--namespace={_NAMESPACE}",
            f"--kubeconfig={site.plane.kubeconfig}",
            f"--to-kubeconfig={target.site.plane.kubeconfig}",
        ]
        folders = dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), str(site.folder))
        clusterctl = site.run("clusterctl", command, folders | {"CLUSTERCTL_DISABLE_VERSIONCHECK": "true"})
        if clusterctl.wait():
            raise ChildProcessError(f"clusterctl move failed:\n{clusterctl.log[-3000:]}")
        self.home = target
        for provider in self.providers:
            provider.api = target.api
            self._report_ready(provider)
            provider.rotate()  # as the real provider does at its first reconcile
        target.wait_until_healed(self.providers)

    def accounts(self) -> dict[str, Manifest]:
        """Returns the metadata of credhealer's ServiceAccounts in the workload cluster, by name."""
        found = self.workload.api.items("ServiceAccount", labelSelector="credhealer.io/account")
        return {one["metadata"]["name"]: one["metadata"] for one in found}

    def issued_accounts(self) -> dict[str, tuple[str, str]]:
        """Returns the UID and the holder of each issued token's ServiceAccount."""
        return {
            name: (one["uid"], one["annotations"]["credhealer.io/holder"])
            for name, one in self.accounts().items()
            if "credhealer.io/grant" not in one["labels"]
        }

    def delete_accounts(self, names: Iterable[str]) -> None:
        """Runs the guide's command for each."""
        for name in names:
            self.workload.kubectl(*shlex.split(clean_up.of_account(name))[1:])

    def _create(self, name: str) -> Provider:
        api = self.home.api
        control_plane = api.create(manifests.aws_control_plane(_NAMESPACE, f"{name}-control-plane"))
        owner = manifests.control_plane_owner(name, uid=control_plane["metadata"]["uid"])
        provider = Provider(api, _NAMESPACE, name, self.workload.server, self.workload.ca, owner=owner)
        cluster = provider.create(cluster=False).cluster()
        del cluster["status"]  # which is Cluster API's to write
        # A request to revoke stays on its Cluster, and must not take effect again after a move.
        revoked = {"credhealer.io/revoke-requested-at": "2026-01-01T00:00:00Z"}
        cluster["metadata"]["annotations"] = {"credhealer.io/mirror": "true"} | revoked
        api.create(cluster)
        self._report_ready(provider)
        self.home.site.cleanup.enter_context(RenewalAnswers(provider))
        return provider

    def _report_ready(self, provider: Provider) -> None:
        status = {"status": {"ready": True, "initialized": True, "externalManagedControlPlane": True}}
        provider.api.patch(_CONTROL_PLANE, _NAMESPACE, f"{provider.name}-control-plane", status, "status")


def run(site: Site) -> dict[str, list[Claim]]:
    workload = site.new_plane("workload")
    workload.api.new_namespace(_TARGET)
    workload.start_token_controller()
    first = Management(site)
    second = Management(Site(site.folder / "second", site.cleanup, site.release, site.flux))
    fleet = Fleet(first, workload)
    claims = side_by_side({"clusterctl move, as the guide has it": _by_the_guide(fleet, first, second)})
    if fleet.home is second:
        claims |= side_by_side({"There and back, with Secret-based tokens": _and_back(fleet, second, first)})
    return claims


def _wait_for_answers(readers: Sequence[Poller], after: float = 0) -> None:
    """Waits until each client has had an answer, at least that many seconds from now."""
    moment = time.time() + after

    def is_answered(poller: Poller, name: str) -> bool:
        return any(one["status"] and one["time"] > moment for one in poller.reports(f"{_NAMESPACE}/{name}"))

    wait_for(lambda: all(is_answered(one, name) for one in readers for name in _SECRETS), "each reader")


def _refusals(readers: Sequence[Poller], after: float = _TOKEN_CACHE) -> int:
    """Counts the 401s of those clients, once any revocation would have taken effect."""
    _wait_for_answers(readers, after)
    return sum(report["status"] == 401 for one in readers for report in one.reports())


def _reconnects(fleet: Fleet, *sides: Management) -> int:
    """Counts Cluster API's connections after the first on each side. It reconnects after a 401."""
    return sum(side.manager.connects(one) - 1 for side in sides for one in fleet.providers)


def _start_healed(fleet: Fleet, token_type: str) -> Poller:
    """Installs credhealer where the fleet is, and starts readers of its tokens."""
    home = fleet.home
    home.install_credhealer(token_type)
    home.wait_until_healed(fleet.providers)
    home.manager.process.close()  # so that it connects with the issued tokens
    home.manager.start()
    wait_for(lambda: all(map(home.manager.connects, fleet.providers)), "Cluster API to connect")
    readers = home.start_readers()
    _wait_for_answers([readers])
    return readers


def _is_taken_over(fleet: Fleet, before: dict[str, tuple[str, str]]) -> bool:
    """Returns whether the issued tokens have the same ServiceAccounts as before, with another holder."""
    now = fleet.issued_accounts()
    return now.keys() == before.keys() and all(
        now[name][0] == uid and now[name][1] != holder for name, (uid, holder) in before.items()
    )


def _lists_every_account(fleet: Fleet) -> Claim:
    is_complete = comes_true(lambda: fleet.home.listed_accounts().keys() == fleet.accounts().keys(), 20)
    figure = f"{len(fleet.home.listed_accounts())} of {len(fleet.accounts())}"
    return premise("`credhealer access` lists every account in the workload cluster", is_complete, figure)


def _uninstalls(fleet: Fleet, former: Management) -> Claim:
    before, done = fleet.accounts().keys(), former.install.uninstall(_ALLOW)
    return premise(
        "The uninstall from the other management cluster succeeds, and deletes no account",
        done.returncode == 0 and fleet.accounts().keys() == before,
        f"exit code {done.returncode}" + (f": {done.stdout}{done.stderr}" if done.returncode else ""),
    )


def _by_the_guide(fleet: Fleet, old: Management, new: Management) -> Iterator[Claim]:
    readers = [_start_healed(fleet, "TimeBound")]
    issued, secrets = fleet.issued_accounts(), old.uids()
    new.install_credhealer("TimeBound")
    readers.append(new.start_readers())
    say("Moving")
    fleet.move_to(new)
    status = new.install.command("status", "-A", "--problems")
    yield premise(
        "`credhealer status` finds no problem",
        status.returncode == 0,
        status.stdout.partition("\n\n")[0].replace("\n", " "),
    )
    is_taken_over = comes_true(lambda: _is_taken_over(fleet, issued), 20)
    yield premise("The new install takes over the issued tokens' accounts", is_taken_over, len(issued))
    granted = {name: uid for name, uid in secrets.items() if name.endswith("-flux")}
    yield premise(
        "Only the grant's Secrets stay behind", comes_true(lambda: old.uids() == granted, 20), [*old.uids()]
    )
    yield _lists_every_account(fleet)
    yield _uninstalls(fleet, old)
    refusals, reconnects = _refusals(readers), _reconnects(fleet, old, new)

    say("The control: uninstalling while the Clusters are still there")
    new.install.uninstall(_ALLOW, "--force", "--issued-token-drain=1")
    comes_true(lambda: _reconnects(fleet, old, new) > reconnects)
    for text, ours, control in (
        ("No client gets a 401, in either management cluster", refusals, _refusals(readers, 0)),
        ("Neither Cluster API manager has to reconnect", reconnects, _reconnects(fleet, old, new)),
    ):
        yield claim(text, lambda count: count == 0, ours, control, "uninstalling before a move")
    for one in readers:
        one.close()
    fleet.delete_accounts(fleet.accounts())


def _and_back(fleet: Fleet, home: Management, away: Management) -> Iterator[Claim]:
    readers = [_start_healed(fleet, "SecretBased")]
    away.install_credhealer("SecretBased")
    for target, where in ((away, "there"), (home, "back")):
        say(f"Moving {where}")
        issued = fleet.issued_accounts()
        fleet.move_to(target)
        readers.append(target.start_readers())
        _wait_for_answers(readers)
        is_taken_over = comes_true(partial(_is_taken_over, fleet, issued), 20)
        figure = f"{len(issued)} accounts before, and {len(fleet.issued_accounts())} after"
        yield premise(
            f"On the way {where}, the issued tokens' accounts are taken over", is_taken_over, figure
        )
    yield _lists_every_account(fleet)
    yield _uninstalls(fleet, away)
    refusals = _refusals(readers)
    yield premise("No client gets a 401", refusals == 0, refusals)
    states = home.listed_accounts()
    fleet.delete_accounts(name for name, state in states.items() if state == "HeldElsewhere")
    in_use = {name for name, state in states.items() if state == "Active"}
    yield premise(
        "The guide's last step leaves only the accounts that are in use",
        fleet.accounts().keys() == in_use and len(in_use) == 2 * len(_CLUSTERS),
        f"{len(fleet.accounts())} of {len(states)}",
    )
