"""In every stored revision of an applied Secret, its producer alone owns the kubeconfig's key."""

import json
import ssl
from contextlib import suppress

import urllib3

from e2e.chaos.fleet import APPLIED
from e2e.chaos.rig import FLEET, Rig
from e2e.local.api import path_of
from e2e.local.manifests import CLUSTER_LABEL, Manifest
from e2e.local.provider import MANAGER


class Ownership:
    """It follows a watch, since to look now and then would miss a key that is taken and given back."""

    def __init__(self, rig: Rig) -> None:
        self.revisions = 0
        self._rig, self._version = rig, 0
        tls = ssl.create_default_context(cadata=rig.plane.ca.decode())
        headers = {"Authorization": f"Bearer {rig.plane.admin_token}"}
        self._pool = urllib3.PoolManager(ssl_context=tls, headers=headers, retries=False)

    def check(self) -> None:
        query = {
            "watch": "true",
            "labelSelector": f"{CLUSTER_LABEL} in ({','.join(APPLIED)})",
            "resourceVersion": str(self._version),
            "timeoutSeconds": "1",
        }
        with suppress(urllib3.exceptions.HTTPError):  # a fault may have taken the server away
            url = self._rig.plane.server + path_of("Secret", FLEET)
            for event in map(json.loads, self._pool.request("GET", url, fields=query).data.splitlines()):
                if event.get("type") in ("ADDED", "MODIFIED"):
                    self._judge(event["object"]["metadata"])
                elif event.get("type") == "ERROR":  # a restart has lost the history
                    self._version = 0

    def _judge(self, metadata: Manifest) -> None:
        self._version = max(self._version, int(metadata["resourceVersion"]))
        self.revisions += 1
        owners = [
            (entry["manager"], entry["operation"])
            for entry in metadata["managedFields"]
            if "f:value" in entry["fieldsV1"].get("f:data", {})
        ]
        if owners != [(MANAGER, "Apply")]:
            self._rig.report("ownership", f"the key of {metadata['name']} is owned by {owners}")
