"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Escapes what would drive a terminal, break a line or turn the direction of writing."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
