"""A new source and a new reader are one file each. These two are added to a copy of the package."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import credhealer
from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.process import Process
from e2e.local.services import CREDHEALER
from e2e.local.wait import wait_for
from tests import samples
from tests.integration.rig import LINK, eks_kubeconfig

FILES = {
    "sources/healed.py": """
from credhealer.core.extension.source import Source

SOURCE = Source("Healed", lambda _: ("admin.conf",), label="example.test/healed", allows_links=True)
""",
    "sources/reported.py": """
from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import Source
from credhealer.core.sources.contents import assembled

def as_kubeconfig(key, data, _cluster):
    return assembled({"server": "https://localhost"}, {"token": data[key].decode()})

SOURCE = Source(
    "Reported", lambda _: ("token",), label="example.test/kind", label_value="token",
    as_kubeconfig=as_kubeconfig, normal=(Reason.LOOPBACK_SERVER, Reason.CA_MISSING),
)
""",
    "readers/widgets.py": """
from credhealer.core.extension.reader import ANY_TOKEN_FILE, Kind, Reader, Reference

def reference_of(role):
    return Reference(*role["metadata"]["annotations"]["example.test/secret"].split("/"), ("value",))

KIND = Kind("rbac.authorization.k8s.io", "clusterroles", "Widget", is_namespaced=False)
READER = Reader("Widgetry", (KIND,), reference_of, "annotation", refuses=ANY_TOKEN_FILE)
""",
}


@pytest.fixture
def extended(tmp_path):
    package = shutil.copytree(Path(credhealer.__file__).parent, tmp_path / "extended" / "credhealer")
    for name, text in FILES.items():
        (package / "core" / name).write_text(text)
    return {"PYTHONPATH": str(package.parent)}


def test_the_operator_the_agent_and_check_all_follow_a_new_source(site, extended, token_dir, tmp_path):
    def create(name, data, labels):
        always = {LINK: "always"}
        return site.api.create(
            manifests.secret(site.namespace, name, data, labels=labels, annotations=always)
        )

    create("healed", {"admin.conf": eks_kubeconfig()}, {"example.test/healed": "yes"})
    create("expired", {"token": eks_token(-60)}, {"example.test/kind": "token"})
    create("garbled", {"token": b"\xff"}, {"example.test/kind": "token"})
    reported = create("reported", {"token": eks_token()}, {"example.test/kind": "token"})
    create("unrelated", {"token": samples.MARKER}, {"example.test/kind": "other"})
    site.start(command="agent", account="agent", token_dir=token_dir, env=extended)
    site.start(token_dir=token_dir, env=extended)

    site.becomes("healed", "Reloadable", "Linked")
    assert [str(file) for file in token_dir.glob("credhealer-*")] == [site.link("healed", "admin.conf")]
    site.becomes("expired", "Ready", "TokenExpired")
    site.becomes("garbled", "Ready", "Malformed")
    assert site.status("reported")["findings"] == []
    assert "only reported on" in site.becomes("reported", "Reloadable", "OptedOut")["message"]
    assert site.get("Secret", "reported") == reported

    flags = ["check", "-ojson", f"--kubeconfig={site.plane.kubeconfig}", f"--namespace={site.namespace}"]
    with Process([*CREDHEALER, *flags], tmp_path / "check.json", extended) as check:
        assert check.wait() == 1
    assert [item["spec"]["secretName"] for item in json.loads(check.log)["items"]] == [
        "expired",
        "garbled",
        "healed",
        "reported",
    ]
    unextended = json.loads(subprocess.check_output([*CREDHEALER, *flags]))["items"]
    assert [item["status"]["source"] for item in unextended] == ["Kubeconfig"]


def test_a_new_reader_that_rejects_links_gets_a_mirror_in_their_place(site, extended):
    site.lease()
    site.start(env=extended)
    prod = site.linked()
    named = {"example.test/secret": f"{site.namespace}/{prod.secret_name}"}
    metadata = {"name": site.namespace, "annotations": named}
    site.api.create(
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata}
    )

    message = site.becomes(prod.secret_name, "Reloadable", "StrictConsumer")["message"]
    assert f"Widget {site.namespace} reads this Secret, and Widgetry rejects" in message
    assert f"annotation to {prod.secret_name}-mirror" in message
    assert prod.link() is None

    named["example.test/secret"] += "-mirror"
    site.api.patch("ClusterRole", None, site.namespace, {"metadata": metadata})
    wait_for(lambda: site.find("Secret", f"{prod.secret_name}-mirror"), "the mirror")
