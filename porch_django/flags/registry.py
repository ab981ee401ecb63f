"""What this process's code has said about flags."""

from collections.abc import Callable
from typing import Any

defaults: dict[str, bool] = {}  # Holds every declared name.
descriptions: dict[str, str] = {}
segments: dict[str, Callable[[Any], object]] = {}
overrides: list[dict[str, bool]] = []  # The innermost is last.
