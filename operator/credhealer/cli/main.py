"""The `credhealer` command, which is also installed as `kubectl-credhealer`."""

import importlib
from typing import Any

import click

from credhealer import __version__
from credhealer.errors import CannotRun

COMMANDS = ("agent", "check", "crd", "export", "revert", "run", "status", "wiring")


class LazyGroup(click.Group):
    """Imports only the command that is called: `check` must start fast and `agent` stay small."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"credhealer.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CannotRun as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="credhealer")
def main() -> None:
    """Heal and diagnose the credentials in kubeconfig Secrets."""
