"""`credhealer revoke`."""

import asyncio
import sys

import click

from credhealer.cli.options import CLUSTER_NAME, DNS_NAME, DURATION, NAMESPACE, Shaped, access_options, option
from credhealer.core.api.times import duration
from credhealer.errors import CannotRun


# What to revoke, and the consent to it, have no variables: one left in a shell must not revoke anything.
@click.command()
@click.argument("clusters", nargs=-1, metavar="[NAME]...", type=CLUSTER_NAME)
@click.option(
    "--grant",
    "grants",
    multiple=True,
    type=Shaped("NAME", DNS_NAME, "the name of a CredentialGrant"),
    help="Revoke this grant's tokens, in every cluster.",
)
@click.option("--all", "everything", is_flag=True, help="Revoke every token, in every cluster.")
@click.option(
    "--namespace",
    "-n",
    "namespaces",
    type=NAMESPACE,
    multiple=True,
    help="Only the Clusters in this namespace; repeatable. Default: all.",
)
@option("--dry-run", is_flag=True, help="Say what would be revoked, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@option("--timeout", type=DURATION, default="5m", help="How long to wait. The operator goes on after that.")
@access_options
def revoke(
    clusters: tuple[str, ...],
    grants: tuple[str, ...],
    everything: bool,
    namespaces: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    timeout: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Cut off every token that credhealer has got for the named clusters, for one grant, or for all.

    NAME is a Cluster, a Secret that a grant starts from, or a self-renewed Secret. The operator replaces the
    tokens, and gives readers new ones. It exits 0 once the old tokens are
    refused, 1 if a cluster is not done, and 2 if it could not run.
    """
    if bool(clusters) + len(grants) + everything != 1:
        raise click.UsageError("Give either the names of Clusters, or one --grant NAME, or --all.")
    if grants and namespaces:
        raise click.UsageError("A grant is revoked in all its namespaces: drop -n, or name the Clusters.")
    # Imported here, so that --help does not wait for the client.
    from credhealer.kube.tasks import until_signalled
    from credhealer.revoke import text
    from credhealer.revoke.plan import make_plan
    from credhealer.revoke.run import Run

    plan = asyncio.run(make_plan(kubeconfig, context, clusters, "".join(grants), namespaces))
    click.echo("\n".join(text.plan(plan, is_whole=dry_run)))
    for note in plan.notes:
        click.echo(f"\n{note}")
    if dry_run:
        click.echo("\nThis was a dry run, so nothing was revoked.")
        sys.exit(1 if plan.obstacles or any(one.is_unattended for one in plan.targets) else 0)
    if not (yes or _is_confirmed()):
        click.echo("Nothing was revoked.", err=True)
        sys.exit(1)
    run = Run(plan, lambda line: click.echo(line, err=True))
    asyncio.run(until_signalled(run.carry_out(kubeconfig, context, duration(timeout))))
    click.echo("\n".join(text.outcome(run.standings)))
    sys.exit(0 if all(one.is_revoked for one in run.standings.values()) else 1)


def _is_confirmed() -> bool:
    try:
        return click.confirm("\nRevoke them?", err=True)
    except click.Abort:
        raise CannotRun("There was no answer, so nothing was revoked. In a script, give --yes.") from None
