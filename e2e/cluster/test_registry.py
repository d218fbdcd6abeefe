"""What `make release` builds, and an install of it from a registry."""

import json
import shutil
import subprocess

import yaml

from credhealer import __version__
from e2e.cluster import DIST, pods, registry
from e2e.cluster.release import Release, pushed_chart, pushed_image
from e2e.packaging import Dist, artifacts, image


def test_one_helm_install_from_the_registry_runs_the_pinned_image(api, scene):
    namespace = scene.namespace("fleet")
    provider, capi = scene.provider(namespace, "prod"), scene.consumer(namespace)
    release = Release(api, scene.namespace("credhealer"), chart=pushed_chart())

    release.deploy("install", replicas=1, namespaces=[namespace], consumers={"extra": [capi.reference]})

    (operator,), wired = release.pods(), capi.wait_for_pod(wired=True)
    assert pushed_image().endswith(f"@{image.digest_of(DIST.image)}")
    assert operator["spec"]["containers"][0]["image"] == pushed_image()
    assert pushed_image() in [container["image"] for container in wired["spec"]["containers"]]
    assert release.metric(operator, "credhealer_build_info", version=__version__) == 1
    provider.wait_for_condition("Reloadable", "Linked")


def test_the_checksums_cover_every_file_as_it_was_pushed():
    check = ["sha256sum", "--check", DIST.checksums]
    said = subprocess.run(check, cwd=DIST.folder, check=True, capture_output=True, text=True).stdout
    assert said.splitlines() == [
        f"{file.name}: OK" for file in (DIST.wheel, DIST.chart, DIST.image, DIST.sbom)
    ]


def test_the_sbom_lists_what_the_image_holds():
    listed = {(one["name"], one.get("versionInfo")) for one in json.loads(DIST.sbom.read_text())["packages"]}
    assert ("credhealer", __version__) in listed
    assert {"kopf", "kubernetes", "cryptography", "python"} <= {name for name, _ in listed}
    assert "pytest" not in {name for name, _ in listed}


def test_a_registry_on_loopback_needs_no_certificate(tmp_path):
    dist = Dist(shutil.copytree(DIST.folder, tmp_path / "dist"))
    with registry.running("127.0.0.1", tls=False) as address:
        install = artifacts.push(dist, f"{address}/team")
        values = yaml.safe_load(pods.run("helm", "show", "values", *install.split()[3:]))

    assert values["image"]["repository"] == f"{address}/team/credhealer"
    assert values["image"]["digest"] == image.digest_of(dist.image)
