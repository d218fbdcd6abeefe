"""`credhealer export`."""

import asyncio
from pathlib import Path

import click

from credhealer import logs
from credhealer.cli import options
from credhealer.cli.options import option
from credhealer.export import job


@click.command()
@click.argument("source", metavar="NS/SECRET", type=options.OBJECT)
@option(
    "--dir",
    "folder",
    metavar="DIR",
    type=options.Shaped("DIR", r"(?s).+", "a folder"),
    required=True,
    help="Where to write `kubeconfig` and `token-file`. It is created if need be.",
)
@option("--follow", is_flag=True, help="Keep the files fresh until interrupted.")
@options.access_options
@option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@option("--log-format", type=click.Choice(["json", "text"]), default="text")
def export(
    source: str,
    folder: str,
    follow: bool,
    kubeconfig: str | None,
    context: str | None,
    log_level: str,
    log_format: str,
) -> None:
    """Write a Secret's kubeconfig to a folder, with its token in a file that clients reread.

    Exits 2, with the cause, if the Secret cannot be read or exported.
    """
    logs.configure(log_level, log_format)
    asyncio.run(job.run(job.Export(source, Path(folder)), follow, kubeconfig, context))
