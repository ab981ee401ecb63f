import atexit
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from porch_django import conf
from porch_django.runner.config import RunnerConfig
from porch_django.support import clock
from porch_django.support.clock import Duration

if TYPE_CHECKING:
    from porch_django.runner.instance import RunnerInstance


class Runner:
    """Runs jobs in this process, on its own threads and database connections."""

    def __init__(
        self,
        *,
        threads: int | None = None,
        queues: str | Iterable[str] | None = None,
        budget: int | None = None,
        async_jobs: int | None = None,
    ) -> None:
        self._config = RunnerConfig.of(
            threads=threads, queues=queues, budget=budget, async_jobs=async_jobs
        )
        self._started: tuple[int, RunnerInstance] | None = None

    @property
    def _instance(self) -> "RunnerInstance | None":
        # A fork copies the instance but none of its threads.
        return self._started[1] if self._started and self._started[0] == os.getpid() else None

    def start(self) -> None:
        """Returns at once. If the database is down, the runner waits for it."""
        from porch_django.runner.instance import RunnerInstance  # noqa: PLC0415

        if self._instance and not self._instance.stopping:
            return
        instance = RunnerInstance(self._config)
        self._started = os.getpid(), instance
        instance.start()
        atexit.register(_abandon, *self._started)

    def poke(self) -> None:
        """Look for due jobs now."""
        if instance := self._instance:
            instance.poke()

    def stop(self, grace: Duration | None = None) -> bool:
        """Claim no more, and wait up to `grace` for running jobs. True if they all ended.

        A job that outlasts the wait keeps its claim until it or the process ends.
        """
        seconds = conf.get().shutdown_grace if grace is None else clock.seconds(grace, "grace")
        return instance.stop(seconds) if (instance := self._instance) else True


def _abandon(pid: int, instance: "RunnerInstance") -> None:
    if pid == os.getpid():
        instance.abandon()
