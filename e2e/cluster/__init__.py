"""The suite that `make e2e` runs: the image and the chart, on a cluster with real pods."""

from credhealer import __version__
from e2e import ROOT, released
from e2e.packaging import LOADED_REPOSITORY, Dist
from e2e.tools import CACHE

CHART = ROOT / "charts" / "credhealer"
EXAMPLES = ROOT / "docs" / "examples"
WORK = CACHE / "cluster"
DIST = Dist(WORK / "dist")
REGISTRY_CAS = WORK / "certs.d"  # the node's containerd reads it at each pull

IMAGE_REPOSITORY = LOADED_REPOSITORY
IMAGE_TAG = __version__
RELEASED_IMAGE = {"repository": "localhost/credhealer-released", "tag": released.LATEST.version}
CLIENTS_REPOSITORY = "localhost/credhealer-clients"
# The operator takes the tag for Cluster API's version, and this one accepts a link.
CLIENTS_IMAGE = f"{CLIENTS_REPOSITORY}:v1.14.2"
