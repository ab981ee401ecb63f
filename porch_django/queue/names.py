"""The rule for kinds and queue names."""

import re
from collections.abc import Iterable

_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,190}")


def check(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A {what} is text, not {type(name).__name__}.")
    if not (match := _NAME.fullmatch(name)):
        raise ValueError(
            f"{name[:200]!r} is not a valid {what}: use 1 to 190 characters from "
            "A-Z, a-z, 0-9 and _ . : -"
        )
    return match[0]


def queue_set(queues: str | Iterable[str] | None) -> frozenset[str] | None:
    """Queue names as a person lists them, in lower case. None stands for every queue."""
    if queues is None:
        return None
    text = queues if isinstance(queues, str) else ",".join(queues)
    found = frozenset(check(name, "queue name").lower() for name in re.findall(r"[^\s,;]+", text))
    if not found:
        raise ValueError("The list of queues is empty. Name one, or leave it out to serve all.")
    return found
