"""Finds the programs that the tests run, and fetches or builds those that are missing.

python -m e2e.tools test | demo | stack | NAME...
"""

import asyncio
import fcntl
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from e2e import ROOT

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("E2E_CACHE") or _USER_CACHE / "credhealer").absolute()
GO_MODULE = ROOT / "e2e" / "go"
GO_PROGRAMS = ("kubeclient", "capiconsumer", "fluxloader")
CLUSTER_API = "sigs.k8s.io/cluster-api"
# Other projects' controllers, by import path. Each has a module in e2e/go/controllers, to keep its versions.
CONTROLLERS = {
    "cluster-api": f"{CLUSTER_API}/core",
    "aws-provider": "sigs.k8s.io/cluster-api-provider-aws/v2",
    "kustomize-controller": "github.com/fluxcd/kustomize-controller",
    "argocd": "github.com/argoproj/argo-cd/v3/cmd",
    "helm-controller": "github.com/fluxcd/helm-controller",
    "istiod": "istio.io/istio/pilot/cmd/pilot-discovery",
    "kueue": "sigs.k8s.io/kueue/cmd/kueue",
    "clusterctl": f"{CLUSTER_API}/cmd/clusterctl",
}
PEER = "gardener"  # its token requestor, which the benchmark times, and so builds with every optimisation
_UNOPTIMISED = "-N -l"  # no benchmark runs the controllers


class MissingTool(Exception):
    """Says which program could not be had, and what to do."""


class ToolsDisabled(MissingTool):
    """A program was asked for while E2E_NO_TOOLS is set, as it is in `make unit`."""


class Source(NamedTuple):
    package: str  # on conda-forge
    oldest: tuple[int, int] | None = None  # an installed copy serves from this version on; None: never
    version_args: tuple[str, ...] = ("--version",)
    program: str | None = None  # its name in the package, if that is not the tool's name


class Controller(NamedTuple):
    """One release of another project's controller."""

    manager: Path
    config: Path  # its manifests, for kustomize
    version: str


_CHOSEN_KUBERNETES = os.environ.get("E2E_KUBERNETES")
# It brings kubelet, kubeadm and kube-proxy.
_SERVER = f"kubernetes-server={_CHOSEN_KUBERNETES or '1.34.3'}"
SOURCES = {
    "etcd": Source("etcd=3.4.16", (3, 4)),
    "kube-apiserver": Source(_SERVER, (1, 31)),
    "kube-controller-manager": Source(_SERVER, (1, 34)),
    "kube-scheduler": Source(_SERVER, (1, 34)),
    "kube-proxy": Source(_SERVER, (1, 34)),
    "kubelet": Source(_SERVER, (1, 34)),
    "kubeadm": Source(_SERVER, (1, 34), ("version", "--output=short")),
    "kubectl": Source("kubernetes-client=1.34.3", (1, 33), ("version", "--client")),
    "coredns": Source("coredns=1.8.4", (1, 8)),
    "kind": Source("kubernetes-kind=0.31.0", (0, 30)),
    "helm": Source("kubernetes-helm=4.2.0", (4, 0), ("version", "--short")),
    # The last line of Helm that prints no hook's log, so a newer installed copy must not stand in for it.
    "helm3": Source("kubernetes-helm=3.17.3", program="helm"),
    "sops": Source("go-sops=3.13.1", (3, 10), ("--version", "--disable-version-check")),
    "go": Source("go-nocgo=1.26.3", (1, 26), ("version",)),
    "tofu": Source("opentofu=1.11.5", (1, 9)),
    "actionlint": Source("actionlint=1.7.12", (1, 7)),
    "redis-server": Source("redis-server=7.2", (6, 2)),
    "oras": Source("oras=1.2.3", (1, 2), ("version",)),
    "syft": Source("syft=1.44.0", (1, 20)),
    "terraform-provider-helm": Source("terraform-provider-helm=3.1.2"),
    "terraform-provider-kubernetes": Source("terraform-provider-kubernetes=3.1.0"),
}
# Each with the Debian package that has it.
INSTALLED_ONLY = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "buildah": "buildah",
    "docker-registry": "docker-registry",
}

_DEMO = ("etcd", "kube-apiserver", "kubectl", "helm", "kubeclient")
GROUPS = {
    "demo": _DEMO,
    "test": (
        *_DEMO,
        "kube-controller-manager",
        "helm3",
        "sops",
        "actionlint",
        "tofu",
        "terraform-provider-kubernetes",
        *GO_PROGRAMS,
    ),
    "stack": (
        "etcd",
        "kube-apiserver",
        "kubectl",
        "helm",
        "prometheus",
        "prometheus-alertmanager",
        "cluster-api",
        "aws-provider",
        "kustomize-controller",
    ),
}


