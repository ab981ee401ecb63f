"""Lists as people type and paste them."""

import re

_ITEM = re.compile(r"[^\s,;]+")


def split(text: str) -> list[str]:
    """Commas, semicolons, spaces and new lines all separate, and empty items are dropped."""
    return _ITEM.findall(text)
