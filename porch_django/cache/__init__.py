"""Two Django cache backends with lazy expiry and FIFO eviction: in the database, and in memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from porch_django.cache.base import Stats
from porch_django.cache.fifo import FifoCache

if TYPE_CHECKING:
    from porch_django.cache.shared.backend import LockLost, SharedCache

__all__ = ["FifoCache", "LockLost", "SharedCache", "Stats"]


def __getattr__(name: str) -> Any:
    """`SharedCache` loads on first use, so that `FifoCache` needs nothing of any database."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("porch_django.cache.shared.backend"), name)
