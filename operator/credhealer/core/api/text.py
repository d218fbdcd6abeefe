"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Escapes unprintable characters, such as terminal controls, line breaks and direction overrides."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
