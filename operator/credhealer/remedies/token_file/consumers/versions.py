"""Which releases of Cluster API and its providers accept a link. This is the only copy of that rule.

Cluster API's ClusterCache refuses a kubeconfig that has a `tokenFile`. The refusal came in patch releases,
and a provider that embeds ClusterCache takes it up under its own version numbers.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from credhealer.core.api.metadata import label
from credhealer.core.facts import Subject
from credhealer.remedies.token_file.consumers.deployments import PROVIDER_LABEL, Consumer
from credhealer.remedies.token_file.consumers.wiring import Manifest, consumer_container, named

Version = tuple[int, ...]  # major, minor, and perhaps patch

ISSUE_TOKENS = "set the chart's issuing.enabled=true and webhook.enabled=true"
_REMEDY = f"To heal with an issued token instead, {ISSUE_TOKENS}."
_TAG = re.compile(r":v?([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?[^/:]*$")
_LONGEST_IMAGE = 512


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def version_in(image: str) -> Version:
    """Returns the version in the image's tag. It is empty if there is no tag, or the tag is no version."""
    tag = _TAG.search(image.partition("@")[0])
    return tuple(int(part) for part in tag.groups() if part) if tag else ()


class Project(NamedTuple):
    """A project whose controllers lose a cluster if their ClusterCache refuses its kubeconfig."""

    title: str
    # The last release of each line that is known to accept a link. So do all of the lines before the first.
    last_accepting: tuple[Version, ...]
    # The name and the provider label of each Deployment. The first is the one that the project cannot lack.
    controllers: tuple[tuple[str, str], ...]
    preset: str  # the chart's value that names those Deployments as consumers
    control_plane: str = ""  # the only kind of control plane whose clusters it would lose; empty for all

    @property
    def known_versions(self) -> str:
        *others, last = (f"{dotted(one[:2])} up to {dotted(one)}" for one in self.last_accepting)
        return f"{', '.join(others)}, {last} and older release lines"

    def accepts(self, version: Version) -> bool:
        """Returns whether that version is known to accept a link. A tag such as v1.14 may be any patch."""
        line = version[:2]
        is_listed = len(version) == 3 and any(
            line == last[:2] and version <= last for last in self.last_accepting
        )
        return is_listed or () < line < self.last_accepting[0][:2]

    def connects_to(self, subject: Subject) -> bool:
        control_plane = (subject.cluster and subject.cluster.control_plane) or subject.producer
        return subject.cluster_name is not None and self.control_plane in (
            "",
            (control_plane or "").partition("/")[0],
        )


CLUSTER_API = Project(
    "Cluster API",
    ((1, 13, 7), (1, 14, 3)),
    (
        ("capi-controller-manager", "cluster-api"),
        ("capi-kubeadm-bootstrap-controller-manager", "bootstrap-kubeadm"),
        ("capi-kubeadm-control-plane-controller-manager", "control-plane-kubeadm"),
    ),
    "consumers.clusterAPI.enabled",
)
# It lists the Nodes of an AzureASOManagedMachinePool through ClusterCache. 1.26.2 embeds Cluster API 1.13.8.
AZURE = Project(
    "the Azure provider",
    ((1, 26, 1), (1, 27, 1), (1, 28, 1)),
    (("capz-controller-manager", "infrastructure-azure"),),
    "consumers.presets.azure",
    "AzureASOManagedControlPlane",
)
# The other providers with a ClusterCache use it only for their own clusters, which have client certificates.
PROJECTS = (CLUSTER_API, AZURE)
DEFAULT_CEILING = CLUSTER_API.last_accepting[-1][:2]
# This Deployment ships with the Azure provider and has its label, but runs no ClusterCache.
_NO_CLUSTER_CACHE = "azureserviceoperator-controller-manager"


