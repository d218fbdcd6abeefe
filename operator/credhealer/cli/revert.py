"""`credhealer revert`."""

import asyncio
from typing import Any

import click

from credhealer import logs
from credhealer.cli import options
from credhealer.cli.options import option
from credhealer.cli.wiring_options import CONSUMER, OBJECT_NAME
from credhealer.cli.workload_options import workload_options
from credhealer.core import names
from credhealer.remedies import all_remedies

_UNFINISHED_ADVICE = "Fix the cause and run this again, or run the commands above."
_ADVICE = "Move those readers, and run this again. To go ahead and leave them to fail, add --force."


class Refused(click.ClickException):
    # The chart's Jobs do not retry after this code.
    exit_code = 3


class Unfinished(click.ClickException):
    # Nor after this one: the revert has already tried each cluster several times.
    exit_code = 4


@click.command()
@options.namespaces_option
@options.token_dir_option(
    None, "Remove only the tokenFile entries that point into this folder. Default: all."
)
@option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@option("--check", is_flag=True, help="Only report what would block the revert.")
@option(
    "--force",
    is_flag=True,
    help="Go ahead even if that locks out the readers of a mirror or of a grant's Secret.",
)
@option(
    "--consumer", "consumers", type=CONSUMER, multiple=True, help="Look only at this consumer; repeatable."
)
@option("--keep-wiring", is_flag=True, help="Leave the agent sidecar in every Deployment and StatefulSet.")
@option("--keep-webhook", is_flag=True, help="Leave the webhook configuration in place.")
@option(
    "--mode",
    type=click.Choice(["heal", "observe"]),
    default="heal",
    help="With observe, delete only the status objects.",
)
@option(
    "--install-name",
    type=OBJECT_NAME,
    help="Undo only this install's work, and delete its CredentialHealth objects and its Lease.",
)
@option(
    "--stop-operator",
    type=OBJECT_NAME,
    help="Scale this Deployment to 0 before undoing anything, and wait for its pods. Its annotation "
    f"`{names.FORCE_REVERT_ANNOTATION}: true` counts as --force.",
)
@option(
    "--still-healed",
    type=options.NAMESPACE,
    multiple=True,
    help="A namespace that the operator still heals, whose mirrors do not block the revert; repeatable.",
)
@option("--advice", metavar="TEXT", help="What to print after a refusal, in place of the hint about --force.")
@option("--unfinished-advice", metavar="TEXT", help="What to print if a ServiceAccount remains.")
@option("--discover/--no-discover", default=True, help="Also look for readers that only discovery watches.")
@option("--kueue-namespace", type=options.NAMESPACE, default="kueue-system", help="Where Kueue runs.")
@workload_options
@options.own_namespace_option
@options.access_options
@options.log_options
def revert(log_level: str, log_format: str, unfinished_advice: str | None, **flags: Any) -> None:
    """Undo credhealer's changes to the cluster.

    It removes the webhook, issued tokens, grants, every link (the tokenFile entry that credhealer adds to a
    kubeconfig), and then the agent sidecars. Run it with --check first. Then stop the operator, which would
    otherwise put everything back. A link that cannot be removed, as in an immutable Secret, is reported and
    left in place.

    It changes nothing, and exits 3, while an object or a pod reads a mirror (credhealer's copy of a Secret),
    while a grant has a Secret, or while it cannot list the objects that read Secrets. It exits 4 if one of
    credhealer's ServiceAccounts remains in a workload cluster, 1 if the API server refused a change, and 2 if
    it could not run.
    """
    logs.configure(log_level, log_format)
    failures, unfinished = asyncio.run(_revert(**flags))
    if failures:
        raise click.ClickException(
            f"{failures} objects were not reverted. Fix the cause, and run this again."
        )
    if unfinished:
        raise Unfinished(
            f"ServiceAccounts remain in {unfinished} workload cluster(s). All else was reverted.\n"
            f"{unfinished_advice or _UNFINISHED_ADVICE}"
        )
    click.echo("Nothing was written." if flags["dry_run"] or flags["check"] else "Reverted.")


async def _revert(
    kubeconfig: str | None,
    context: str | None,
    own_namespace: str | None,
    mode: str,
    stop_operator: str | None,
    check: bool,
    force: bool,
    advice: str | None,
    **flags: Any,
) -> tuple[int, int]:
    """Returns how many objects were not reverted, and how many workload clusters keep an account."""
    # Imported here, so that --help does not wait for the client.
    from credhealer.controller.reversal import Reversal
    from credhealer.kube.client import connect
    from credhealer.revert.run import cover_what_runs, find_blockers, is_forced_by_annotation, run

    async with connect(kubeconfig, context) as api:
        flags |= {"own_namespace": own_namespace or api.namespace, "observe": mode == "observe"}
        reversal = Reversal(api, click.echo, all_remedies(), **flags)
        if stop_operator:
            await cover_what_runs(reversal, stop_operator)
        if stop_operator and not force and (force := await is_forced_by_annotation(reversal, stop_operator)):
            click.echo(f"The annotation {names.FORCE_REVERT_ANNOTATION} forces this revert.")
        if not force and (blockers := await find_blockers(reversal)):
            click.echo("\n".join(map(str, blockers)))
            raise Refused(f"Nothing was changed, because of what is listed above.\n{advice or _ADVICE}")
        if check:
            return 0, 0
        await run(reversal, stop_operator)
    return reversal.failures, len(reversal.unfinished)
