"""The exceptions that a task or its caller may meet."""

from datetime import datetime
from typing import Any

from porch_django.celery import refusals

__getattr__ = refusals.missing_import


class Retry(Exception):
    """The task is to run again. `Task.retry` raises it."""

    def __init__(
        self,
        message: str | None = None,
        exc: BaseException | None = None,
        when: float | datetime | None = None,
    ) -> None:
        wait = f"at {when}" if isinstance(when, datetime) else f"in {when}s"
        super().__init__(message or f"Retry {wait}" + (f": {exc!r}" if exc else ""))
        self.message, self.exc, self.when = message, exc, when


class MaxRetriesExceededError(Exception):
    def __init__(self, *args: object, task_args: Any = (), task_kwargs: Any = None) -> None:
        super().__init__(*args)
        self.task_args, self.task_kwargs = task_args, task_kwargs or {}


class TaskRevokedError(Exception):
    """The task was revoked, or it expired."""


class TimeoutError(Exception):
    """`AsyncResult.get` gave up waiting."""
