"""What this process's code has said about flags."""

from collections.abc import Callable
from typing import Any

defaults: dict[str, bool] = {}  # Holds every declared name.
descriptions: dict[str, str] = {}
segments: dict[str, Callable[[Any], object]] = {}
overrides: list[dict[str, bool]] = []  # The innermost is last.


def answer_without_row(name: str, default: bool | None = None) -> bool:
    """The caller's default, then the declared one, then False."""
    return defaults.get(name, False) if default is None else bool(default)
