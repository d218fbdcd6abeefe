"""credhealer beside the real Cluster API manager, AWS provider and kustomize-controller: docs/stack.md."""

import time

_STARTED = time.monotonic()


def say(message: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {message}", flush=True)
