"""A surface is a flat dict of facts. The present one may add to the released one, and change nothing."""


def broken(released, present):
    assert released, "nothing was read from the released commit"
    return [
        f"{name}: was {value!r}, is {repr(present[name]) if name in present else 'gone'}"
        for name, value in released.items()
        if name not in present or present[name] != value
    ]


def flatten(document, leave_out=(), path=""):
    """A fact for each leaf. A list's items go by their name, type or reason, so that more may come."""
    if isinstance(document, dict):
        children = {key: child for key, child in document.items() if key not in leave_out}
        if "properties" in document:  # a schema, in which a first required field is a change too
            children.setdefault("required", [])
    elif isinstance(document, list) and not path.endswith(".required"):
        children = {_label(item, position): item for position, item in enumerate(document)}
    else:
        return {path: sorted(document) if isinstance(document, list) else document}
    facts = {path: "present"}
    for key, child in children.items():
        facts |= flatten(child, leave_out, f"{path}.{key}")
    return facts


def _label(item, position):
    if not isinstance(item, dict):
        return item
    return next((item[key] for key in ("name", "type", "reason") if key in item), position)
