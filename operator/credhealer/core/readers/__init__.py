"""Other projects' objects that name a kubeconfig Secret, and what those projects refuse in it.

To add a reader, add a file here that defines `READER`, and let the chart's `_access.tpl` list and watch its
kinds. Discovery, the rules for linking, the mirrors and `revert` all follow.
"""

from credhealer.core.extension import defined_in
from credhealer.core.extension.reader import Kind, Reader
from credhealer.core.readers import kueue

READERS: list[Reader] = defined_in(__name__, "READER")


def reader_kinds(
    discover: bool = True, kueue_namespace: str = kueue.READER.home
) -> list[tuple[Kind, Reader]]:
    """Returns each kind to watch, with its reader.

    Readers that reject a link are included even if discovery is off, so that their Secrets stay unlinked.
    """
    placed = (one._replace(home=kueue_namespace) if one is kueue.READER else one for one in READERS)
    return [(kind, reader) for reader in placed if discover or reader.rejects_links for kind in reader.kinds]
