"""Other projects' objects that name a kubeconfig Secret, and what those projects cannot bear.

To add a reader, add a file here that defines `READER`, and let the chart's `_access.tpl` list and watch its
kinds. The rules for linking, the mirrors and `revert` all follow.
"""

from credhealer.core.discovery import defined_in
from credhealer.core.readers.reader import Reader

READERS: list[Reader] = defined_in(__name__, "READER")
