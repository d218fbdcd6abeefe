"""`credhealer check`: says what is wrong with kubeconfigs, in files or in a cluster. It writes nothing."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from typing import IO

import click
from click.core import ParameterSource

from credhealer import logs
from credhealer.check.table import Row, table
from credhealer.cli.options import NAMESPACE, CannotRun, access_options, log_options, option
from credhealer.core.api.text import printable
from credhealer.core.facts import Subject
from credhealer.core.health.verdict import judge
from credhealer.core.models import Status, Verdict, credential_health
from credhealer.core.subjects.files import Found, found_in_files
from credhealer.core.subjects.manifests import MANIFEST_LIMITS


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE... | -]")
@option(
    "--namespace",
    "-n",
    "namespaces",
    type=NAMESPACE,
    multiple=True,
    help="Check the Secrets in this namespace; repeatable. Default: the context's.",
)
@option("--all-namespaces", "-A", is_flag=True, help="Check the Secrets in every namespace.")
@option("--output", "-o", type=click.Choice(["table", "json"]), default="table")
@option("--probe", is_flag=True, help="Also send each credential to its own server, in one request.")
@access_options
@log_options
def check(
    files: tuple[str, ...],
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    output: str,
    probe: bool,
    kubeconfig: str | None,
    context: str | None,
    log_level: str,
    log_format: str,
) -> None:
    """Say what is wrong with kubeconfigs, and what to do.

    A FILE holds a kubeconfig, or manifests of Secrets and Clusters; - is standard input. With no FILE it
    reads the cluster. It exits 0 if all are Ready, 1 if any is not, and 2 if it could not run.
    """
    logs.configure(log_level, log_format)
    reported: dict[tuple[str, str], Status] = {}
    if files:
        _refuse_cluster_flags()
        # Unless it is to be probed, a kubeconfig is dropped once it is read: a fleet's would fill memory.
        found = [each if probe else Found(each.subject, None) for each in found_in_files(_read(files))]
    else:
        from credhealer.check.cluster import scan  # the API client takes longer to import than all else

        found, reported = scan(kubeconfig, context, namespaces, all_namespaces, keep_kubeconfigs=probe)
    found.sort(key=lambda each: (each.subject.namespace, each.subject.name))
    reachable: Sequence[Verdict | None] = [None] * len(found)
    if probe:
        from credhealer.check.probing import probe_all

        reachable = probe_all([each.kubeconfig for each in found])
    now = time.time()
    rows = [
        _row(subject, now, reported.get((subject.namespace, subject.name)), verdict)
        for (subject, _), verdict in zip(found, reachable, strict=True)
    ]
    if output == "json":
        items = [credential_health(*row) for row in rows]
        click.echo(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))
    elif rows:
        click.echo(table(rows, now))
    if not rows:
        click.echo(_nothing_found(files, all_namespaces), err=True)
    sys.exit(0 if all(row.is_ready for row in rows) else 1)


def _row(subject: Subject, now: float, previous: Status | None, reachable: Verdict | None) -> Row:
    status = judge(subject, now, previous, reachable=reachable)
    # A file has no UID to key them with, so a weak password could be guessed from them.
    status.fingerprints = None
    return Row(subject, status)


def _refuse_cluster_flags() -> None:
    source = click.get_current_context().get_parameter_source
    for name, flag in (("namespaces", "-n"), ("all_namespaces", "-A"), ("context", "--context")):
        if source(name) is ParameterSource.COMMANDLINE:
            raise CannotRun(f"{flag} is for reading a cluster: give either it or files.")


def _read(paths: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for path in dict.fromkeys(paths):
        name = "stdin" if path == "-" else click.format_filename(path)
        try:
            with click.open_file(path, "rb") as file:
                raw = _up_to_the_limit(file)
        except FileNotFoundError:
            raise CannotRun(f"The file {printable(name)} does not exist: check its path.") from None
        except IsADirectoryError:
            raise CannotRun(f"{printable(name)} is a folder: name the files in it.") from None
        except OSError as error:
            cause = error.strerror or "no cause given"
            raise CannotRun(
                f"The file {printable(name)} cannot be read ({cause}): check its path and permissions."
            ) from None
        yield name, raw


def _up_to_the_limit(file: IO[bytes]) -> bytes:
    """In pieces, since asking for the whole limit at once would reserve that much memory."""
    raw = bytearray()
    while len(raw) <= MANIFEST_LIMITS.size and (piece := file.read(1024 * 1024)):
        raw += piece
    return bytes(raw)


def _nothing_found(files: Sequence[str], all_namespaces: bool) -> str:
    if files:
        return (
            "No kubeconfig was found in these manifests. A Secret with a cluster-name label counts only "
            "if it is named <cluster>-kubeconfig, and a provider's <cluster>-user-kubeconfig is for people."
        )
    wider = "" if all_namespaces else ", or look in every namespace with -A"
    return f"No Cluster's kubeconfig was found. Label other Secrets credhealer.io/watch=true{wider}."
