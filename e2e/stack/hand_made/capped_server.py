"""Cluster API with each type of issued token, and with none, against a server that caps time-bound ones."""

import base64
import json
import secrets
import time
from collections.abc import Iterator
from functools import partial

from credhealer.core.expiry import read_token
from e2e.local.manifests import user_of
from e2e.local.provider import Provider, Rotation
from e2e.local.wait import wait_for
from e2e.stack.claims import Claim, claim, comes_true, premise
from e2e.stack.cluster_api import Manager
from e2e.stack.hand_made.token_cap import CAP, capped_plane
from e2e.stack.install import Install
from e2e.stack.scenarios import TIME_TO_NOTICE
from e2e.stack.site import Site

# The operator issues no token that lasts less than twice the provider's. With EKS's 15 minutes the control
# would get none, so a stand-in provider writes shorter ones.
_PROVIDERS_LIFE = 120
_LEEWAY = 60  # for which an API server still accepts a time-bound token


class CappedServer:
    """When constructed, the manager is running, and has connected with the issued tokens."""

    def __init__(self, site: Site, manager: Manager) -> None:
        self._site, self._manager = site, manager
        manager.start()
        self.workload = capped_plane(site)
        self.workload.start_token_controller()
        for name, token_type in (("secret-based", "SecretBased"), ("time-bound", "TimeBound")):
            site.api.new_namespace(name)
            flags = ["--issue-tokens", f"--issued-token-type={token_type}", "--probe-allow=127.0.0.1"]
            values = ["issuing.enabled=true", f"issuing.tokenType={token_type}"]
            Install(
                site,
                name,
                [name],
                flags,
                values,
                has_webhook=True,
                has_default_rate_limit=True,
                has_agent=False,
            )
        self._clusters = [self._cluster(name) for name in ("secret-based", "time-bound", "unissued")]
        self._ours, self._time_bound, self._unissued = self._clusters
        self._rotation = site.cleanup.enter_context(Rotation(self._clusters, _PROVIDERS_LIFE / 3))
        for cluster in (self._ours, self._time_bound):
            cluster.wait_for_condition("Issued", "TokenIssued")
        self._first = [wait_for(partial(_issued_token, one), "an issued token") for one in self._clusters[:2]]
        manager.process.close()  # it may have connected with the provider's first token
        manager.start()
        manager.process.wait_for(lambda: all(map(manager.connects, self._clusters)), "it connected to all")
        self._started = time.time()

    def play(self) -> Iterator[Claim]:
        manager = self._manager
        lasting, (start, end) = (read_token(one).validity for one in self._first)
        assert start
        assert end
        yield premise(
            f"The Secret-based token has no expiry, and the time-bound one lasts {CAP} s",
            (lasting.end, end - start) == (None, CAP),
            (lasting.end, end - start),
        )
        comes_true(lambda: manager.disconnects(self._time_bound), end + 2 * _LEEWAY - time.time())
        # Had ours been capped too, it would be lost by then.
        until = max(time.time(), self._started + CAP + _LEEWAY) + TIME_TO_NOTICE
        manager.process.wait_for(lambda: time.time() > until, "the run was over", CAP + 2 * _LEEWAY)

        ended = sum(self.workload.tokens.end_of(one) < time.time() for one in self._ours.tokens)
        for control, against in ((self._time_bound, "with time-bound ones"), (self._unissued, "with none")):
            yield claim(
                f"It never disconnects in {time.time() - self._started:.0f} s, "
                f"in which {ended} of the provider's tokens expire",
                lambda count: count == 0,
                manager.disconnects(self._ours),
                manager.disconnects(control),
                against,
            )
        lost = [round(one - end) for one in manager.times_of("Disconnected", self._time_bound)]
        yield premise(
            "The time-bound control holds until its token's end (seconds after that end)",
            bool(lost) and min(lost) >= 0,
            lost,
        )
        yield premise("No write of the provider fails", not self._rotation.failures, self._rotation.failures)

    def _cluster(self, name: str) -> Provider:
        api, workload = self._site.api, self.workload
        made = Provider(
            api,
            api.new_namespace(name),
            name,
            workload.server,
            workload.ca,
            lifetime=_PROVIDERS_LIFE,
            issue=self._providers_token,
        )
        return made.create()

    def _providers_token(self, life: float) -> str:
        now = int(time.time())
        parts = ({"alg": "RS256"}, {"sub": "provider", "iat": now, "exp": now + int(life)})
        encoded = [base64.urlsafe_b64encode(json.dumps(one).encode()).decode().rstrip("=") for one in parts]
        return self.workload.tokens.allow(".".join([*encoded, secrets.token_urlsafe(256)]), life)


def _issued_token(cluster: Provider) -> str | None:
    token: str = user_of(cluster.value())["token"]
    return token if read_token(token).claims else None
