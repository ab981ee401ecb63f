"""System checks for what must not be kept in a cache that each process has to itself."""

from typing import Any

from django.conf import settings
from django.core import checks
from django.utils.module_loading import import_string

_FIFO_CACHE = "porch_django.cache.fifo.FifoCache"
_SHARED_CACHE = "porch_django.cache.shared.backend.SharedCache"
_CACHED_SESSIONS = {
    "django.contrib.sessions.backends.cache.SessionStore",
    "django.contrib.sessions.backends.cached_db.SessionStore",
}
_AXES_CACHE_HANDLER = "axes.handlers.cache.AxesCacheHandler"


def check_per_process_use(**kwargs: Any) -> list[checks.CheckMessage]:
    errors: list[checks.CheckMessage] = []
    alias = settings.SESSION_CACHE_ALIAS
    if _is_fifo(alias) and _CACHED_SESSIONS & _ancestry(f"{settings.SESSION_ENGINE}.SessionStore"):
        errors.append(
            checks.Error(
                f"Sessions are kept in the cache {alias!r}, a FifoCache. Each process has its own "
                "entries, so a user who logs out stays logged in on the other processes.",
                hint="Point SESSION_CACHE_ALIAS at a porch_django.cache.SharedCache, or set "
                'SESSION_ENGINE to "django.contrib.sessions.backends.db".',
                id="porch.E201",
            )
        )
    # django-axes has such a check, but it compares BACKEND with a fixed list of Django's own.
    alias = getattr(settings, "AXES_CACHE", "default")
    if _is_fifo(alias) and _AXES_CACHE_HANDLER in _ancestry(getattr(settings, "AXES_HANDLER", "")):
        errors.append(
            checks.Error(
                f"django-axes counts failed logins in the cache {alias!r}, a FifoCache. Each "
                "process has its own entries, so a lockout holds in one process only.",
                hint="Point AXES_CACHE at a porch_django.cache.SharedCache, or set "
                'AXES_HANDLER to "axes.handlers.database.AxesDatabaseHandler".',
                id="porch.E202",
            )
        )
    return errors


def is_shared(alias: str) -> bool:
    return _SHARED_CACHE in _ancestry(settings.CACHES[alias].get("BACKEND", ""))


def _is_fifo(alias: str) -> bool:
    return _FIFO_CACHE in _ancestry(settings.CACHES.get(alias, {}).get("BACKEND", ""))


def _ancestry(path: str) -> set[str]:
    """The dotted paths of a class and its bases. A bad path is for its own user to report."""
    try:
        found = import_string(path)
    except ImportError:
        return set()
    return {f"{base.__module__}.{base.__name__}" for base in getattr(found, "__mro__", ())}
