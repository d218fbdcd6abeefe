"""A restore of etcd sets every resourceVersion back, under an operator that keeps running."""

import shutil
from contextlib import contextmanager

import psutil

from e2e.chaos.proxy import Proxy, watches
from e2e.local import manifests
from e2e.local.process import Process
from e2e.local.wait import wait_for
from tests.integration.rig import Site
from tests.integration.workloads import AGENT, IMAGE, container, deployment

WRITES_SINCE_BACKUP = 300


@contextmanager
def stopped(plane, cleanup):
    """Yields etcd's folder."""
    command = psutil.Process(plane.etcd.pid).cmdline()
    plane.stop()
    plane.etcd.stop()
    yield plane.folder / "etcd"
    plane.etcd = cleanup.enter_context(Process(command, plane.etcd.log_file, cwd=plane.folder))
    plane.start()


def test_a_deployment_that_is_restored_without_its_wiring_is_wired_again(new_plane, tmp_path, cleanup):
    plane = new_plane()
    site = Site(plane, tmp_path, cleanup)

    def wired():
        found = site.get("Deployment", "manager")
        return container(found, AGENT) and int(found["metadata"]["resourceVersion"])

    plane.api.install_crds(manifests.credhealer_crds())
    plane.account(site.namespace, "operator")
    created = site.api.create(deployment(site.namespace, "manager"))
    version_at_backup = int(created["metadata"]["resourceVersion"])
    with stopped(plane, cleanup) as data:
        backup = shutil.copytree(data, tmp_path / "backup")
    for number in range(WRITES_SINCE_BACKUP):
        site.api.create(manifests.secret("default", f"after-the-backup-{number}", {}))
    proxy = cleanup.enter_context(Proxy(plane))
    site.start(f"--agent-image={IMAGE}", f"--consumer={site.namespace}/manager", via=proxy)
    version_before = wait_for(wired, "the wiring")

    def resumes_from_the_future(request):
        return (
            watches(request)
            and int(request.query.get("resourceVersion") or 0) >= WRITES_SINCE_BACKUP + version_at_backup
        )

    # The server itself accepts such a watch and sends nothing. A refusal has the operator list again.
    with stopped(plane, cleanup) as data:
        cleanup.enter_context(proxy.refusing(410, resumes_from_the_future))
        shutil.rmtree(data)
        shutil.move(backup, data)

    assert wait_for(wired, "the wiring to come back") < version_before
