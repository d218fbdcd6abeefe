"""Finds the reports on a cluster, whichever tool each Secret is for."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from credhealer.core import names
from credhealer.core.api.reasons import Reason
from credhealer.core.kubeconfig.address import is_loopback_host, parse_address
from credhealer.core.subjects.cluster import secret_name_of
from credhealer.status.reports import Report

Server = tuple[str, int | None, str]


def reports_on(name: str, reports: Sequence[Report], namespaces: Collection[str] | None) -> list[Report]:
    """Returns the reports that go by that name, and the other reports on the same clusters.

    With `namespaces`, the name is looked for only there, and no Cluster is taken from anywhere else.
    """
    nearby = {one.key for one in reports if namespaces is None or one.namespace in namespaces}
    named = {one.key: urls for one in reports if one.key in nearby and (urls := [*_servers_named(name, one)])}
    servers = _identities(url for urls in named.values() for url in urls)
    # A Cluster's report is about that Cluster, even where another names the same server.
    has_cluster = any(one.key in named and one.is_a_clusters for one in reports)
    granted_by = _granting_clusters(reports)

    def belongs(report: Report) -> bool:
        if report.is_a_clusters and (has_cluster or report.key not in nearby):
            return False
        if has_cluster and report.key in granted_by:
            return granted_by[report.key] in named
        return _claimed_cluster(report) in named or bool(servers & _servers(report))

    return [one for one in reports if one.key in named or belongs(one)]


def clusters_of(secrets: Sequence[Report], clusters: Sequence[Report]) -> dict[str, set[str]]:
    """Returns the keys of those clusters that each of the other Secrets is for, by the Secret's key."""
    granted_by, at_server = _granting_clusters(clusters), defaultdict(list)
    for cluster in clusters:
        for server in _servers(cluster):
            at_server[server].append(cluster.key)
    # A server that several Clusters name does not tell which of them is meant.
    only_one_at = {server: keys[0] for server, keys in at_server.items() if len(keys) == 1}
    known = {one.key for one in clusters}

    def owners(secret: Report) -> set[str]:
        if secret.key in granted_by:
            return {granted_by[secret.key]}
        found = (_claimed_cluster(secret), *map(only_one_at.get, _servers(secret)))
        return {key for key in found if key and key in known}

    return {one.key: owners(one) for one in secrets}


def granted_secrets(report: Report) -> list[str]:
    """Returns the keys of the Secrets that grants have made for a Cluster. A taken name is another's."""
    return [
        one.secret for one in report.status.grants or () if one.secret and one.reason != Reason.NAME_TAKEN
    ]


def _granting_clusters(reports: Iterable[Report]) -> dict[str, str]:
    """Returns the key of the Cluster's report, by the key of each grant's Secret."""
    return {secret: report.key for report in reports for secret in granted_secrets(report)}


def _claimed_cluster(report: Report) -> str | None:
    """Returns the key of the Cluster's report that a grant's Secret names, even after the grant has ended.

    Whoever may write the Secret can change that, so it never overrules the Secret's server.
    """
    origin = report.status.granted_by
    if not origin:
        return None
    return f"{origin.cluster_namespace}/{origin.secret_name or secret_name_of(origin.cluster_name)}"


def _servers(report: Report) -> set[Server]:
    return _identities([one.server for one in report.status.credentials or ()] or [report.status.server])


def _servers_named(name: str, report: Report) -> Iterator[str | None]:
    """Yields the server of each of the report's credentials that goes by that name."""
    status = report.status
    if (
        name in (report.name, report.cluster_name, status.registered_as)
        or report.name == name + names.CLUSTER_SECRET_SUFFIX
    ):
        yield None if status.credentials else status.server
    yield from (one.server for one in status.credentials or () if one.key == name)


def _identities(urls: Iterable[str | None]) -> set[Server]:
    return set(filter(None, map(_identity, urls)))


def _identity(url: str | None) -> Server | None:
    """Returns the host, port and path that identify a server, or None if many clusters can share them."""
    address = parse_address(url or "")
    if not address or address.private_path or is_loopback_host(address.host):
        return None
    if address.host.startswith("kubernetes.default"):
        return None
    return address.host, address.port or 443, address.shown.partition("://")[2].partition("/")[2].rstrip("/")
