"""The runner, which claims due jobs and runs them on threads of its own."""

from porch_django.runner.runner import Runner

__all__ = ["Runner"]
