"""Prints facts about the credhealer that this Python imports, as JSON. The released one runs it too."""

import json

import click

import credhealer
from credhealer.cli.main import main
from credhealer.core import names


def command_facts(path, command):
    context = click.Context(command)
    yield f"{path} requires", sorted(one.opts[0] for one in command.params if is_required_flag(one))
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    yield f"{path} takes", [[one.nargs, one.required] for one in arguments]
    for option in (one for one in command.params if isinstance(one, click.Option)):
        about = option.to_info_dict()
        for flag in [*option.opts, *option.secondary_opts]:
            for field in ("envvar", "default", "multiple", "is_flag"):
                yield f"{path} {flag}: {field}", about[field]
            for choice in about["type"].get("choices", ()):
                yield f"{path} {flag}={choice}", True
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from command_facts(f"{path} {name}", command.get_command(context, name))


def is_required_flag(parameter):
    return isinstance(parameter, click.Option) and parameter.required


def stored_names():
    """The labels, annotations and other names that are stored in a cluster."""
    return {value: True for name, value in vars(names).items() if name.isupper() and isinstance(value, str)}


if __name__ == "__main__":
    described = {
        "file": credhealer.__file__,
        "commands": dict(command_facts("credhealer", main)),
        "names": stored_names(),
    }
    print(json.dumps(described, default=str))
