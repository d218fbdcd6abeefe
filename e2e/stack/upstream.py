"""The manifests of the real controllers, read from their Go modules."""

from pathlib import Path

import yaml

from e2e.local.manifests import Manifest
from e2e.tools import module_folder

_MODULES = {
    "aws-provider": "sigs.k8s.io/cluster-api-provider-aws/v2",
    "source-controller": "github.com/fluxcd/source-controller",
}


def download() -> None:
    for name in _MODULES:
        folder(name)


def folder(name: str) -> Path:
    return module_folder(_MODULES[name], name)


def documents(text: str) -> list[Manifest]:
    return [document for document in yaml.load_all(text, Loader=yaml.CSafeLoader) if document]


def crds(name: str) -> list[Manifest]:
    return crds_in(folder(name) / "config")


def crds_in(config: Path) -> list[Manifest]:
    files = sorted((config / "crd/bases").glob("*.yaml"))
    return [crd for file in files for crd in documents(file.read_text())]
