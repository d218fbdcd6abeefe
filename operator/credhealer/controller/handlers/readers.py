"""The objects of each reader in `core/readers`."""

from typing import Any

from credhealer.controller.state.uses import Uses
from credhealer.core.api.metadata import key_of
from credhealer.core.readers.reader import Reader, Use
from credhealer.kube.watching.feed import Event, present


async def on_use(event: Event, kind: str, reader: Reader, uses: Uses, **_: Any) -> None:
    manifest = event["object"]
    name = present(event) and reader.secret_name(manifest)
    secret_key = f"{manifest['metadata']['namespace']}/{name}" if name else None
    uses.point(Use(f"{kind} {key_of(manifest)}", reader), secret_key)
