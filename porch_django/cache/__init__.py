"""A Django cache backend in process memory, with lazy expiry and exact FIFO eviction."""

from porch_django.cache.backend import FifoCache
from porch_django.cache.store import Stats

__all__ = ["FifoCache", "Stats"]
