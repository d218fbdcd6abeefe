"""python -m e2e.chaos [--seed N]... [--faults N]: exits 1 if an invariant was broken."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

import click

from e2e.chaos import issuing
from e2e.chaos.faults import FAULTS
from e2e.chaos.renewal.rig import RenewalRig
from e2e.chaos.renewal.story import Story
from e2e.chaos.rig import BaseRig, Rig
from e2e.chaos.rollout import RolloutRig
from e2e.chaos.run import Run, Step, plan, webhook_plan
from e2e.local.base import interrupt_on_ending_signals, new_folder
from e2e.local.process import Process
from e2e.tools import MissingTool, prefetch

say = partial(print, flush=True)

_RUNS = ["token-files", "issuing", "rollouts", "self-renewal"]
_LONGEST_WAIT = 900  # seconds, for a run that is beside the others


def summary(run: Run) -> dict[str, str]:
    consumers, pairs = run.consumers, run.rig.pairs
    writes = run.rig.fleet.api
    steady = {source: control for source, control in pairs.items() if "steady" in source}

    def refused(sources: list[str]) -> int:
        return sum(consumers.latest.get(source, {}).get("unauthorized", 0) for source in sources)

    return {
        "Faults": f"{run.injected.total()} of {len(run.injected)} kinds, {run.overlapping} overlapping",
        "Rotations": str(run.rig.fleet.rotations),
        "Writes with the webhook": f"{writes.hooked_writes}, {writes.linked_writes} linked by it",
        "Slowest of those": f"{writes.longest:.2f} s",
        "Revisions of applied Secrets": str(run.ownership.revisions),
        "Consumer's requests": f"{consumers.counts['requests']}, {consumers.counts['linked']} on a link",
        "401s with 70 s tokens": f"{refused([*steady])}, against the control's {refused([*steady.values()])}",
        "Longest failure beside a served control": f"{consumers.overall.longest:.1f} s",
        "Longest stale file that the agent could remove": f"{run.files.stale.longest:.1f} s",
        "Verdicts of InUse": ", ".join(
            f"{count} {name}" for name, count in sorted(run.usage.verdicts.items())
        ),
        "Files read": str(run.files.reads),
        "Output searched": f"{run.outputs.characters / 1e6:.1f} MB",
        "Slowest convergence": f"{max(run.convergences, default=0):.0f} s, of {len(run.convergences)}",
        "Broken invariants": ", ".join(run.rig.violations) or "none",
    }


def run_one(seed: int, with_webhook: list[Step], without: list[Step], keep: bool) -> bool:
    folder = new_folder(f"chaos-{seed}")
    say(f"Seed {seed}: starting a control plane, two operators and an agent; logs are in {folder}")
    with Rig(folder, say) as rig:
        run = Run(rig)
        with run.watching():
            run.play(with_webhook)
            if not rig.violations:
                run.reinstall_without_webhook()
                run.play(without)
            if not rig.violations:
                run.usage.settle()
    return conclude(rig, f"Seed {seed}", summary(run), keep)


def run_issuing(seed: int, keep: bool) -> bool:
    folder = new_folder(f"chaos-issuing-{seed}")
    say(f"Seed {seed}: issued tokens and grants, with two operators; logs are in {folder}")
    with issuing.IssuingRig(folder, say) as rig:
        issuing.play(rig, seed)
    figures = {name.capitalize(): str(count) for name, count in rig.counts.items()}
    figures["Longest stay of a revoked token"] = f"{rig.longest_refusal:.0f} s"
    return conclude(
        rig, f"Seed {seed}", figures | {"Broken invariants": ", ".join(rig.violations) or "none"}, keep
    )


def run_rollouts(keep: bool) -> bool:
    folder = new_folder("chaos-rollouts")
    say(f"Killing the operator at each request of a rollout; logs are in {folder}")
    with RolloutRig(folder, say) as rig:
        rig.play()
    figures = {"Kills": str(rig.kills), "Broken invariants": ", ".join(rig.violations) or "none"}
    return conclude(rig, "The rollouts", figures, keep)


def run_self_renewal(keep: bool) -> bool:
    folder = new_folder("chaos-self-renewal")
    say(f"Self-renewal through kills, restores and an outage; logs are in {folder}")
    with RenewalRig(folder, say) as rig:
        figures = Story(rig).play()
    figures["Broken invariants"] = ", ".join(rig.violations) or "none"
    return conclude(rig, "Self-renewal", figures, keep)


@contextmanager
def beside(run: str, keep: bool, passed: list[bool]) -> Iterator[None]:
    """Has another process do that run during the block. Then prints its output, and adds its result."""
    command = [sys.executable, "-m", "e2e.chaos", f"--only={run}", *(["--keep"] if keep else [])]
    with ExitStack() as cleanup:
        process = cleanup.enter_context(Process(command, new_folder("chaos-beside", cleanup) / "output"))
        try:
            yield
            passed.append(process.wait(_LONGEST_WAIT) == 0)
        finally:
            say(process.log, end="")


def conclude(rig: BaseRig, title: str, figures: dict[str, str], keep: bool) -> bool:
    say("".join(f"  {name:48}{value}\n" for name, value in figures.items()))
    if rig.violations:
        say(f"{title} FAILED. The logs are kept in {rig.folder}")
    elif not keep:
        shutil.rmtree(rig.folder)
    return not rig.violations


@click.command(context_settings={"show_default": True})
@click.option("--seed", "seeds", type=int, multiple=True, default=[1], help="Repeatable: a run for each.")
@click.option("--faults", type=click.IntRange(0), default=len(FAULTS), help="How many without the webhook.")
@click.option(
    "--kind", "kinds", type=click.Choice(list(FAULTS)), multiple=True, help="Only these, without it."
)
@click.option("--webhook-faults", type=click.IntRange(0), default=0, help="With it, after the first four.")
@click.option("--only", type=click.Choice(_RUNS), help="Only this run.")
@click.option("--keep", is_flag=True, help="Keep the logs of a run that passes too.")
def main(
    seeds: tuple[int, ...],
    faults: int,
    kinds: tuple[str, ...],
    webhook_faults: int,
    only: str | None,
    keep: bool,
) -> None:
    """Injects seeded random faults into credhealer while tokens rotate, and checks its invariants."""
    interrupt_on_ending_signals()
    try:
        prefetch(["etcd", "kube-apiserver", "kube-controller-manager", "kubeclient", "helm"])
    except MissingTool as missing:
        sys.exit(str(missing))
    passed = [
        run_one(seed, webhook_plan(seed, webhook_faults), plan(seed, faults, kinds or tuple(FAULTS)), keep)
        for seed in seeds
        if only in (None, "token-files")
    ]
    # Not beside the token files' run, whose invariants are deadlines of a few seconds.
    with nullcontext() if only else beside("self-renewal", keep, passed):
        passed += [run_issuing(seed, keep) for seed in seeds if only in (None, "issuing")]
        passed += [run_rollouts(keep)] if only in (None, "rollouts") else []
    passed += [run_self_renewal(keep)] if only == "self-renewal" else []
    sys.exit(0 if all(passed) else 1)


main()
