"""credhealer beside the real Cluster API manager, AWS provider and kustomize-controller.

All are plain processes, in a network namespace that has only loopback. The provider makes the clusters and
is stopped; credhealer is installed with the chart's rights and links them; Cluster API is restarted, as
wiring would restart it; and the measuring begins when the providers are started again. So the one last
reconnect is in no figure.

Disconnects are counted in Cluster API's log, and requests in the API server's audit log. To speed things
up, scenarios shorten the tokens and set the operator's clock ahead. Prometheus's clock stays true, so the
harness checks expiry itself. `--real-time` shifts no clock.
"""

import time

_STARTED = time.monotonic()


def say(message: str) -> None:
    print(f"[{time.monotonic() - _STARTED:4.0f} s] {message}", flush=True)
