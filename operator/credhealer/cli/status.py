"""`credhealer status`."""

import asyncio
import gc
import json
import sys
import time

import click

from credhealer.cli.options import DNS_NAME, Shaped, access_options, option, scope_options


@click.command()
@click.argument("name", required=False, type=Shaped("NAME", DNS_NAME, "the name of a Secret or a Cluster"))
@scope_options("Show the reports")
@option("--problems", is_flag=True, help="List only the credentials or clusters that have a problem.")
@option("--by-cluster", is_flag=True, help="Show one row for each cluster, in place of one for each Secret.")
@option(
    "--unhealed", is_flag=True, help="List the clusters that need healing and are not healed, and say why."
)
@option("--output", "-o", type=click.Choice(["table", "json"]), default="table")
@access_options
def status(
    name: str | None,
    namespaces: tuple[str, ...],
    all_namespaces: bool,
    problems: bool,
    by_cluster: bool,
    unhealed: bool,
    output: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Show what the operator reports, starting with the most urgent problems. It reads no Secret.

    With the NAME of a cluster or a Secret, it explains every credential for that cluster, in all namespaces.
    Then -n says where the name is. It exits 0 if all is well, 1 if a credential or the install has a problem,
    and 2 if it could not run.
    """
    gc.disable()  # every report is kept until the end, so collecting would cost seconds and free nothing
    # Imported here, so that --help does not wait for the client.
    from credhealer.status import cluster_text, clusters, text
    from credhealer.status.survey import survey

    found = asyncio.run(survey(kubeconfig, context, None if all_namespaces else namespaces, name))
    fleet = (
        clusters.by_cluster(found.reports).narrowed(problems, unhealed) if by_cluster or unhealed else None
    )
    now = time.time()
    if output == "json":
        document = found.summary_as_json() | fleet.as_json() if fleet else found.as_json(problems)
        click.echo(json.dumps(document, indent=2))
    elif found.reports and fleet:
        click.echo("\n".join(cluster_text.overview(found, fleet, unhealed, now)))
    elif found.reports:
        click.echo("\n".join(text.explanation(found, now) if name else text.overview(found, problems, now)))
    if not found.reports:
        wider = "" if all_namespaces else "Look in every namespace with -A. "
        click.echo(
            f"There are no reports. {wider}If there are Clusters, see that the operator runs.", err=True
        )
    sys.exit(1 if found.has_problem else 0)
