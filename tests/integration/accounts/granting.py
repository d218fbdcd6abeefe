"""A fleet with CredentialGrants, and ways to see what the workload cluster holds of ours."""

import subprocess

from credhealer.core.names import short_digest
from e2e.chaos.proxy import Proxy
from e2e.local import manifests, webhook
from e2e.local.api import path_of
from e2e.local.pki import KeyPair
from e2e.local.process import free_port
from e2e.local.wait import PATIENCE, wait_for
from tests.integration.issuing.fleet import ALLOW, KINDS, Fleet

KIND = "CredentialGrant"
ARGO = {"argocd.argoproj.io/secret-type": "cluster"}
READ_SECRETS = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}
READ_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
SOURCE = {"example.com/source": "true"}
ADMIN = {"clusterRole": "cluster-admin"}


class Granting(Fleet):
    def start(self, *flags, issuing=False, grants=True, **settings):
        return super().start(*["--grants"] * grants, *flags, issuing=issuing, namespaces=[], **settings)

    def start_issuing(self, way, *flags, **settings):
        """Starts an operator whose issued tokens go back by its own writes, or by "webhook"."""
        if way != "webhook":
            return self.start(*flags, issuing=True, **settings)
        port, api = free_port(), self.site.api
        hook = webhook.register(api, self.site.namespace, port)
        self.site.cleanup.callback(api.delete, webhook.KIND, None, hook["metadata"]["name"])
        operator = self.start(f"--webhook-listen=127.0.0.1:{port}", *flags, issuing=True, **settings)
        wait_for(lambda: operator.metric("credhealer_webhook_working") == 1, "the webhook to work")
        return operator

    def revert(self, *flags):
        own = ("--install-name=credhealer", f"--own-namespace={self.site.namespace}")
        return self.site.revert(ALLOW, "--issued-token-drain=1", *own, *flags, program=self.program)

    def command(self, *arguments, kubeconfig=None):
        """Returns the command line of `credhealer` with those arguments, by default as an administrator."""
        return [*self.program, *arguments, f"--kubeconfig={kubeconfig or self.site.plane.kubeconfig}"]

    def run(self, *arguments, kubeconfig=None, answer=""):
        command = self.command(*arguments, kubeconfig=kubeconfig)
        return subprocess.run(command, capture_output=True, text=True, input=answer, timeout=PATIENCE)

    def new_namespace(self):
        return self.site.api.new_namespace()

    def proxy(self):
        """Returns a proxy in front of the workload cluster, at which a Cluster can point."""
        proxy = self.site.cleanup.enter_context(Proxy(self.workload))
        proxy.ca = self.workload.ca
        return proxy

    def granted_behind_a_proxy(self):
        """Returns a Cluster whose administrator's grant is ready, the proxy to it, and the operator."""
        proxy = self.proxy()
        prod = self.cluster(at=proxy)
        self.grant(access=ADMIN)
        operator = self.start()
        self.status(matched=1, ready=1)
        return prod, proxy, operator

    def our_objects(self, kind, at=None):
        selector = f"credhealer.io/install={short_digest(f'{self.site.namespace}/credhealer')}"
        return (at or self.workload).api.items(kind, labelSelector=selector)

    def ours(self, *kinds, at=None):
        """Returns the names of this install's objects in the workload cluster."""
        return [one["metadata"]["name"] for kind in kinds or KINDS for one in self.our_objects(kind, at)]

    def uids(self):
        return {one["metadata"]["name"]: one["metadata"]["uid"] for one in self.our_objects("ServiceAccount")}

    def wait_until_clean(self):
        wait_for(lambda: not self.ours(), "the workload cluster to hold nothing of ours")

    def grant(self, name="tool", selector=None, access=None, secret_name=None, **secret):
        spec = {
            "clusters": {"namespaces": [self.site.namespace], "selector": {"matchLabels": selector or {}}},
            "access": access or {"rules": [READ_SECRETS]},
            "secret": {"format": "Kubeconfig", **secret} | ({"name": secret_name} if secret_name else {}),
        }
        return self.site.api.create(
            {"apiVersion": "credhealer.io/v1alpha1", "kind": KIND, "metadata": {"name": name}, "spec": spec}
        )

    def grant_from_secrets(self, name="tool", access=None, secret=None, **spec):
        """Creates a grant for the Secrets of the site's namespace that have the label SOURCE."""
        spec |= {
            "secrets": {"namespaces": [self.site.namespace], "selector": {"matchLabels": SOURCE}},
            "access": access or {"rules": [READ_SECRETS]},
            "secret": {"format": "Kubeconfig", **(secret or {})},
        }
        return self.site.api.create(
            {"apiVersion": "credhealer.io/v1alpha1", "kind": KIND, "metadata": {"name": name}, "spec": spec}
        )

    def store(self, name, data, labels, type_="Opaque", **metadata):
        """Creates a Secret that is no Cluster's, and returns its name."""
        secret = manifests.secret(self.site.namespace, name, data, labels=labels, **metadata)
        self.site.api.create(secret | {"type": type_})
        return name

    def kubeconfig(self, user, at=None):
        """Returns a kubeconfig for the workload cluster. `user` is a token, a KeyPair or a user's fields."""
        user = manifests.certificate_user(user) if isinstance(user, KeyPair) else user
        return manifests.kubeconfig((at or self.workload).server, self.workload.ca, user)

    def change(self, name="tool", **spec):
        self.site.api.patch(KIND, None, name, {"spec": spec})

    def status(self, matched, ready, failed=0, name="tool"):
        """Waits until the status of the grant's present spec has those counts, and returns it."""

        def reached():
            grant = self.site.api.get(KIND, None, name)
            status = grant.get("status", {})
            counts = [status.get(key) for key in ("observedGeneration", "matchedClusters", "readyClusters")]
            is_it = counts == [grant["metadata"]["generation"], matched, ready]
            return status if is_it and len(status.get("failures", ())) == failed else None

        return wait_for(reached, f"{ready} of {matched} to be ready, and {failed} to fail")

    def edit_report(self, provider, **fields):
        """Changes those fields of each grant in the Cluster's CredentialHealth."""
        health = provider.health()
        for one in health["status"]["grants"]:
            one.update(fields)
        path = path_of("CredentialHealth", self.site.namespace, provider.secret_name, "status")
        self.site.api.request("PUT", path, health)

    def account_of(self, provider, name="tool"):
        def found():
            grants = self.site.status(provider.secret_name).get("grants", ())
            return next((one.get("serviceAccount") for one in grants if one["name"] == name), None)

        return wait_for(found, "the ServiceAccount to be reported")
