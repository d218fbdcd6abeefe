"""The Secrets that Gardener's token requestor fills: a kubeconfig if they have one, or else a token."""

from collections.abc import Mapping

from credhealer.core.api.metadata import annotation
from credhealer.core.extension.source import Maker, Source
from credhealer.core.kubeconfig import Fields
from credhealer.core.sources.contents import NO_KUBECTL, assembled

# With this the token goes to another cluster, and the Secret stays empty.
_TARGET = "token-requestor.resources.gardener.cloud/target-secret-name"


def _as_kubeconfig(key: str, data: Mapping[str, bytes], _cluster: Fields) -> bytes:
    """Returns the kubeconfig, or builds one from the token, trimmed as client-go trims a token file."""
    return assembled({}, {"token": data[key].decode().strip()}) if key == "token" else data[key]


SOURCE = Source(
    "Gardener",
    keys=lambda _: ("kubeconfig", "token"),
    label="resources.gardener.cloud/purpose",
    label_value="token-requestor",
    claims=lambda manifest: not annotation(manifest, _TARGET),
    as_kubeconfig=_as_kubeconfig,
    margin=lambda life: life / 10,  # it renews by 84% of a token's life
    no_key="The Secret has no key {keys}; {found}. Look at the logs of Gardener's token requestor.",
    renewal="Look at the logs of Gardener's token requestor.",
    words=(
        *NO_KUBECTL,
        (
            "Add one to its user, and check the spelling and case of the user's fields",
            "Look at the logs of Gardener's token requestor",
        ),
    ),
    maker=Maker.CLOSED,
)
