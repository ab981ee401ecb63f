"""The task API that this version of Django offers."""

from importlib import import_module

import django
import pytest

NAME = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"
BACKEND = "porch_django.task_backend.TaskBackend"
TASKS = {
    "default": {"BACKEND": BACKEND, "QUEUES": ["default", "mail"]},
    "patient": {"BACKEND": BACKEND, "OPTIONS": {"MAX_ATTEMPTS": " 12 "}},
    "immediate": {"BACKEND": f"{NAME}.backends.immediate.ImmediateBackend"},
}

tasks = import_module(NAME)
signals = import_module(f"{NAME}.signals")
exceptions = import_module(f"{NAME}.exceptions")
Status = tasks.TaskResultStatus
InvalidTask = getattr(exceptions, "InvalidTask", None) or exceptions.InvalidTaskError

needs_options = pytest.mark.skipif(
    django.VERSION[:2] == (6, 0), reason="Django 6.0's @task takes no options of a backend"
)
