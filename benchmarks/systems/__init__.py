"""A module per job queue, each with its handlers and the shape of `Queue`."""

import os
from importlib import import_module
from typing import Protocol, cast

NAME = os.environ.get("BENCH_SYSTEM", "")
QUEUES = (
    *("porch", "porch-celery", "celery", "huey"),
    *("django-q2", "django-tasks-db", "procrastinate", "pgqueuer", "dbos"),
)


class Queue(Protocol):
    def worker(self, kind: str) -> list[str]:
        """Python's arguments for one worker, set up as best suits this kind of job."""

    def enqueue(self, kind: str, n: int) -> None: ...

    def fill(self, kind: str, count: int) -> None:
        """Enqueue the jobs numbered from 0, by the quickest means."""

    def pending(self) -> bool:
        """Whether the database still shows a job as unfinished."""


class KeepsResults(Queue, Protocol):
    """It has the handler `kept`, a no-op whose result is stored."""

    def results(self) -> int:
        """How many are stored."""


class Joins(Queue, Protocol):
    def join(self, count: int) -> object:
        """Enqueue no-op jobs numbered from 0, and have number `count` follow them all."""


class HasSteps(Protocol):
    def worker(self, kind: str) -> list[str]: ...

    def fill_with_steps(self, count: int, steps: int) -> None:
        """Enqueue jobs of no-op steps, which are numbered from 0 across them all."""

    def pending(self) -> bool: ...


def current() -> Queue:
    return cast(Queue, import_module(f"{__name__}.{NAME.replace('-', '_')}"))
