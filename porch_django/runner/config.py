from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from porch_django import conf
from porch_django.queue.definitions import names
from porch_django.queue.definitions.options import whole_number

_DEFAULT_BUDGET = 500


@dataclass(frozen=True, slots=True)
class RunnerConfig:
    """What one runner has been asked to do."""

    threads: int
    async_jobs: int | None
    budget: int
    queues: frozenset[str] | None
    queue_limits: Mapping[str, int]
    max_jobs: int | None
    once: bool

    @classmethod
    def of(
        cls,
        *,
        threads: int | None = None,
        async_jobs: int | None = None,
        budget: int | None = None,
        queues: str | Iterable[str] | None = None,
        max_jobs: int | None = None,
        once: bool = False,
    ) -> "RunnerConfig":
        settings = conf.get()
        threads = settings.threads if threads is None else whole_number(threads, "threads")
        if async_jobs is not None:
            whole_number(async_jobs, "async-jobs")
        async_jobs = async_jobs or settings.async_jobs
        # As many async jobs may wait for a place as have one.
        fitting = settings.budget or max(_DEFAULT_BUDGET, threads + 2 * (async_jobs or 0))
        return cls(
            threads,
            async_jobs,
            fitting if budget is None else whole_number(budget, "budget"),
            names.queue_set(queues),
            settings.queue_limits,
            None if max_jobs is None else whole_number(max_jobs, "max-jobs"),
            once,
        )
