"""What a source says."""

from collections.abc import Callable
from typing import NamedTuple

from credhealer.core.api.metadata import Manifest, label
from credhealer.core.api.reasons import Reason


class Source(NamedTuple):
    label: str  # by which its Secrets are listed and watched
    keys: Callable[[Manifest], tuple[str, ...]]  # where the credential may be; the first that is there counts
    label_value: str = ""  # empty for any
    claims: Callable[[Manifest], bool] = lambda _: True  # where other Secrets have that label too
    # The layout: from that key's content, and the whole Secret, to a kubeconfig that means the same.
    # What it cannot read is Malformed, unless it raises an UnreadableKubeconfig that says more.
    as_kubeconfig: Callable[[bytes, Manifest], bytes] = lambda content, _: content
    no_key: str = "The Secret has no key {keys}; {found}. Have its producer write it again."
    normal: tuple[Reason, ...] = ()  # findings in the text that are no fault for its readers
    allows_links: bool = False  # by the usual rules, so the key must hold the kubeconfig itself
    precedence: int = 100  # of two that claim a Secret, the lower has it; those that allow links come first

    @property
    def selector(self) -> str:
        return f"{self.label}={self.label_value}" if self.label_value else self.label

    @property
    def exclusion(self) -> str:
        return f"{self.label}!={self.label_value}" if self.label_value else f"!{self.label}"

    def labels(self, manifest: Manifest) -> bool:
        value = label(manifest, self.label)
        return value is not None and self.label_value in ("", value)
