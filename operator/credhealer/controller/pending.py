"""Holds each changed kubeconfig from its event until its write, so that it need not be fetched."""

from credhealer.core.kubeconfig import Kubeconfig, parse

# A parsed one takes several times its text, so in a backlog only the text is held.
_MOST_PARSED = 16
# About 700 of EKS's size. Past that, a kubeconfig is fetched again when its turn comes.
_MOST_BYTES = 3 * 1024 * 1024


def _size(held: Kubeconfig | bytes) -> int:
    return len(held if isinstance(held, bytes) else held.raw)


class PendingKubeconfigs:
    def __init__(self) -> None:
        self._held: dict[str, Kubeconfig | bytes] = {}
        self._bytes = 0

    def hold(self, key: str, kubeconfig: Kubeconfig, is_needed_now: bool) -> None:
        self.drop(key)
        if is_needed_now or self._bytes < _MOST_BYTES:
            is_kept_parsed = is_needed_now or len(self._held) < _MOST_PARSED
            self._held[key] = kubeconfig if is_kept_parsed else kubeconfig.raw
            self._bytes += len(kubeconfig.raw)

    def take(self, key: str) -> Kubeconfig | None:
        held = self._held.get(key)
        self.drop(key)
        return parse(held) if isinstance(held, bytes) else held

    def drop(self, key: str) -> None:
        self._bytes -= _size(self._held.pop(key, b""))