@functools.cache
def tool(name: str) -> Path:
    """A program of SOURCES, INSTALLED_ONLY, GO_PROGRAMS or CONTROLLERS, or the PEER."""
    if os.environ.get("E2E_NO_TOOLS"):
        raise ToolsDisabled(f"It needs {name}, and E2E_NO_TOOLS is set. `make test` runs it.")
    if name in GO_PROGRAMS:
        return _built(name, GO_MODULE, f"./{name}", "-l")
    if name == PEER:
        return _built(name, GO_MODULE / "controllers" / name, f"./{name}", "")
    if name in CONTROLLERS:
        return _built(name, GO_MODULE / "controllers" / name, CONTROLLERS[name], _UNOPTIMISED)
    if name in INSTALLED_ONLY:
        if found := shutil.which(name):
            return Path(found)
        raise MissingTool(f"{name} is not on the PATH. Install it: apt-get install {INSTALLED_ONLY[name]}.")
    if name not in SOURCES:
        known = ", ".join([*GROUPS, *SOURCES, *INSTALLED_ONLY, *GO_PROGRAMS, *CONTROLLERS, PEER])
        raise MissingTool(f"There is no tool called {name!r}. Choose from {known}.")
    return _installed(name) or _fetched(name)


@functools.cache
def module_folder(path: str, required_by: str) -> Path:
    """Where Go has unpacked a module, manifests included, at the version in controllers/<required_by>."""
    return Path(_download(path, GO_MODULE / "controllers" / required_by)["Dir"])


def cluster_api(version: str | None = None) -> Controller:
    """The pinned release, or another, such as "1.13.6", which gets a module of its own in the cache."""
    # 1.14 moved the manager into core/, and the API types into a module that has to be named too.
    is_split = version is None or int(_whole(version, "Cluster API").split(".")[1]) >= 14
    subfolder, companions = ("/core", [f"{CLUSTER_API}/api"]) if is_split else ("", [])
    package, module = CLUSTER_API + subfolder, GO_MODULE / "controllers" / "cluster-api"
    if version:
        module = _module_with("cluster-api", _whole(version, "Cluster API"), [package, *companions])
    found = _download(CLUSTER_API, module)
    config = Path(f"{found['Dir']}{subfolder}/config/default")
    return Controller(_built("cluster-api", module, package, _UNOPTIMISED), config, found["Version"])


def flux(version: str | None = None) -> Controller:
    """Flux's kustomize-controller: the pinned release, or another, such as "1.9.6"."""
    name = "kustomize-controller"
    package, module = CONTROLLERS[name], GO_MODULE / "controllers" / name
    if version:
        module = _module_with(name, _whole(version, name), [package, f"{package}/api"])
    found = _download(package, module)
    return Controller(
        _built(name, module, package, _UNOPTIMISED), Path(found["Dir"], "config"), found["Version"]
    )


def published_versions(module: str) -> list[str]:
    return _go(ROOT, "list", "-m", "-versions", module).split()[1:]


def _whole(version: str, project: str) -> str:
    if parts := re.fullmatch(r"v?(\d+\.\d+\.\d+(-[a-z0-9.]+)?)", version):
        return parts[1]
    raise MissingTool(f"{version!r} is not a version of {project}. Give all three numbers, as in 1.13.6.")


def _module_with(name: str, version: str, packages: Sequence[str]) -> Path:
    """Returns a module in the cache that requires that version, with the replacements of the pinned one."""
    module = CACHE / "modules" / f"{name}-{version}"
    with _once(module / ".complete", module.name) as needed:
        if needed:
            pinned = (GO_MODULE / "controllers" / name / "go.mod").read_text()
            replacements = re.findall(r"^replace .* => .*\n", pinned, re.MULTILINE)
            module.mkdir(parents=True, exist_ok=True)
            (module / "go.mod").write_text("".join([f"module {name}\n", *replacements]))
            _go(module, "get", *(f"{package}@v{version}" for package in packages))
            (module / ".complete").touch()
    return module


def provider_mirror(name: str) -> Path:
    """A folder for `tofu init -plugin-dir` that holds that provider."""
    return next(p for p in tool(f"terraform-provider-{name}").parents if p.name == "hashicorp").parent.parent


def provider_source(name: str) -> str:
    """The address under which `provider_mirror` has it."""
    folder = next(provider_mirror(name).glob(f"*/hashicorp/{name}"))
    return "/".join(folder.parts[-3:])


