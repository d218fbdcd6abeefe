"""Holds each changed kubeconfig's text from its event until its write, so that it need not be fetched."""

# About 700 of EKS's size. Past that, a kubeconfig is fetched again when its turn comes.
_MOST_BYTES = 3 * 1024 * 1024


class PendingKubeconfigs:
    def __init__(self) -> None:
        self._held: dict[str, bytes] = {}
        self._bytes = 0

    def hold(self, key: str, raw: bytes, is_needed_now: bool) -> None:
        self.drop(key)
        if is_needed_now or self._bytes < _MOST_BYTES:
            self._held[key] = raw
            self._bytes += len(raw)

    def take(self, key: str) -> bytes | None:
        raw = self._held.get(key)
        self.drop(key)
        return raw

    def drop(self, key: str) -> None:
        self._bytes -= len(self._held.pop(key, b""))
