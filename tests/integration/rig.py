"""A namespace with an operator in it, and ways to give it work and to see what it did."""

import itertools
import subprocess
from datetime import UTC, datetime
from time import time

from e2e.local import manifests
from e2e.local.eks import eks_token
from e2e.local.provider import Provider, wait_for_condition
from e2e.local.services import CREDHEALER, start_credhealer
from e2e.local.wait import PATIENCE, wait_for
from tests import samples
from tests.integration.workloads import CORE, deployment

TOKEN_DIR = "/var/run/credhealer"
LINK, MIRROR, INSTALL = "credhealer.io/link", "credhealer.io/mirror", "credhealer.io/install"
WATCHED = {"credhealer.io/watch": "true"}
# A loaded machine must not cost an operator its lead, nor make an agent's Lease look stuck.
_PATIENT = ("--lease-duration=60", "--agent-timeout=3600")


def eks_kubeconfig(lifetime=900):
    return samples.kubeconfig(eks_token(lifetime))


def is_secret_write(request):
    return request.method == "PATCH" and "/secrets/" in request.path


def agents_leases(request):
    return request.path.endswith("/leases") and request.method == "GET"


report_connection = Provider.report_connection


class Site:
    def __init__(self, plane, folder, cleanup):
        self.plane, self.api, self.folder, self.cleanup = plane, plane.api, folder, cleanup
        self.namespace = self.api.new_namespace()
        self.running = None  # the operator that was started last
        self._numbers = itertools.count(1)

    def start(self, *flags, account="operator", rules=None, via=None, wait=True, command="run", **settings):
        """Starts an operator at debug level, directly or `via` a proxy."""
        token = self.plane.account(self.namespace, account, rules).token
        path = self.folder / f"{account}-{next(self._numbers)}"
        path.write_bytes(manifests.kubeconfig((via or self.plane).server, self.plane.ca, token))
        defaults = {"own_namespace": self.namespace, "namespaces": [self.namespace], "token_dir": TOKEN_DIR}
        flags = ("--log-level=debug", *(_PATIENT if command == "run" else ()), *flags)
        service = start_credhealer(command, path, path.with_suffix(".log"), *flags, **defaults | settings)
        self.cleanup.callback(lambda: print(f"--- {service.log_file}\n{service.log[-5000:]}"))
        self.cleanup.enter_context(service)
        if command == "run":
            self.running = service
        return service.wait_until_ready() if wait else service

    def revert(self, *flags, account="revert", rules=None, program=CREDHEALER):
        access = f"--kubeconfig={self.plane.account(self.namespace, account, rules).kubeconfig}"
        command = [*program, "revert", access, f"--namespace={self.namespace}", *flags]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    def lease(self, name="agent", serves="*", folder=TOKEN_DIR, pod=None, age=0, namespace=None, reads=None):
        """Creates or renews the Lease by which an agent says that it is alive."""
        metadata = {
            "namespace": namespace or self.namespace,
            "name": name,
            "labels": {"credhealer.io/agent": "true"},
            "annotations": {"credhealer.io/token-dir": folder, "credhealer.io/namespaces": serves},
        }
        if reads:
            metadata["annotations"]["credhealer.io/reads"] = reads
        if pod:
            identity = {key: pod["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Pod", **identity}]
        spec = {"renewTime": datetime.fromtimestamp(time() - age, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
        self.api.apply(
            {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
        )

    def name_cluster_api(self, image="capi:v1.14.2"):
        """Creates Cluster API's core controller, and returns the flag that names it as a consumer."""
        self.api.create(deployment(self.namespace, CORE, image))
        return f"--consumer={self.namespace}/{CORE}"

    def new_name(self):
        return f"c{next(self._numbers)}"

    def provider(self, name=None, style="aws", lifetime=900, cluster=True, **metadata):
        place = (self.api, self.namespace, name or self.new_name())
        made = Provider(*place, samples.SERVER, samples.authority().certificate, style, lifetime)
        return made.create(cluster, **metadata)

    def linked(self, name=None, style="aws", cluster=True, **metadata):
        """Returns a provider whose Secret is linked, and whose report has no further write to come."""
        provider = self.provider(name, style, cluster=cluster, **metadata)
        if cluster:  # it is created after the Secret, which can be linked before the operator has seen it
            provider.wait_for_condition("Connected", "NotReported")
        provider.wait_for_condition("Reloadable", "Linked")
        return provider

    def secret(self, value, immutable=False, **metadata):
        """Creates a Cluster's Secret without the Cluster, and returns its name."""
        manifest = manifests.cluster_secret(self.namespace, self.new_name(), value, **metadata)
        return self.api.create(manifest | {"immutable": immutable})["metadata"]["name"]

    def get(self, kind, name):
        return self.api.get(kind, self.namespace, name)

    def find(self, kind, name):
        return self.api.find(kind, self.namespace, name)

    def patch(self, kind, name, patch, subresource=""):
        return self.api.patch(kind, self.namespace, name, patch, subresource)

    def delete(self, kind, name):
        self.api.delete(kind, self.namespace, name, **({"gracePeriodSeconds": 0} if kind == "Pod" else {}))

    def annotate(self, kind, name, key, value):
        self.patch(kind, name, {"metadata": {"annotations": {key: value}}})

    def write(self, name, value, key="value"):
        self.patch("Secret", name, {"data": {key: manifests.encode(value)}})

    def value(self, name, key="value"):
        return manifests.secret_value(self.get("Secret", name), key)

    def link(self, name, key="value"):
        return manifests.user_of(self.value(name, key)).get("tokenFile")

    def status(self, name):
        return (self.find("CredentialHealth", name) or {}).get("status", {})

    def becomes(self, name, type_, reason):
        """Waits for the condition to have that reason, and returns it."""
        health = wait_for_condition(self.api, self.namespace, name, type_, reason)
        return next(found for found in health["status"]["conditions"] if found["type"] == type_)

    def counts(self, name, rotations):
        wait_for(lambda: self.status(name).get("tokenRotations") == rotations, f"{rotations} rotations")

    def goes(self, kind, name):
        wait_for(lambda: self.find(kind, name) is None, f"the {kind} {name} to go")

    def events(self, name):
        found = self.api.items("Event", self.namespace, fieldSelector=f"involvedObject.name={name}")
        return [(event["type"], event["reason"]) for event in found]

    def writes(self, name=None, account="operator"):
        """What that account tried to write, but for Leases, as "verb resource"."""
        return [
            f"{write.verb} {write.resource}"
            for write in self.plane.writes(f"system:serviceaccount:{self.namespace}:{account}")
            if write.resource != "leases" and name in (None, write.name)
        ]

    def settle(self, operator=None):
        """Returns once the operator has dealt with every Secret written so far: a watch keeps their order."""
        name = self.secret(samples.kubeconfig(samples.certificate_user()))
        self.becomes(name, "Ready", "Valid")
        operator = operator or self.running
        wait_for(lambda: operator.metric("credhealer_queue_depth") == 0, "an empty queue")
        return name
