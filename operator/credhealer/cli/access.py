"""`credhealer access`."""

import asyncio
import gc
import json
import sys
import time

import click

from credhealer.cli.options import CLUSTER_NAME, access_options, option, scope_options


@click.command()
@click.argument("name", required=False, type=CLUSTER_NAME)
@scope_options("Show the Clusters")
@option("--output", "-o", type=click.Choice(["table", "json"]), default="table")
@access_options
def access(
    name: str | None,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """List credhealer's accounts in workload clusters, with their rights and expiry. It reads no Secret.

    With the NAME of a Cluster or a Secret, it looks in all namespaces unless you give -n. It exits 0 if all
    is well, 1 if an account has failed or the list may be out of date, and 2 if it could not run.
    """
    gc.disable()  # every report is kept until the end, so collecting would cost seconds and free nothing
    # Imported here, so that --help does not wait for the client.
    from credhealer.status.accounts import list_access
    from credhealer.status.accounts_text import table

    listing = asyncio.run(list_access(kubeconfig, context, None if all_namespaces else namespaces, name))
    if output == "json":
        items = [one.as_json() for one in listing.rows]
        click.echo(json.dumps({"accounts": items, "warnings": listing.warnings}, indent=2))
    elif listing.rows:
        click.echo("\n".join(table(listing.rows, time.time())))
    else:
        wider = "" if all_namespaces or name else " Look in every namespace with -A."
        click.echo(f"credhealer has no account on record there.{wider}", err=True)
    for warning in listing.warnings:
        click.echo(warning, err=True)
    sys.exit(1 if listing.has_problem else 0)
