"""The real Kueue, which dispatches Jobs to a worker cluster through docs/examples/grants/kueue.yaml.

Kueue runs in both clusters. Its webhooks are not registered, so a Job sets the two fields that they would.
No pod runs, so the recipe ends a Job as the Job controller would.
"""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from e2e.local import manifests
from e2e.local.api import Api
from e2e.local.invariants import condition
from e2e.local.manifests import Manifest
from e2e.local.plane import ControlPlane
from e2e.local.process import Process, free_port
from e2e.stack import say, upstream
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.granted_cluster import NAME, GrantedCluster
from e2e.stack.grants import example
from e2e.stack.site import Site
from e2e.tools import module_folder, prefetch, tool

_SYSTEM, _JOBS, _QUEUE = "kueue-system", "default", "batch"
_VERSION = "kueue.x-k8s.io/v1beta2"
_WORKLOAD = f"{_VERSION}/Workload"
_MULTIKUEUE = "kueue.x-k8s.io/multikueue"
_COPIED = "copied"  # the control that keeps the grant's first token


def download() -> None:
    prefetch(["kueue"])
    _config()


def run(site: Site) -> dict[str, list[Claim]]:
    return {"Kueue, through a grant": list(_play(site))}


def _config() -> Path:
    return module_folder("sigs.k8s.io/kueue", "kueue") / "config/components"


def _start_kueue(site: Site, name: str, plane: ControlPlane) -> Process:
    plane.api.install_crds(upstream.crds_in(_config()))
    account = plane.account(plane.api.new_namespace(_SYSTEM), "kueue")
    etc = site.folder / name
    shutil.copytree(site.tls, etc / "kueue/metrics/certs")
    settings = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": _SYSTEM,
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": free_port(), "certDir": str(site.tls)},
        "internalCertManagement": {"enable": False},
        "leaderElection": {"leaderElect": False},
        "featureGates": {"VisibilityOnDemand": False},
        "integrations": {"frameworks": ["batch/job"]},
    }
    (file := etc / "kueue/config.yaml").write_bytes(manifests.dump(settings))
    # Kueue has a fixed path in /etc for its metrics' certificate, so it gets an /etc of its own.
    command = [str(tool("kueue")), f"--config={file}", f"--kubeconfig={account.kubeconfig}"]
    return site.run_with_mount(name, command, {}, etc, Path("/etc"))


def _create(api: Api, kind: str, name: str, spec: Manifest, namespace: str | None = None) -> None:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    api.create({"apiVersion": _VERSION, "kind": kind, "metadata": metadata, "spec": spec})


def _add_queue(api: Api, **settings: Manifest) -> None:
    flavor = {"name": "any", "resources": [{"name": "cpu", "nominalQuota": 10}]}
    quota = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}]}
    _create(api, "ResourceFlavor", "any", {})
    _create(api, "ClusterQueue", _QUEUE, quota | settings)
    _create(api, "LocalQueue", _QUEUE, {"clusterQueue": _QUEUE}, _JOBS)


def _add_worker(api: Api, name: str, secret: str) -> None:
    source = {"kubeConfig": {"locationType": "Secret", "location": secret}}
    _create(api, "MultiKueueCluster", name, {"clusterSource": source})


def _active(api: Api, worker: str) -> Manifest:
    return condition(api.get(f"{_VERSION}/MultiKueueCluster", None, worker), "Active")


def _once_active_is(api: Api, worker: str, status: str) -> str:
    """Waits for that status, and returns the condition as it then is, or as it is when the wait is over."""
    comes_true(lambda: _active(api, worker).get("status") == status, 120)
    found = _active(api, worker)
    return f"{found.get('reason')} ({found.get('message')})"


def _is_active(said: str) -> bool:
    return said.startswith("Active ")


def _dispatches(manager: Api, worker: Api, name: str) -> bool:
    """Creates a Job in the manager, and returns whether it is started in the worker."""
    container = {"name": "work", "image": "example.test/work", "resources": {"requests": {"cpu": "1"}}}
    pod = {"spec": {"containers": [container], "restartPolicy": "Never"}}
    metadata = {"namespace": _JOBS, "name": name, "labels": {"kueue.x-k8s.io/queue-name": _QUEUE}}
    spec = {"suspend": True, "managedBy": _MULTIKUEUE, "template": pod}
    manager.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    return comes_true(lambda: all(_is_started(api, name) for api in (worker, manager)), 120)


def _is_started(api: Api, name: str) -> bool:
    found = api.find("Job", _JOBS, name)
    return found is not None and not found["spec"]["suspend"]


