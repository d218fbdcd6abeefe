"""Any Secret that is labelled `credhealer.io/watch: "true"`."""

from credhealer.core import names
from credhealer.core.api.metadata import Manifest, annotation
from credhealer.core.extension.source import Source

USUAL_KEYS = (names.CLUSTER_SECRET_KEY, "value.yaml", "kubeconfig", "config")


def _keys(manifest: Manifest) -> tuple[str, ...]:
    chosen = annotation(manifest, names.KEY_ANNOTATION)
    return (chosen,) if chosen else USUAL_KEYS


SOURCE = Source(
    "OptedIn",
    keys=_keys,
    label=names.WATCH_LABEL,
    label_value="true",
    precedence=3,
    allows_links=True,
    doubtful=(),
    no_key="The Secret has no key {keys}; {found}. "
    f"Store the kubeconfig there, or name its key in the annotation {names.KEY_ANNOTATION}.",
)
