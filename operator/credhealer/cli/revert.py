"""`credhealer revert`."""

import asyncio
from typing import Any

import click

from credhealer import logs
from credhealer.cli import options
from credhealer.cli.options import option
from credhealer.cli.wiring_options import CONSUMER, OBJECT_NAME
from credhealer.core.consumers.deployments import Consumer


@click.command()
@options.namespaces_option
@options.token_dir_option(None, "Take out only the links into this folder. Default: all.")
@option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@option(
    "--consumer", "consumers", type=CONSUMER, multiple=True, help="Look only at this consumer; repeatable."
)
@option("--keep-wiring", is_flag=True, help="Touch no Deployment or StatefulSet.")
@option("--keep-webhook", is_flag=True, help="Touch no webhook configuration.")
@option("--mode", type=click.Choice(["heal", "observe"]), default="heal", help="observe: only delete status.")
@option(
    "--install-name",
    type=OBJECT_NAME,
    help="Undo only this install's work, and delete its CredentialHealth objects and its Lease.",
)
@option("--stop-operator", type=OBJECT_NAME, help="First scale this Deployment to 0, and wait for its pods.")
@options.own_namespace_option
@options.access_options
@options.log_options
def revert(log_level: str, log_format: str, **flags: Any) -> None:
    """Remove the webhook, every link, then all wiring, and name who still reads a mirror.

    Stop the operator first, or it puts them back. Exits 1 if the API server refused a change, and 2
    if it could not run. A link that cannot be edited out, as in an immutable Secret, is named and left.
    """
    logs.configure(log_level, log_format)
    if failures := asyncio.run(_revert(**flags)):
        raise click.ClickException(
            f"{failures} objects were not reverted. Mend the cause, and run this again."
        )
    click.echo("Nothing was written." if flags["dry_run"] else "Reverted.")


async def _revert(
    kubeconfig: str | None,
    context: str | None,
    own_namespace: str | None,
    mode: str,
    consumers: tuple[str, ...],
    stop_operator: str | None,
    **flags: Any,
) -> int:
    # Imported here, so that --help does not wait for the client.
    from credhealer.kube.client import connect
    from credhealer.revert.reversal import Reversal

    async with connect(kubeconfig, context) as api:
        flags |= {"consumers": tuple(map(Consumer.parse, consumers)), "observe": mode == "observe"}
        reversal = Reversal(api, click.echo, own_namespace=own_namespace or api.namespace, **flags)
        if stop_operator:
            await reversal.stop_operator(stop_operator)
        await reversal.run()
    return reversal.failures
