"""The suite that `make e2e` runs: the image and the chart, on a cluster with real pods."""

from e2e import ROOT
from e2e.tools import CACHE

CHART = ROOT / "charts" / "credhealer"
WORK = CACHE / "cluster"

# A registry name that no node will ever ask: the images are loaded, and only a test pulls a missing one.
IMAGE_REPOSITORY = "localhost/credhealer"
IMAGE_TAG = "e2e"
CLIENTS_REPOSITORY = "localhost/credhealer-clients"
# The tag is what the operator compares with its ceiling for Cluster API.
CLIENTS_IMAGE = f"{CLIENTS_REPOSITORY}:v1.14.2"
