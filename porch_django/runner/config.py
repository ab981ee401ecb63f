from collections.abc import Iterable
from dataclasses import dataclass

from porch_django import conf
from porch_django.queue.definitions import names
from porch_django.queue.definitions.options import whole_number


@dataclass(frozen=True, slots=True)
class RunnerConfig:
    """What one runner has been asked to do."""

    threads: int
    budget: int
    queues: frozenset[str] | None
    max_jobs: int | None
    once: bool

    @classmethod
    def of(
        cls,
        *,
        threads: int | None = None,
        budget: int | None = None,
        queues: str | Iterable[str] | None = None,
        max_jobs: int | None = None,
        once: bool = False,
    ) -> "RunnerConfig":
        settings = conf.get()
        return cls(
            settings.threads if threads is None else whole_number(threads, "threads"),
            settings.budget if budget is None else whole_number(budget, "budget"),
            names.queue_set(queues),
            None if max_jobs is None else whole_number(max_jobs, "max-jobs"),
            once,
        )