class Manager(NamedTuple):
    """One controller of a project, with the image that decides whether it accepts a link."""

    consumer: Consumer
    project: Project
    is_main: bool  # it is the first of the project's controllers
    image: str

    @property
    def is_core(self) -> bool:
        return self.is_main and self.project is CLUSTER_API

    @property
    def version(self) -> Version:
        return version_in(self.image)

    def refusal(self, ceiling: Version = ()) -> str:
        """Returns why this controller must not meet a link, and the remedy. It is empty if it may.

        `ceiling` is `--max-capi-version`, in which 1.14 covers each of that line's patch releases.
        """
        project, version = self.project, self.version
        what = f"{self.consumer} is {project.title} {dotted(version)}"
        if not project.accepts(version):
            if len(version) < 3:
                what = f"{self.consumer} is {project.title}, with no full version in its image tag"
            return (
                f"{what}. Only these are known to accept a kubeconfig that names a token file: "
                f"{project.known_versions}. {_REMEDY}"
            )
        if project is CLUSTER_API and version[: len(ceiling)] > ceiling:
            return (
                f"{what}, which is newer than the chart's consumers.clusterAPI.maxVersion, {dotted(ceiling)} "
                f"(--max-capi-version). {_REMEDY}"
            )
        return ""

    @property
    def upgrade_warning(self) -> str:
        """What its user must know while it accepts a link."""
        return (
            f"{self.consumer} is {self.project.title} {dotted(self.version)}. Token files work only with "
            f"{self.project.known_versions}, so an upgrade can end them, even to a patch release. Before you "
            f"upgrade, {ISSUE_TOKENS}."
        )


def manager_of(consumer: Consumer, deployment: Manifest, pods: Iterable[Manifest] = ()) -> Manager | None:
    """Returns the workload as a Manager, or None if it is no controller of these projects or is being
    deleted.

    During a rollback, an old pod may still run a version that refuses links. That image then counts.
    """
    if consumer.name == _NO_CLUSTER_CACHE or "deletionTimestamp" in deployment["metadata"]:
        return None
    for project in PROJECTS:
        for position, (name, provider) in enumerate(project.controllers):
            # clusterctl sets the label from the name that its user gave the provider, so either may tell.
            if consumer.name == name or label(deployment, PROVIDER_LABEL) == provider:
                container = consumer_container(deployment, consumer.container) or {}
                running = (named(pod["spec"]["containers"], container.get("name", "")) for pod in pods)
                # Admission may replace a pod's tag with a digest, so a pod with no version tells nothing.
                versioned = (one["image"] for one in running if one and len(version_in(one["image"])) == 3)
                refusing = (image for image in versioned if not project.accepts(version_in(image)))
                image = next(refusing, container.get("image", ""))
                return Manager(consumer, project, position == 0, image[-_LONGEST_IMAGE:])
    return None


class Managers(NamedTuple):
    """The controllers that serve one namespace, and what their versions mean for its links."""

    seen: tuple[Manager, ...] = ()
    # Whether the operator may list Deployments in all namespaces. None in `check`, which cannot tell.
    has_searched: bool | None = None
    ceiling: Version = ()

    @property
    def core_image(self) -> str:
        """The image of Cluster API's core controller, or of each if there are several. Empty if unknown."""
        return " ".join(sorted({one.image for one in self.seen if one.is_core}))[:_LONGEST_IMAGE]

    def refusal(self, subject: Subject) -> str:
        """Returns why one of the controllers must not meet a link in this Secret, or "" if all may."""
        refusals = (one.refusal(self.ceiling) for one in self.seen if one.project.connects_to(subject))
        return next(filter(None, refusals), "")

    def doubt(self, subject: Subject) -> str:
        """Returns why this Secret gets no link although no controller is seen to object, or "" if it may."""
        cluster = subject.cluster
        # A Cluster that reports on its connection proves that a Cluster API exists, even if we find none.
        if not cluster or self.has_searched is None or (self.has_searched and cluster.is_connected is None):
            return ""
        for project in PROJECTS:
            is_seen = any(one.is_main and one.project is project for one in self.seen)
            if project.connects_to(subject) and not is_seen:
                return _unknown_version(project, self.has_searched)
        return ""

    def upgrade_warning(self, subject: Subject) -> str:
        return next((one.upgrade_warning for one in self.seen if one.is_core and subject.cluster_name), "")


def _unknown_version(project: Project, has_searched: bool) -> str:
    cause = (
        "no Deployment of it was found, which is normal during `clusterctl upgrade`. If this persists, add "
        "its Deployment to the chart's consumers.extra"
        if has_searched
        else "the operator may not list Deployments. To let it see the version, set the chart's "
        f"{project.preset}=true or consumers.findProviders=always"
    )
    return (
        f"Some releases of {project.title} refuse a kubeconfig that names a token file, and its version is "
        f"unknown: {cause}. {_REMEDY}"
    )
