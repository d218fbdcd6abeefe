"""Finds every report on one cluster, whichever tool each Secret is for."""

from collections.abc import Iterator

from credhealer.core import names
from credhealer.core.kubeconfig.address import is_loopback_host, parse_address
from credhealer.status.reports import Report

Server = tuple[str, int | None, str]


def reports_on(name: str, reports: list[Report]) -> list[Report]:
    """Returns the reports that go by that name, and those that are for the same servers."""
    named = [(report, list(_servers_named(name, report))) for report in reports]
    servers = {_identity(url) for _, urls in named for url in urls} - {None}
    # A Cluster's report is about that Cluster, even where another names the same server.
    has_cluster = any(urls and _cluster(report) for report, urls in named)
    return [
        report
        for report, urls in named
        if urls
        or (servers & set(map(_identity, _servers(report))) and not (has_cluster and _cluster(report)))
    ]


def _cluster(report: Report) -> str | None:
    name: str | None = report.manifest.get("spec", {}).get("clusterName")
    return name


def _servers(report: Report) -> list[str | None]:
    return [one.server for one in report.status.credentials or ()] or [report.status.server]


def _servers_named(name: str, report: Report) -> Iterator[str | None]:
    """Yields the server of each of the report's credentials that goes by that name."""
    status, cluster = report.status, _cluster(report)
    if (
        name in (report.name, cluster, status.registered_as)
        or report.name == name + names.CLUSTER_SECRET_SUFFIX
    ):
        yield None if status.credentials else status.server
    yield from (one.server for one in status.credentials or () if one.key == name)


def _identity(url: str | None) -> Server | None:
    """Returns the host, port and path that identify a server, or None if many clusters can share them."""
    address = parse_address(url or "")
    if not address or address.private_path or is_loopback_host(address.host):
        return None
    if address.host.startswith("kubernetes.default"):
        return None
    return address.host, address.port or 443, address.shown.partition("://")[2].partition("/")[2].rstrip("/")
