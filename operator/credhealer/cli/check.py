"""`credhealer check`: says what is wrong with kubeconfigs, in files or in a cluster. It writes nothing."""

import asyncio
import json
import sys
import time
from collections.abc import Sequence

import click
from click.core import ParameterSource

from credhealer import logs
from credhealer.check.files import scan as scan_files
from credhealer.check.rows import judged
from credhealer.check.table import table
from credhealer.cli.options import NAMESPACE, access_options, log_options, option
from credhealer.core.models import credential_health
from credhealer.errors import CannotRun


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
    # Unless it is to be probed, a kubeconfig is dropped once it is read: a fleet's would fill memory.
    if files:
        _refuse_cluster_flags()
        rows = judged(scan_files(files, keep_kubeconfigs=probe), {}, probe)
    else:
        from credhealer.check.cluster import scan  # the API client takes longer to import than all else

        scanning = scan(kubeconfig, context, None if all_namespaces else namespaces, keep_kubeconfigs=probe)
        rows = judged(*asyncio.run(scanning), probe)
    if output == "json":
        items = [credential_health(*row) for row in rows]
        click.echo(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))
    elif rows:
        click.echo(table(rows, time.time()))
    if not rows:
        click.echo(_nothing_found(files, all_namespaces), err=True)
    sys.exit(0 if all(row.is_ready for row in rows) else 1)


def _refuse_cluster_flags() -> None:
    source = click.get_current_context().get_parameter_source
    for name, flag in (("namespaces", "-n"), ("all_namespaces", "-A"), ("context", "--context")):
        if source(name) is ParameterSource.COMMANDLINE:
            raise CannotRun(f"{flag} is for reading a cluster: give either it or files.")


def _nothing_found(files: Sequence[str], all_namespaces: bool) -> str:
    if files:
        return (
            "No kubeconfig was found in these manifests. A Secret with a cluster-name label counts only "
            "if it is named <cluster>-kubeconfig, and a provider's <cluster>-user-kubeconfig is for people."
        )
    wider = "" if all_namespaces else ", or look in every namespace with -A"
    return f"No Cluster's kubeconfig was found. Label other Secrets credhealer.io/watch=true{wider}."
