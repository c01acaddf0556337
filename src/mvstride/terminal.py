"""Users' text on a terminal."""


def printable(text: str, keep: str = "") -> str:
    """`text` with control characters spelled out, since a terminal would obey them."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)
