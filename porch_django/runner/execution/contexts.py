"""The context variables that a job starts with."""

from contextlib import suppress
from contextvars import Context

from django.conf import settings
from django.core.cache import caches
from django.urls import set_script_prefix


def new_base() -> Context:
    """As after `django.setup()`: no time zone, language or variable of an earlier job.

    Make it on the thread that will use it, and run each job in a copy, one job at a time.
    """
    context = Context()
    context.run(_set_up)
    return context


def _set_up() -> None:
    set_script_prefix(settings.FORCE_SCRIPT_NAME or "/")
    # Django makes each context its own cache backends, and each of those its own connections.
    for alias in caches:
        with suppress(Exception):  # The job that uses a broken one gets the error.
            caches[alias]
