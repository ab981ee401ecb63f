"""The schedules that this code declares, with `@job` or by name."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lifecycle import enqueue
from porch_django.queue.lifecycle.enqueue import PreparedJob
from porch_django.queue.schedules.timing import Timing

_LONGEST_NAME = 190


@dataclass(frozen=True, slots=True)
class Declaration:
    timing: Timing
    prepare: Callable[[], PreparedJob]
    kind: str | None = None  # Where it is known without preparing the job.

    def find_kind(self) -> str:
        """Empty if the job can't be prepared. Its tick then fails, and records why."""
        try:
            return self.kind or self.prepare().kind
        except Exception:
            return ""


_declared: dict[str, Declaration] = {}


def declare(name: str, job: PreparedJob | Callable[[], PreparedJob], timing: Timing) -> None:
    """Make no query. A function is called for each tick, so its handler may be imported later."""
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise ValueError(f"A schedule's name is 1 to 190 printable characters, not {name!r:.200}.")
    if (definition := registry.get(name)) and definition.timing:
        raise ValueError(f"The handler of {name} has a schedule of that name. Choose another.")
    if callable(job):
        _declared[name] = Declaration(timing, lambda: check_job(job()))
    else:
        _declared[name] = Declaration(timing, lambda: job, check_job(job).kind)


def declared() -> dict[str, Declaration]:
    by_handlers = {
        definition.kind: Declaration(
            definition.timing, functools.partial(_without_arguments, definition), definition.kind
        )
        for definition in registry.known().values()
        if definition.timing
    }
    return _declared | by_handlers


def check_job(job: object) -> PreparedJob:
    if not isinstance(job, PreparedJob):
        raise TypeError(f"A schedule takes handler.prepare(...), not a {type(job).__name__}.")
    if job.row.delay_ms or job.row.not_before:
        raise ValueError("A schedule says when its job runs. Remove delay and run_after.")
    return job


def _without_arguments(definition: Definition) -> PreparedJob:
    return PreparedJob(enqueue.fill(enqueue.template(definition.kind, definition), definition, {}))
