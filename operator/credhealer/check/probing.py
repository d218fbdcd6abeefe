"""Probes for `check --probe`."""

import asyncio
from collections.abc import Sequence

from credhealer.check.progress import progress
from credhealer.core.health.probes import Expectation
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.models import Verdict
from credhealer.probe import Prober
from credhealer.probe.outcome import NO_KUBECONFIG


async def probe_all(asked: Sequence[tuple[Kubeconfig | None, Expectation]]) -> list[Verdict]:
    # A person's own clusters are often on loopback, and they asked for this very request.
    prober = Prober(guard=False)
    probes = [asyncio.create_task(_probe(prober, *each)) for each in asked]
    with progress() as show:
        for done, probe in enumerate(asyncio.as_completed(probes), 1):
            await probe
            show(f"Probed {done:,} of {len(probes):,}")
    return [probe.result() for probe in probes]


async def _probe(prober: Prober, kubeconfig: Kubeconfig | None, expected: Expectation) -> Verdict:
    return await prober.probe(kubeconfig, expected) if kubeconfig else NO_KUBECONFIG
