"""Prints facts about the credhealer that this Python imports, as JSON. The released one runs it too.

python describe.py '{"MODULE": ["NAME", ...]}'
"""

import dataclasses
import enum
import importlib
import inspect
import json
import sys

import click
import pydantic

import credhealer
from credhealer.cli.main import main

PLAIN = (str, int, float, type(None))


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


def signature_facts(path, function):
    """A new parameter changes none of them, provided that it is optional and comes last."""
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    needed = (one for one in parameters if one.default is one.empty and "VAR_" not in one.kind.name)
    yield f"{path}() requires", sorted(one.name for one in needed)
    yield f"{path}() is async", inspect.iscoroutinefunction(function)
    for position, one in enumerate(parameters):
        place = None if one.kind is one.KEYWORD_ONLY else position
        default = repr(one.default) if isinstance(one.default, (*PLAIN, tuple)) else None
        yield f"{path}({one.name})", [one.kind.name, place, default]


def class_facts(path, class_):
    if issubclass(class_, enum.Enum):
        yield from ((f"{path}.{member.name}", member.value) for member in class_)
        return
    if issubclass(class_, tuple):
        yield f"{path} unpacks to", class_._fields  # so even one more is a break
    if issubclass(class_, pydantic.BaseModel):
        fields = class_.model_fields
        yield f"{path} requires", sorted(name for name, field in fields.items() if field.is_required())
        yield from ((f"{path}.{name}", True) for name in fields)
    elif issubclass(class_, tuple) or inspect.isfunction(class_.__init__):
        yield from signature_facts(path, class_)
    if dataclasses.is_dataclass(class_):
        yield from ((f"{path}.{field.name}", True) for field in dataclasses.fields(class_))
    ours = [base for base in class_.__mro__ if base.__module__.startswith("credhealer")]
    for name in {name for base in ours for name in vars(base) if not name.startswith("_")}:
        yield f"{path}.{name}", True
        if inspect.isfunction(member := getattr(class_, name)) or inspect.ismethod(member):
            yield from signature_facts(f"{path}.{name}", member)


def name_facts(path, value):
    yield path, value if isinstance(value, PLAIN) else True
    if inspect.isfunction(inspect.unwrap(value)):
        yield from signature_facts(path, value)
    elif inspect.isclass(value) and value.__module__.startswith("credhealer"):
        yield from class_facts(path, value)


def import_facts(wanted):
    for module_name, names in wanted.items():
        module = importlib.import_module(module_name)
        for name in names:
            if hasattr(module, name):
                yield from name_facts(f"{module_name}.{name}", getattr(module, name))


if __name__ == "__main__":
    described = {
        "file": credhealer.__file__,
        "commands": dict(command_facts("credhealer", main)),
        "imports": dict(import_facts(json.loads(sys.argv[1]))),
    }
    print(json.dumps(described, default=str))
