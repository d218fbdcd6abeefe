"""Plays a made-up history of metrics to the alert rules, with promtool. Times are in minutes."""

import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from e2e.cluster import CHART
from e2e.tools import tool

RULES = CHART / "files/rules.yaml"
SCRAPES_PER_MINUTE = 2
_LEFT_OUT = "alertstate, job, namespace, cluster_namespace, cluster_name, secret"

# A series' value at a given minute, or None while it is not exported.
Value = Callable[[float], float | None]
History = dict[str, Value]


def series(name: str, **labels: str) -> str:
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items()) + "}"


def during(history: History, start: float, end: float = float("inf")) -> History:
    """The same series, exported only from `start` until just before `end`."""

    def clip(value: Value) -> Value:
        return lambda minute: value(minute) if start <= minute < end else None

    return {name: clip(value) for name, value in history.items()}


def promtool(*arguments: str) -> None:
    result = subprocess.run([tool("promtool"), *arguments], capture_output=True, text=True, check=False)
    if result.returncode:
        raise AssertionError(result.stdout + result.stderr)


def expect_firing(history: History, expected: Mapping[float, list[str]], rules: Path = RULES) -> None:
    """At each given minute, exactly these alerts fire. Each is written `Name label=value ...`.

    The labels that name a credential are left out, so an alert is listed once for each credential.
    """
    checks = [
        {
            "expr": f'sum without ({_LEFT_OUT}) (ALERTS{{alertstate="firing"}})',
            "eval_time": f"{round(minute * 60)}s",
            "exp_samples": [{"labels": _labels(alert), "value": n} for alert, n in Counter(alerts).items()],
        }
        for minute, alerts in expected.items()
    ]
    play(history, max(expected), rules, promql_expr_test=checks)


def play(history: History, minutes: float, rules: Path = RULES, **checks: list[dict[str, Any]]) -> None:
    """Runs promtool's own kinds of check, `promql_expr_test` and `alert_rule_test`."""
    interval = f"{60 // SCRAPES_PER_MINUTE}s"
    inputs = [{"series": name, "values": _samples(value, minutes)} for name, value in history.items()]
    suite = {
        "rule_files": [str(rules)],
        "evaluation_interval": interval,
        "tests": [{"interval": interval, "input_series": inputs, **checks}],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(suite, file)
        file.flush()
        promtool("test", "rules", file.name)


def _labels(alert: str) -> str:
    name, *pairs = alert.split()
    return series("", alertname=f"Credhealer{name}", **dict(pair.split("=") for pair in pairs))


def _samples(value: Value, minutes: float) -> str:
    values = [value(step / SCRAPES_PER_MINUTE) for step in range(int(minutes * SCRAPES_PER_MINUTE) + 1)]
    return " ".join("stale" if each is None else f"{each:.0f}" for each in values)
