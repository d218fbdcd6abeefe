"""Flux's real helm-controller and kustomize-controller with the examples, and then under Flux's lockdown.

A stand-in keeps the Clusters' Secrets. Both lead to one workload cluster, and `prod` has an issued token.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from e2e import ROOT
from e2e.cluster import EXAMPLES
from e2e.local import manifests
from e2e.local.hand_made import answer_to
from e2e.local.manifests import Manifest
from e2e.local.provider import Provider
from e2e.local.wait import wait_for
from e2e.stack import fleet, say
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.flux import Flux, readers_of
from e2e.stack.grants import example
from e2e.stack.install import Install
from e2e.stack.pods import roll_out_deployments
from e2e.stack.site import Site
from e2e.stack.upstream import documents
from e2e.tools import prefetch

_FLEET, _TARGET = "fleet", "apps"
_GRANTED = "prod-flux"
_LOCKDOWN = EXAMPLES / "flux-lockdown"
_IMPERSONATED = f"system:serviceaccount:{_FLEET}:default"


class _Outcome(NamedTuple):
    is_deployed: bool  # Flux says so, and the cluster has that revision
    message: str

    def __str__(self) -> str:
        return self.message.strip()


def _is_deployed(outcome: _Outcome) -> bool:
    return outcome.is_deployed


def download() -> None:
    prefetch(["helm-controller", "kube-controller-manager"])
    manifests.flux_crds()


def run(site: Site) -> dict[str, list[Claim]]:
    recipe = _Recipe(site)
    scenarios = {
        "helm-controller, through an issued token": recipe.with_issued_token(),
        "helm-controller and kustomize-controller, through the example grant": recipe.with_grant(),
        "helm-controller installs credhealer": recipe.installing_credhealer(),
        "Under Flux's multi-tenant lockdown": recipe.under_lockdown(),
    }
    claims = {}
    for title, scenario in scenarios.items():
        say(title)
        claims[title] = list(scenario)
    return claims


class _Recipe:
    """Each scenario starts from what the one before it has left."""

    def __init__(self, site: Site) -> None:
        self._site, self._workload, self._flux = site, site.new_plane("workload"), Flux(site)
        self._flux.start_helm_controller()
        for plane in (site.plane, self._workload):
            roll_out_deployments(site, plane)
        self._workload.api.new_namespace(_TARGET)
        site.api.new_namespace(_FLEET)
        site.api.install_crds([manifests.cluster_crd()])
        self._prod, self._unissued = (
            Provider(site.api, _FLEET, name, self._workload.server, self._workload.ca).create()
            for name in ("prod", "unissued")
        )
        site.api.patch("Cluster", _FLEET, "prod", {"metadata": {"labels": {"tokens": "issued"}}})
        flags = ["--grants", "--issue-tokens", "--issue-selector=tokens=issued", "--probe-allow=127.0.0.1"]
        values = ["grants.enabled=true", "issuing.enabled=true"]
        Install(site, "flux", [], flags, values, has_default_rate_limit=True, has_agent=False)

    def with_issued_token(self) -> Iterator[Claim]:
        providers = self._prod, self._unissued
        self._prod.wait_for_condition("Issued", "TokenIssued")
        for provider in providers:
            self._workload.tokens.allow(provider.token, 0)
        wait_for(
            lambda: all(answer_to(one.written) == 401 for one in providers), "the providers' tokens to end"
        )

        ours, control = (self._install(f"by-{one.name}", one.secret_name) for one in providers)
        text = "It installs a release once the provider's token has ended"
        yield claim(text, _is_deployed, ours, control, "with no issued token")

        def readers() -> list[list[str]]:
            return [readers_of(self._site.api, _FLEET, one.secret_name) for one in providers]

        is_reported = comes_true(lambda: readers() == [["Secret Ready"], ["Secret Failing"]])
        yield premise(
            "Its HelmRelease is reported as Ready, and the control's as Failing", is_reported, readers()
        )
        for provider in providers:
            provider.rotate()

    def with_grant(self) -> Iterator[Claim]:
        narrower: Manifest = example("flux") | {"metadata": {"name": "no-secrets"}}
        access = narrower["spec"]["access"]
        access["rules"] = [rule for rule in access["rules"] if "secrets" not in rule["resources"]]
        self._site.api.create(narrower)
        self._apply_grant(EXAMPLES / "grants/flux.yaml")
        self._wait_for_grant("no-secrets")

        installed, control = self._install("by-grant", _GRANTED), self._install("narrower", "prod-no-secrets")
        text = "helm-controller installs a release, and sees it become healthy"
        yield claim(text, _is_deployed, installed, control, "without the rule for Secrets")
        unstored = self._install("unstored", _GRANTED, storageNamespace=None)
        yield claim("It does so with storageNamespace set", _is_deployed, installed, unstored, "unset")
        upgraded = self._push_chart("by-grant", _TARGET, revision=2)
        elsewhere = self._install("elsewhere", _GRANTED, "default")
        yield claim("It upgrades the release", _is_deployed, upgraded, elsewhere, "in another namespace")
        applied = self._apply("applied", _GRANTED), self._apply("applied-elsewhere", _GRANTED, "default")
        text = "kustomize-controller applies, and sees it become healthy"
        yield claim(text, _is_deployed, *applied, "in another namespace")
        yield _are_refused("Each control is forbidden", "forbidden", control, unstored, elsewhere, applied[1])

        before = self._parts_of("by-grant")
        self._site.api.delete("HelmRelease", _FLEET, "by-grant")
        wait_for(lambda: not self._site.api.find("HelmRelease", _FLEET, "by-grant"), "Flux to uninstall")
        after = self._parts_of("by-grant")
        yield claim("Deleting the HelmRelease removes it all", lambda left: not left, after, before, "before")

    def installing_credhealer(self) -> Iterator[Claim]:
        for manifest in _credhealer_example():
            self._site.api.create(manifest)
        installed = self._push_credhealer("credhealer")
        yield premise("The example installs the chart", installed.is_deployed, installed)

    def under_lockdown(self) -> Iterator[Claim]:
        def deploy(name: str, secret_name: str, namespace: str = _TARGET) -> dict[str, _Outcome]:
            return {
                "helm-controller": self._install(f"{name}-release", secret_name, namespace),
                "kustomize-controller": self._apply(f"{name}-manifests", secret_name, namespace),
            }

        def reads_secrets() -> int:
            kubeconfig = manifests.secret_value(self._site.api.get("Secret", _FLEET, _GRANTED))
            return answer_to(kubeconfig, f"/api/v1/namespaces/{_TARGET}/secrets")

        self._flux.lock_down()
        unbound = deploy("unbound", self._prod.secret_name)
        self._workload.kubectl("apply", "-f", str(_LOCKDOWN / "workload-cluster.yaml"))
        issued, plain, before = (
            deploy("issued", self._prod.secret_name),
            deploy("plain", _GRANTED),
            reads_secrets(),
        )
        self._apply_grant(_LOCKDOWN / "grant.yaml")
        granted, outside = deploy("granted", _GRANTED), deploy("outside", _GRANTED, "default")

        for controller in granted:
            text = f"{controller} deploys through"
            against = "without workload-cluster.yaml"
            yield claim(
                f"{text} an issued token", _is_deployed, issued[controller], unbound[controller], against
            )
            against = "with the plain example grant"
            yield claim(
                f"{text} the lockdown's grant", _is_deployed, granted[controller], plain[controller], against
            )
        yield _are_refused(
            "The plain grant may not impersonate", "cannot impersonate", plain["helm-controller"]
        )
        # Its first request is for discovery, and client-go drops the body of that refusal.
        words = "(Forbidden): failed to get server groups"
        yield _are_refused("kustomize-controller does not say why", words, plain["kustomize-controller"])
        text = "The impersonated account is forbidden without the binding, and in another namespace"
        yield _are_refused(text, f'User "{_IMPERSONATED}" cannot', *unbound.values(), *outside.values())
        text = "The grant's token has lost its own rights"
        yield claim(text, lambda status: status == 403, reads_secrets(), before, "before")
        yield self._upgrade_credhealer_from_flux_system()

    def _upgrade_credhealer_from_flux_system(self) -> Claim:
        """Changes the example as docs/guides/gitops.md says."""
        as_shipped = self._push_credhealer("credhealer", "under lockdown")
        _, repository, release = _credhealer_example()
        release["spec"] |= dict.fromkeys(("releaseName", "targetNamespace", "storageNamespace"), "credhealer")
        release["spec"]["serviceAccountName"] = "helm-controller"
        for manifest in (repository, release):
            manifest["metadata"]["namespace"] = "flux-system"
            self._site.api.create(manifest)
        text = "helm-controller deploys credhealer's chart from flux-system, as its own account"
        return claim(text, _is_deployed, self._push_credhealer("flux-system"), as_shipped, "as shipped")

    def _apply_grant(self, file: Path) -> None:
        self._site.plane.kubectl("apply", "-f", str(file))
        self._wait_for_grant("flux")

    def _wait_for_grant(self, name: str) -> None:
        self._site.plane.kubectl("wait", f"credentialgrant/{name}", "--for=condition=Ready", "--timeout=5m")

    def _install(self, name: str, secret_name: str, namespace: str = _TARGET, **fields: object) -> _Outcome:
        spec = {"targetNamespace": namespace, "storageNamespace": _TARGET} | fields
        self._flux.add_release(_FLEET, name, secret_name, releaseName=name, **spec)
        return self._push_chart(name, namespace, revision=1)

    def _push_chart(self, name: str, namespace: str, revision: int) -> _Outcome:
        files = {f"templates/{one['kind']}.yaml": one for one in _application(namespace, name, revision)}
        files["Chart.yaml"] = {"apiVersion": "v2", "name": "application", "version": f"{revision}.0.0"}
        ready = self._flux.push_chart(
            _FLEET, name, {path: manifests.dump(one) for path, one in files.items()}
        )
        return self._outcome(ready, namespace, name, revision)

    def _apply(self, name: str, secret_name: str, namespace: str = _TARGET) -> _Outcome:
        self._flux.add(_FLEET, name, secret_name, wait=True)
        return self._outcome(
            self._flux.push(_FLEET, name, _application(namespace, name, 1)), namespace, name, 1
        )

    def _outcome(self, ready: Manifest, namespace: str, name: str, revision: int) -> _Outcome:
        settings = self._workload.api.find("ConfigMap", namespace, name)
        is_there = settings is not None and settings["data"] == {"revision": str(revision)}
        return _Outcome(is_there and ready["status"] == "True", ready["message"])

    def _parts_of(self, release: str) -> list[str]:
        """Returns the kinds of that release's objects in the workload cluster, and Helm's records of it."""
        api = self._workload.api
        kinds = [one["kind"] for one in _application(_TARGET, release, 1)]
        records = api.items("Secret", _TARGET, labelSelector=f"owner=helm,name={release}")
        names = [record["metadata"]["name"] for record in records]
        return [kind for kind in kinds if api.find(kind, _TARGET, release)] + names

    def _push_credhealer(self, namespace: str, note: str = "") -> _Outcome:
        """`note` goes into a file of its own, so that Flux sees a new revision of the chart."""
        chart = ROOT / "charts/credhealer"
        files = {
            str(path.relative_to(chart)): path.read_bytes() for path in chart.rglob("*") if path.is_file()
        }
        ready = self._flux.push_chart(namespace, "credhealer", files | {"note": note.encode()})
        is_there = self._site.api.find("Deployment", "credhealer", "credhealer") is not None
        return _Outcome(is_there and ready["status"] == "True", ready["message"])


def _are_refused(text: str, words: str, *outcomes: _Outcome) -> Claim:
    others = [str(one) for one in outcomes if one.is_deployed or words not in one.message]
    return premise(text, not others, others or f"{len(outcomes)} of {len(outcomes)}: {words}")


def _credhealer_example() -> list[Manifest]:
    return documents((EXAMPLES / "flux.yaml").read_text())


def _application(namespace: str, name: str, revision: int) -> list[Manifest]:
    """Returns one object of each kind that the examples let Flux deploy."""
    core = {"apiVersion": "v1", "metadata": {"namespace": namespace, "name": name}}
    return [
        core | {"kind": "ConfigMap", "data": {"revision": str(revision)}},
        core | {"kind": "ServiceAccount"},
        core | {"kind": "Service", "spec": {"selector": {"app": name}, "ports": [{"port": 80}]}},
        fleet.workload("Deployment", namespace, name, "server", revision),
    ]
