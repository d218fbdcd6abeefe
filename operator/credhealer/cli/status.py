"""`credhealer status`."""

import asyncio
import gc
import json
import sys
import time

import click

from credhealer.cli.options import DNS_NAME, NAMESPACE, Shaped, access_options, option


@click.command()
@click.argument("name", required=False, type=Shaped("NAME", DNS_NAME, "the name of a Secret or a Cluster"))
@option(
    "--namespace",
    "-n",
    "namespaces",
    type=NAMESPACE,
    multiple=True,
    help="Show the reports in this namespace; repeatable. Default: the context's.",
)
@option("--all-namespaces", "-A", is_flag=True, help="Show the reports in every namespace.")
@option("--problems", is_flag=True, help="List only the credentials that have a problem.")
@option("--output", "-o", type=click.Choice(["table", "json"]), default="table")
@access_options
def status(
    name: str | None,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    problems: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show what the operator reports, starting with the most urgent problems. It reads no Secret.

    With the NAME of a cluster or a Secret, it explains every credential for that cluster, in all namespaces
    unless you give -n. It exits 0 if all is well, 1 if a credential or the install has a problem, and 2 if it
    could not run.
    """
    gc.disable()  # every report is kept until the end, so collecting would cost seconds and free nothing
    # Imported here, so that --help does not wait for the client.
    from credhealer.status import text
    from credhealer.status.survey import survey

    found = asyncio.run(survey(kubeconfig, context, None if all_namespaces else namespaces, name))
    if output == "json":
        click.echo(json.dumps(found.as_json(problems), indent=2))
    elif found.reports:
        now = time.time()
        click.echo("\n".join(text.explanation(found, now) if name else text.overview(found, problems, now)))
    if not found.reports:
        wider = "" if all_namespaces else "Look in every namespace with -A. "
        click.echo(
            f"There are no reports. {wider}If there are Clusters, see that the operator runs.", err=True
        )
    sys.exit(1 if found.has_problem else 0)
