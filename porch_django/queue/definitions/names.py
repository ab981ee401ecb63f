"""The rules for kinds and queue names."""

import re
from collections.abc import Iterable

from porch_django import conf
from porch_django.support import lists

TASK_PREFIX = "task:"
_NOT_ASCII, _ESCAPED = re.compile(r"[^\0-\x7f]"), re.compile(r":([0-9a-f]{2,5}):")


def check(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A {what} is text, not {type(name).__name__}.")
    if not (match := conf.NAME.fullmatch(name)):
        raise ValueError(
            f"{name[:200]!r} is not a valid {what}: use 1 to 190 characters from "
            "A-Z, a-z, 0-9 and _ . : -"
        )
    return match[0]


def task_kind(path: str) -> str:
    """Kinds are ASCII and Python's names need not be. Stored rows depend on this escape."""
    return TASK_PREFIX + _NOT_ASCII.sub(lambda match: f":{ord(match[0]):x}:", path)


def task_path(kind: str) -> str | None:
    """The reverse of `task_kind`, or None for a kind that is no `django.tasks` task."""
    if not kind.startswith(TASK_PREFIX):
        return None
    path = _ESCAPED.sub(lambda match: chr(int(match[1], 16)), kind.removeprefix(TASK_PREFIX))
    return path if path.isprintable() else kind


def queue_set(queues: str | Iterable[str] | None) -> frozenset[str] | None:
    """Queue names as a person lists them, in lower case. None stands for every queue."""
    if queues is None:
        return None
    text = queues if isinstance(queues, str) else ",".join(queues)
    found = frozenset(check(name, "queue name").lower() for name in lists.split(text))
    if not found:
        raise ValueError("The list of queues is empty. Name at least one.")
    return found
