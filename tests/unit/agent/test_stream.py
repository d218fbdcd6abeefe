"""The agent's reader agrees with the json module, however the response is cut into pieces."""

import io
import json

import pytest

from credhealer.agent.stream import Stream

KEPT = {
    "metadata": {"name": "a", "namespace": "b", "labels": {"c": 'd"\\\N{SNOWMAN}'}},
    "data": {"value": "dg=="},
    "type": "Opaque",
}
SKIPPED = {"nested": [{"a": '\\"]}[{', "b": [1, True, None, {}, []]}] * 4000, "immutable": True, "n": -1.5}


def pieces(text, size):
    response = io.BytesIO(text.encode())
    return Stream(lambda _most: response.read(size))


@pytest.mark.parametrize("size", [7, 1000, 65536])
def test_a_large_secret_keeps_the_fields_that_matter(size):
    large = SKIPPED | KEPT | {"metadata": SKIPPED | KEPT["metadata"]}
    page, metadata = {"metadata": {"continue": "next"}, "items": [large, KEPT]}, {}
    assert list(pieces(json.dumps(page, ensure_ascii=False), size).items(metadata)) == [KEPT, KEPT]
    assert metadata == {"continue": "next"}
    lines = "".join(json.dumps({"type": "ADDED", "object": one}) + "\n" for one in (large, KEPT))
    assert list(pieces(lines, size).events()) == [{"type": "ADDED", "object": KEPT}] * 2


def test_a_list_that_is_cut_short_is_never_taken_for_a_whole_one():
    text = json.dumps({"kind": "SecretList", "metadata": {}, "items": [KEPT | {"immutable": True}]})
    for length in range(len(text)):
        with pytest.raises(ValueError, match=r"^$"):
            list(pieces(text[:length], 5).items({}))
