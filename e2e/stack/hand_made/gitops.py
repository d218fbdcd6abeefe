"""Argo CD and credhealer in a management cluster without Cluster API, and the cluster that they deploy to."""

import json
from collections import Counter

from e2e.local import manifests
from e2e.local.hand_made import ARGO_CD, RENEW, argo_cd_data
from e2e.local.pki import KeyPair
from e2e.local.wait import PATIENCE
from e2e.stack.argo_cd import APPLICATION, NAMESPACE, TARGET, ArgoCd
from e2e.stack.claims import comes_true
from e2e.stack.hand_made.token_uses import TokenUses
from e2e.stack.install import Install
from e2e.stack.site import Site

TOKEN_LIFE = 600  # the shortest that the operator accepts
_HOSTS = [f"127.0.0.{number}" for number in range(2, 10)]


class GitOps:
    """Each Application has a name, which is also that of its ConfigMap and of its cluster."""

    def __init__(self, site: Site) -> None:
        self.site, self.argo, self.uses = site, ArgoCd(site), TokenUses(site.folder)
        # The stack's network namespace has only loopback.
        args = ["--bind-address=0.0.0.0", *self.uses.server_args]
        self.workload = site.new_plane("workload", args=args, hosts=_HOSTS)
        self.workload.start_token_controller()
        self.workload.api.new_namespace(TARGET)
        self._hosts = iter(_HOSTS)
        self._revisions = Counter[str]()
        flags = ["--grants", "--self-renewal", f"--self-renewal-token-life={TOKEN_LIFE}s"]
        # No token is deleted this soon after a rotation, and the second comes just before the first's end.
        flags.append("--issued-token-drain=30")
        self.install = Install(
            site,
            "hand-made",
            [],
            [*flags, "--probe-allow=127.0.0.0/8"],
            ["grants.enabled=true", "selfRenewal.enabled=true"],
            has_default_rate_limit=True,
            has_agent=False,
        )

    def new_server(self) -> str:
        """Returns another URL of the workload cluster, which Argo CD takes for another cluster."""
        return self.workload.server.replace("127.0.0.1", next(self._hosts))

    def add_cluster(self, name: str, credential: str | KeyPair) -> None:
        """Writes the Secret that `argocd cluster add` writes, and deploys an Application to that cluster."""
        data = argo_cd_data(self.new_server(), self.workload.ca, credential, name)
        self.site.api.create(manifests.secret(NAMESPACE, name, data, labels=ARGO_CD | {"case": name}))
        self.argo.deploy_to(name, {"case": name})

    def opt_in(self, name: str) -> None:
        self.site.api.patch("Secret", NAMESPACE, name, {"metadata": {"labels": RENEW}})

    def token_in(self, secret: str) -> str:
        """Returns "" if that cluster Secret holds no token."""
        config = manifests.secret_value(self.site.api.get("Secret", NAMESPACE, secret), "config")
        return str(json.loads(config).get("bearerToken", ""))

    def is_synced(self, name: str) -> bool:
        """Returns whether the workload cluster has the last revision that was pushed."""
        found = self.workload.api.find("ConfigMap", TARGET, name)
        return found is not None and int(found["data"]["revision"]) == self._revisions[name]

    def push(self, name: str) -> None:
        self._revisions[name] += 1
        self.argo.push(name, self._revisions[name])

    def syncs(self, name: str) -> bool:
        """Pushes a new revision, and returns whether it arrives."""
        self.push(name)
        return comes_true(lambda: self.is_synced(name), PATIENCE)

    def is_refused(self, name: str) -> bool:
        """Returns whether the Application's status says that the cluster has answered with a 401."""
        status = json.dumps((self.site.api.find(APPLICATION, NAMESPACE, name) or {}).get("status"))
        return "provide credentials" in status or "Unauthorized" in status
