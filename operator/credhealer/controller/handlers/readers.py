"""The objects of each reader in `core/readers`."""

from typing import Any

from credhealer.controller.state.uses import Uses
from credhealer.core.api.metadata import key_of
from credhealer.core.readers.reader import Reader, Use
from credhealer.kube.watching.feed import WatchEvent, present


async def on_use(event: WatchEvent, kind: str, reader: Reader, uses: Uses, **_: Any) -> None:
    use = Use(f"{kind} {key_of(event['object']).lstrip('/')}", reader)
    if manifest := present(event):
        uses.point(use, reader.secret_of(manifest), reader.state_of(manifest))
    else:
        uses.point(use, None)
