"""Crossplane's connection Secrets, of which those of clusters have a kubeconfig."""

from credhealer.core.api.reasons import Reason
from credhealer.core.extension.source import MAY_BE_PROVIDED, Maker, Source
from credhealer.core.sources.contents import has_key

SOURCE = Source(
    "Crossplane",
    keys=lambda _: ("kubeconfig",),
    type="connection.crossplane.io/v1alpha1",
    holds=lambda manifest: has_key(manifest, "kubeconfig"),
    # A ProviderConfig's `identity` takes the place of the user, as is usual for GKE and AKS.
    doubtful=(*MAY_BE_PROVIDED, Reason.NO_CREDENTIALS, Reason.INTERACTIVE_LOGIN),
    renewal="Look at the managed resource that writes this Secret.",
    maker=Maker.CONTROLLER,
)
