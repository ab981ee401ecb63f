"""Numbers in settings, which are text when they come from the environment."""

import math


def number(value: object) -> float:
    """Raises ValueError for anything else, a bool included."""
    if math.isnan(found := float(str(value))):
        raise ValueError
    return found


def count(value: object) -> int:
    """A whole number, 1 or more, or else ValueError."""
    if not ((found := number(value)).is_integer() and found > 0):
        raise ValueError
    return int(found)


def is_none(value: object) -> bool:
    return str(value).strip().lower() == "none"