def conda_prefix(*packages: str) -> Path:
    """A folder in which these conda-forge packages, such as "python=3.12", are installed."""
    prefix = CACHE / "tools" / re.sub(r"[^\w.]+", "-", "+".join(packages))
    with _once(prefix / ".complete", prefix.name) as needed:
        if needed:
            _say(f"Fetching {', '.join(packages)} from conda-forge into {CACHE}")
            shutil.rmtree(prefix, ignore_errors=True)
            # In a process of its own, since the caller may be running an event loop.
            install = "import sys; from e2e.tools import _install; _install(sys.argv[1], sys.argv[2:])"
            done = subprocess.run([sys.executable, "-c", install, prefix, *packages], cwd=ROOT)
            if done.returncode:
                raise MissingTool(
                    f"Could not fetch {', '.join(packages)} from conda-forge. "
                    "Check the network, or put its programs on the PATH."
                )
            (prefix / ".complete").touch()
    return prefix


def _install(prefix: str, packages: Sequence[str]) -> None:
    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=CACHE / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down


def _installed(name: str) -> Path | None:
    source = SOURCES[name]
    if _CHOSEN_KUBERNETES and source.package == _SERVER:
        return None
    for folders in (os.environ.get("KUBEBUILDER_ASSETS"), os.environ.get("PATH")):
        found = shutil.which(name, path=folders) if folders else None
        # The Google Cloud SDK's kubectl is a dispatcher that picks another kubectl on each call.
        if not found or not source.oldest or "google-cloud-sdk" in Path(found).resolve().parts:
            continue
        said = subprocess.run([found, *source.version_args], capture_output=True, text=True, cwd="/")
        version = re.search(r"(\d+)\.(\d+)", said.stdout)
        if version and (int(version[1]), int(version[2])) >= source.oldest:
            return Path(found).absolute()
    return None


def _fetched(name: str) -> Path:
    prefix = conda_prefix(SOURCES[name].package)
    if name.startswith("terraform-provider-"):
        return next(path for path in prefix.glob(f"**/hashicorp/**/{name}*") if path.is_file())
    return prefix / "bin" / (SOURCES[name].program or name)


def _built(name: str, module: Path, package: str, shortcuts: str) -> Path:
    # Inlining and debug information take much of a cold build's time and change no behaviour.
    flags = ["-trimpath", "-buildvcs=false", f"-gcflags=all={shortcuts} -dwarf=false", "-ldflags=-s -w"]
    sources = [module / "go.mod", module / "go.sum", *sorted((module / name).glob("*.go"))]
    digest = hashlib.sha256(repr([flags, [path.read_bytes() for path in sources]]).encode()).hexdigest()
    binary = CACHE / "go" / digest[:16] / name
    # One lock for all: the programs share most packages, which parallel builds would each compile.
    with _once(binary, "go") as needed:
        if needed:
            _say(f"Building {name}; a first build takes minutes")
            partial = binary.with_suffix(".partial")
            _go(module, "build", *flags, "-o", str(partial), package)
            partial.rename(binary)
    return binary


def _download(path: str, module: Path) -> dict[str, str]:
    """Returns what Go says of a required module once it has unpacked it, such as its Dir and Version."""
    return dict(json.loads(_go(module, "mod", "download", "-json", path)))


def _go(module: Path, *args: str) -> str:
    environment = os.environ | {"CGO_ENABLED": "0", "GOGC": "400", "GOWORK": "off"}
    environment["GOTOOLCHAIN"] = "auto"  # Argo CD needs a newer Go, which Go then fetches
    environment.pop("GOROOT", None)  # it may belong to a Go that was too old
    done = subprocess.run([tool("go"), *args], cwd=module, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise MissingTool(f"`go {args[0]}` failed in {module}: see Go's message. {done.stdout[:1000]}")
    return done.stdout


@contextmanager
def _once(result: Path, lock_name: str) -> Iterator[bool]:
    """Yields whether `result` has still to be made, and if so holds a lock against other processes."""
    if result.exists():
        yield False
        return
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    with (CACHE / "locks" / lock_name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield not result.exists()


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def prefetch(names: Sequence[str]) -> None:
    """Gets each tool or group of tools."""
    for name in names:
        for member in GROUPS.get(name, (name,)):
            tool(member)


if __name__ == "__main__":
    try:
        prefetch(sys.argv[1:] or sys.exit(__doc__))
    except MissingTool as missing:
        sys.exit(str(missing))
