import atexit
import os
from collections.abc import Iterable

from porch_django import clock, conf
from porch_django.clock import Duration
from porch_django.runner.engine import Engine
from porch_django.runner.plan import Plan


class Runner:
    """Runs jobs in this process, on its own threads and database connections."""

    def __init__(
        self,
        *,
        threads: int | None = None,
        queues: str | Iterable[str] | None = None,
        budget: int | None = None,
    ) -> None:
        self._plan = Plan.of(threads=threads, queues=queues, budget=budget)
        self._started: tuple[int, Engine] | None = None

    @property
    def _engine(self) -> Engine | None:
        # A fork copies the engine but none of its threads.
        return self._started[1] if self._started and self._started[0] == os.getpid() else None

    def start(self) -> None:
        """Returns at once. If the database is down, the runner waits for it."""
        if self._engine and not self._engine.stopping:
            return
        engine = Engine(self._plan)
        self._started = os.getpid(), engine
        engine.start()
        atexit.register(_abandon, *self._started)

    def poke(self) -> None:
        """Look for due jobs now."""
        if engine := self._engine:
            engine.poke()

    def stop(self, grace: Duration | None = None) -> bool:
        """Claim no more, and wait up to `grace` for running jobs. True if they all ended.

        A job that outlasts the wait keeps its claim until it or the process ends.
        """
        seconds = conf.get().shutdown_grace if grace is None else clock.seconds(grace, "grace")
        return engine.stop(seconds) if (engine := self._engine) else True


def _abandon(pid: int, engine: Engine) -> None:
    if pid == os.getpid():
        engine.abandon()
