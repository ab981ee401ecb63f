"""A backend for `django.tasks`, on porch's table and runner. See docs/reference/tasks.md."""

from porch_django.task_backend.backend import TaskBackend

__all__ = ["TaskBackend"]
