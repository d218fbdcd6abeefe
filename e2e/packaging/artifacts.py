"""Builds the files of a release, and pushes its image and its chart."""

import hashlib
import ipaddress
import shutil
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from credhealer import __version__
from e2e import ROOT
from e2e.packaging import LOADED_REPOSITORY, Dist, image, run
from e2e.tools import tool


def build(dist: Dist, base: str | None) -> None:
    dist.folder.mkdir(parents=True, exist_ok=True)
    for outdated in (dist.checksums, dist.pushed):
        outdated.unlink(missing_ok=True)
    try:
        image.build(ROOT, f"{LOADED_REPOSITORY}:{__version__}", dist.image, base)
    except ChildProcessError as failure:
        remedy = (
            f"If the base cannot be pulled, name another with BASE_IMAGE=. BASE_IMAGE={image.STAND_IN} "
            "makes one with no registry, which is fit for trying and not for production."
        )
        raise ChildProcessError(f"{failure}\n{remedy}") from None
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", f"--outdir={dist.folder}", ROOT)
    about = ["--source-name=credhealer", f"--source-version={__version__}"]
    scan = ["scan", f"oci-archive:{dist.image}", *about, f"--output=spdx-json={dist.sbom}"]
    run(tool("syft"), *scan, env={"SYFT_CHECK_FOR_APP_UPDATE": "false"})
    package_chart(dist, LOADED_REPOSITORY)
    _write_checksums(dist)


def push(dist: Dist, registry: str) -> str:
    """Returns the command that installs it. The image goes first, so that no chart names a missing one."""
    repository, digest = f"{registry}/credhealer", image.digest_of(dist.image)
    plain = ["--plain-http"] if _is_loopback(registry) else []
    source = ["--from-oci-layout", f"{dist.image}@{digest}"]
    run(tool("oras"), "cp", *source, f"{repository}:{__version__}", *["--to-plain-http"] * len(plain))
    package_chart(dist, repository, digest)
    _write_checksums(dist)
    run(tool("helm"), "push", dist.chart, f"oci://{registry}/charts", *plain)
    chart = f"{registry}/charts/credhealer"
    chart_digest = run(tool("oras"), "resolve", f"{chart}:{__version__}", *plain).strip()
    dist.pushed.write_text(f"{repository}@{digest}\n{chart}@{chart_digest}\n")
    return " ".join([f"helm install credhealer oci://{chart} --version {__version__}", *plain])


def package_chart(dist: Dist, repository: str, digest: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        chart = Path(shutil.copytree(ROOT / "charts" / "credhealer", Path(scratch, "credhealer")))
        # As text, since `helm show values` is read for its comments. The operator's image comes first.
        values = (chart / "values.yaml").read_text()
        values = values.replace("repository: credhealer\n", f'repository: "{repository}"\n', 1)
        (chart / "values.yaml").write_text(values.replace('digest: ""\n', f'digest: "{digest}"\n', 1))
        if digest:
            with (chart / "Chart.yaml").open("a") as metadata:
                metadata.write(f"annotations:\n  credhealer.io/image-digest: {digest}\n")
        versions = [f"--version={__version__}", f"--app-version={__version__}"]
        run(tool("helm"), "package", chart, *versions, f"--destination={dist.folder}")


def _write_checksums(dist: Dist) -> None:
    files = (dist.wheel, dist.chart, dist.image, dist.sbom)
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    dist.checksums.write_text("".join(lines))


def _is_loopback(registry: str) -> bool:
    """Such a registry is spoken to in plain HTTP, as container engines do."""
    host = urlsplit(f"//{registry}").hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
