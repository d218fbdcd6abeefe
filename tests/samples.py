"""Credentials and kubeconfigs in the shapes that their producers give them."""

import base64
import functools
import json
import time
from email.utils import formatdate
from urllib.parse import urlencode

from e2e.local import manifests
from e2e.local.pki import DAY, YEAR, Authority

SERVER = "https://api.example.test:6443"
LINK = "/var/run/credhealer/credhealer-" + "0123456789abcdef" * 2
# Planted in credentials, and looked for in output.
MARKER = "s3cr3t-marker"
EXEC_VERSION = "client.authentication.k8s.io/v1beta1"


@functools.cache
def authority():
    return Authority(start=time.time() - 2 * YEAR)


def kubeconfig(user=MARKER, server=SERVER, **cluster):
    """Keywords are further fields of the cluster, with _ for -. `ca=None` leaves the CA out."""
    ca = cluster.pop("ca", authority().certificate)
    fields = {name.replace("_", "-"): value for name, value in cluster.items()}
    return manifests.kubeconfig(server, ca, user, cluster=fields)


def base64url(data):
    return base64.urlsafe_b64encode(data.encode()).decode().rstrip("=")


def jwt(**claims):
    signature = MARKER.ljust(342, "A")  # as long as that of a 2,048-bit key
    return ".".join(
        [base64url('{"alg":"RS256"}'), base64url(json.dumps({"sub": MARKER, **claims})), signature]
    )


def oke_token(signed):
    query = urlencode(
        {"authorization": f'Signature signature="{MARKER}"', "date": formatdate(signed, usegmt=True)}
    )
    url = f"https://containerengine.example.test/cluster_request/ocid1.cluster.oc1?{query}"
    return base64.urlsafe_b64encode(url.encode()).decode()


def certificate_user(age_days=0, days=365):
    start = time.time() - age_days * DAY - 300
    return manifests.certificate_user(authority().client(start=start, end=start + days * DAY))


def exec_user(command, *args, **fields):
    return {"exec": {"apiVersion": EXEC_VERSION, "command": command, "args": list(args), **fields}}


def auth_provider_user(name, **config):
    settings = {key.replace("_", "-"): value for key, value in config.items()}
    return {"auth-provider": {"name": name, "config": settings}}
