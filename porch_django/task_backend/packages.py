"""The two packages that offer Django's task API: `django.tasks`, and its backport.

On Django 6 a project may use both at once, through its libraries. Both read `TASKS`, but they share
no class, exception or signal, so each task is served in the terms of the package that made it.
"""

import functools
import sys
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import django
from django.core.exceptions import ImproperlyConfigured

from porch_django.queue.definitions import names
from porch_django.queue.definitions.options import whole_number

_NATIVE, _BACKPORT = "django.tasks", "django_tasks"


class Package:
    def __init__(self, name: str) -> None:
        self.backends: Any = import_module(name).task_backends
        self.base: Any = import_module(f"{name}.base")
        self.signals: Any = import_module(f"{name}.signals")
        self.backend_class: Any = import_module(f"{name}.backends.base").BaseTaskBackend
        self.mails_failures = name == _NATIVE  # Its logger is under Django's.
        exceptions = import_module(f"{name}.exceptions")
        self.no_result: type[Exception] = exceptions.TaskResultDoesNotExist
        self.invalid_task: type[Exception] = (
            exceptions.InvalidTask if name == _NATIVE else exceptions.InvalidTaskError
        )
        self.task_class: Any = self._extend_task()

    def _extend_task(self) -> type:
        invalid_task, plain = self.invalid_task, self.base.Task

        @dataclass(frozen=True, slots=True, kw_only=True)
        class Task(plain):  # type: ignore[misc, valid-type]
            __qualname__ = "Task"
            max_attempts: int | None = None
            kind = property(lambda self: names.task_kind(self.module_path))

            def __post_init__(self) -> None:
                plain.__post_init__(self)
                if self.max_attempts is not None:
                    try:
                        whole_number(self.max_attempts, "max_attempts")
                    except (TypeError, ValueError) as error:
                        raise invalid_task(f"{self.module_path}: {error}") from None

        return Task


_load = functools.cache(Package)

try:
    PRIMARY = _load(_NATIVE if django.VERSION >= (6, 0) else _BACKPORT)
except ModuleNotFoundError as error:
    raise ImproperlyConfigured(
        "Before Django 6.0, tasks need the backport. Run: pip install django-tasks"
    ) from error

Task = PRIMARY.task_class  # Where pickle looks for it.


def in_use() -> list[Package]:
    """The backport patches Django as it loads, so it is left alone unless the project loaded it."""
    return [_load(name) for name in (_NATIVE, _BACKPORT) if name in sys.modules]


def of(task: object) -> Package | None:
    """None for anything that is not a Task."""
    return next((package for package in in_use() if isinstance(task, package.base.Task)), None)
