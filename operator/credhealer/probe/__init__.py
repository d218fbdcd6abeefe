"""Asks a kubeconfig's server whether it accepts the credential: the `Reachable` condition."""

from credhealer.probe.prober import Prober

__all__ = ["Prober"]