def _complete(worker: Api, name: str) -> None:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    conditions = [{"type": one, "status": "True"} for one in ("SuccessCriteriaMet", "Complete")]
    status = {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
    worker.patch("Job", _JOBS, name, {"status": status}, "status")


def _play(site: Site) -> Iterator[Claim]:
    # Kueue watches with no resourceVersion. With WatchList on, that takes a newer etcd than the tests have.
    cluster = GrantedCluster(site, ["--feature-gates=WatchList=false"])
    kueue = _start_kueue(site, "kueue-manager", site.plane)
    _start_kueue(site, "kueue-worker", cluster.workload)
    yield from _connecting(site.api, cluster, kueue)
    yield from _dispatching(site.api, cluster)
    refusals = [line for line in kueue.log.splitlines() if "is forbidden" in line]
    yield premise("It is never refused a right", not refusals, refusals[:3])


def _connecting(api: Api, cluster: GrantedCluster, kueue: Process) -> Iterator[Claim]:
    say("Granting")
    controls = {field: example("kueue") for field in ("key", "namespace")}
    for field, grant in controls.items():
        grant["metadata"]["name"] = f"no-{field}"
        del grant["spec"]["secret"][field]
    cluster.grant(example("kueue"), *controls.values())
    _add_worker(api, NAME, f"{NAME}-kueue")
    kueue.wait_for(lambda: _active(api, NAME), "it judged the worker")
    for field in controls:
        _add_worker(api, f"no-{field}", f"{NAME}-no-{field}")
        yield claim(
            f"The MultiKueueCluster becomes active, for which it needs secret.{field}",
            _is_active,
            _once_active_is(api, NAME, "True"),
            _once_active_is(api, f"no-{field}", "False"),
            "without that field",
        )


def _dispatching(api: Api, cluster: GrantedCluster) -> Iterator[Claim]:
    worker = cluster.workload.api
    first = manifests.secret_value(api.get("Secret", _SYSTEM, f"{NAME}-kueue"), "kubeconfig")
    api.create(manifests.secret(_SYSTEM, _COPIED, {"kubeconfig": first}))
    _add_worker(api, _COPIED, _COPIED)
    said = _once_active_is(api, _COPIED, "True")
    yield premise("A copy of the grant's Secret works too", _is_active(said), said)

    _create(api, "MultiKueueConfig", _QUEUE, {"clusters": [NAME]})
    parameters = {"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": _QUEUE}
    _create(api, "AdmissionCheck", _QUEUE, {"controllerName": _MULTIKUEUE, "parameters": parameters})
    _add_queue(api, admissionChecksStrategy={"admissionChecks": [{"name": _QUEUE}]})
    _add_queue(worker)
    yield premise("It dispatches a Job to the worker", started := _dispatches(api, worker, "old"), started)
    running = worker.get("Job", _JOBS, "old")

    say("Replacing the token")
    cluster.revoke("kueue")
    (answer,) = cluster.cut_off(first)
    yield premise("The first token is refused", answer == 401, answer)
    comes_true(lambda: "credentials" in _active(api, _COPIED)["message"], 120)
    yield premise("It dispatches another Job", started := _dispatches(api, worker, "new"), started)
    yield claim(
        "The MultiKueueCluster is active again",
        _is_active,
        _once_active_is(api, NAME, "True"),
        _once_active_is(api, _COPIED, "False"),
        "through the copy",
    )
    versions = [
        (one["metadata"]["uid"], one["metadata"]["generation"])
        for one in (running, worker.get("Job", _JOBS, "old"))
    ]
    yield premise("The first Job was neither suspended nor made again", versions[0] == versions[1], versions)

    _complete(worker, "old")
    is_reported = comes_true(lambda: condition(api.get("Job", _JOBS, "old"), "Complete"))
    yield premise("When that Job completes, so does the manager's", is_reported, is_reported)

    def left() -> list[int]:
        return [len(worker.items(kind, _JOBS)) for kind in ("Job", _WORKLOAD)]

    comes_true(lambda: left() == [1, 1])
    yield premise("It removes that Job and its Workload from the worker", left() == [1, 1], left())

    name = worker.items(_WORKLOAD, _JOBS)[0]["metadata"]["name"]
    api.patch(_WORKLOAD, _JOBS, name, {"spec": {"active": False}})
    is_stopped = comes_true(lambda: not _is_started(worker, "new"))
    yield premise("When the manager evicts the other Job, it stops in the worker", is_stopped, is_stopped)
