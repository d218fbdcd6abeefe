"""The `credhealer` command, which is also installed as `kubectl-credhealer`."""

import contextlib
import errno
import importlib
import os
from typing import Any

import click

from credhealer import __version__
from credhealer.errors import CannotRun

COMMANDS = ("access", "agent", "check", "crd", "export", "revert", "revoke", "run", "status", "wiring")
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
            cause = str(error)
        except MemoryError:
            cause = "There is not enough memory: allow more, or give it less to do at once."
        except OSError as error:
            if error.errno not in _CANNOT_WRITE:
                raise
            cause = f"The output cannot be written ({error.strerror}): make room, or send it elsewhere."
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or what is left of it fails again at exit
        # Only here is the failed command's memory free again.
        with contextlib.suppress(OSError):
            os.write(2, f"Error: {cause}\n".encode(errors="backslashreplace"))
        raise click.exceptions.Exit(2)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="credhealer")
def main() -> None:
    """Heal and diagnose the credentials in kubeconfig Secrets."""
