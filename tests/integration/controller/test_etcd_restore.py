"""A restore of etcd sets every resourceVersion back, under an operator that keeps running."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import psutil

from e2e.local import manifests
from e2e.local.process import Process
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import Site
from tests.integration.workloads import AGENT, IMAGE, container, deployment

WRITES_SINCE_BACKUP = 600


@contextmanager
def stopped(plane, cleanup):
    """Yields etcd's folder."""
    command = psutil.Process(plane.etcd.pid).cmdline()
    plane.stop()
    plane.etcd.stop()
    yield plane.folder / "etcd"
    plane.etcd = cleanup.enter_context(Process(command, plane.etcd.log_file, cwd=plane.folder))
    plane.start()


def test_wiring_links_and_token_files_follow_a_restore(new_plane, tmp_path, cleanup):
    plane = new_plane()
    site = Site(plane, tmp_path, cleanup)

    def wired():
        found = site.get("Deployment", "manager")
        return container(found, AGENT) and int(found["metadata"]["resourceVersion"])

    plane.api.install_crds(manifests.credhealer_crds())
    for name in ("operator", "agent"):
        plane.account(site.namespace, name)
    site.api.create(deployment(site.namespace, "manager"))
    prod, steady = site.provider(cluster=False), site.secret(samples.kubeconfig("first"))
    site.start()
    site.becomes(steady, "Ready", "Valid")
    assert site.running.stop() == 0
    site.write(steady, samples.kubeconfig("second"))
    with stopped(plane, cleanup) as data:
        backup = shutil.copytree(data, tmp_path / "backup")
    for number in range(WRITES_SINCE_BACKUP):
        site.api.create(manifests.secret("default", f"after-the-backup-{number}", {}))
    tokens = tmp_path / "tokens"
    site.start("--stale-after=600", command="agent", account="agent", token_dir=tokens)
    site.start(f"--agent-image={IMAGE}", f"--consumer={site.namespace}/manager", token_dir=tokens)
    prod.wait_for_link()
    site.counts(steady, 1)
    version_before = wait_for(wired, "the wiring")

    with stopped(plane, cleanup) as data:
        shutil.rmtree(data)
        shutil.move(backup, data)

    assert wait_for(wired, "the wiring to come back") < version_before
    token = prod.rotate()
    file = Path(prod.wait_for_link())
    wait_for(lambda: file.exists() and file.read_text() == token, "the token file")
    wait_for(lambda: site.status(steady)["tokenRotations"] == 1, "the restored status to be put right")
