"""Probes for `check --probe`."""

import asyncio
from collections.abc import Sequence

from credhealer.check.progress import progress
from credhealer.core.kubeconfig import Kubeconfig
from credhealer.core.models import Verdict
from credhealer.probe import Prober
from credhealer.probe.outcome import NO_KUBECONFIG


async def probe_all(kubeconfigs: Sequence[Kubeconfig | None]) -> list[Verdict]:
    # A person's own clusters are often on loopback, and they asked for this very request.
    prober = Prober(guard=False)
    probes = [asyncio.create_task(_probe(prober, kubeconfig)) for kubeconfig in kubeconfigs]
    with progress() as show:
        for done, probe in enumerate(asyncio.as_completed(probes), 1):
            await probe
            show(f"Probed {done:,} of {len(probes):,}")
    return [probe.result() for probe in probes]


async def _probe(prober: Prober, kubeconfig: Kubeconfig | None) -> Verdict:
    return await prober.probe(kubeconfig) if kubeconfig else NO_KUBECONFIG
