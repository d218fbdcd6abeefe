"""`make reference`: writes the pages of docs/reference that come from the code."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import click
import yaml

from credhealer.cli.main import main as credhealer
from credhealer.core.api import metrics, reasons
from credhealer.remedies.token_file.consumers.state import Wiring
from e2e import ROOT

FOLDER = ROOT / "docs" / "reference"
_CHART = ROOT / "charts" / "credhealer"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _code(*words: object) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _flags(command: click.Command, context: click.Context) -> Iterator[tuple[str, str, str]]:
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            usage, _ = option.get_help_record(context) or ("", "")
            default = option.to_info_dict()["default"]
            if option.secondary_opts:
                default = option.opts[0] if default else option.secondary_opts[0]
            yield _code(usage), _code(default) if default else "", option.help or ""


def commands() -> Iterator[str]:
    context = click.Context(credhealer)
    found = {name: credhealer.get_command(context, name) for name in credhealer.list_commands(context)}
    named = {name: command for name, command in found.items() if command}
    flags = {name: list(_flags(command, context)) for name, command in named.items()}
    shared = [flag for flag, count in Counter(chain(*flags.values())).items() if count >= 4]
    heads = ("Flag", "Default", "Meaning")
    yield (
        "Every flag is also a variable: `--log-level` is `CREDHEALER_LOG_LEVEL`, and commas separate "
        "several values. A command that cannot run says why in one sentence, and exits 2. Most take these:"
    )
    yield _table(heads, shared)
    for name, command in named.items():
        arguments = command.collect_usage_pieces(context)[1:]
        yield f"## {name}"
        yield f"{_code(' '.join(['credhealer', name, *arguments]))}: {_one_line(command.help or '')}"
        if own := [flag for flag in flags[name] if flag not in shared]:
            yield _table(heads, own)


def values() -> Iterator[str]:
    text = (_CHART / "values.yaml").read_text()
    lines = text.splitlines()

    def comment(key: yaml.Node) -> str:
        above = "\n".join(lines[: key.start_mark.line])
        found = re.search(r"(\n *#.*)+\Z", above)
        return _one_line(re.sub(r"\n *#", " ", found[0])) if found else ""

    def has_comments(node: yaml.Node) -> bool:
        entries = node.value if isinstance(node, yaml.MappingNode) and not node.flow_style else ()
        return any(comment(key) or has_comments(inner) for key, inner in entries)

    def rows(node: yaml.Node, defaults: dict[str, Any], prefix: str) -> Iterator[tuple[str, str, str]]:
        for key, inner in node.value:
            if has_comments(inner):
                yield from rows(inner, defaults[key.value], f"{prefix}{key.value}.")
            else:
                default = json.dumps(defaults[key.value])
                yield _code(prefix + key.value), _code(default), comment(key)

    root = yaml.compose(text)
    assert root
    yield "A value that is not listed here fails the install."
    yield _table(("Value", "Default", "Meaning"), rows(root, yaml.safe_load(text), ""))


def reason_page() -> Iterator[str]:
    yield (
        "A finding is an Error, which means that the kubeconfig cannot work, unless it is marked as a "
        "Warning, which means that it may not. The first Error is the reason that `Ready` is False. Plugins, "
        "file references and loopback servers are only Warnings in a plain file, and for [readers that "
        "accept them](sources.md). So is an expired token or certificate beside a valid one."
    )
    yield (
        "A *producer* is the controller that writes a Secret, and a *reader* is anything that uses it. A "
        "*consumer* is a controller that gets credhealer's sidecar, the *agent*, which keeps each current "
        "token in a file. A *link* is the `tokenFile` entry that points a kubeconfig at that file. A "
        "*mirror* is a copy of the Secret without the link, which credhealer keeps current."
    )
    for title, body in re.findall(r"# (.*)\.\n((?:.+\n)+)", inspect.getsource(reasons.Reason)):
        explained = re.findall(r'= "(\w+)"\s+"""(.*?)"""', body, flags=re.DOTALL)
        yield f"## {title}"
        yield _table(("Reason", "Meaning"), ((_code(name), _one_line(text)) for name, text in explained))


def metric_page() -> Iterator[str]:
    def table(prefix: str, named: dict[str, metrics.Family]) -> str:
        rows = (
            (_code(prefix + name), _code(*one.labels.split()), one.description) for name, one in named.items()
        )
        return _table(("Metric", "Labels", "Value"), rows)

    yield "## Of each credential"
    yield (
        "The leader exports these. Each also has the labels `cluster_namespace`, `cluster_name` and "
        "`secret`. A time that is not known has no series."
    )
    yield table("credhealer_credential_", metrics.OF_CREDENTIALS)
    yield "## Of the leader"
    yield table("credhealer_", metrics.OF_THE_LEADER)
    yield f"A consumer's `reason` is one of {_code(*Wiring)}."
    yield "`Absent` means not installed, which is harmless. `credhealer status` explains the others."
    yield "## Of every replica"
    yield table("credhealer_", metrics.OF_REPLICAS)
    yield "## Of an agent"
    yield table("credhealer_agent_", metrics.OF_AGENTS)
    yield "## Alerts"
    groups = yaml.safe_load((_CHART / "files" / "rules.yaml").read_text())["groups"]
    alerts = (
        (
            f"[{rule['alert']}](../runbooks.md#{rule['alert'].lower()})",
            *(rule["labels"]["severity"], rule.get("for", ""), rule["annotations"]["summary"]),
        )
        for group in groups
        for rule in group["rules"]
    )
    yield _table(("Alert", "Severity", "After", "Summary"), alerts)


def pages() -> dict[str, str]:
    bodies = {"Commands": commands(), "Values": values(), "Reasons": reason_page(), "Metrics": metric_page()}
    return {
        f"{title.lower()}.md": "\n\n".join([f"# {title}", "<!-- Written by `make reference`. -->", *body])
        + "\n"
        for title, body in bodies.items()
    }


if __name__ == "__main__":
    for name, page in pages().items():
        (FOLDER / name).write_text(page)
