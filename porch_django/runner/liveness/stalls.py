"""Whether a runner whose heartbeat goes on is also working. It is judged from memory alone."""

import time
from typing import NamedTuple

from porch_django import conf
from porch_django.models.runner import Stall
from porch_django.queue.attempts import Attempt
from porch_django.runner.claiming.progress import Progress
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.execution import event_loop
from porch_django.runner.execution.pool import Pool

# A handler that heeds its timeout needs a moment to return.
_RETURNING_SECONDS = 1
_JOBS_NAMED = 5


class Verdict(NamedTuple):
    stall: Stall | None = None
    detail: str | None = None


class StallDetector:
    def __init__(
        self, config: RunnerConfig, pool: Pool, progress: Progress, loop: ControlConnection
    ) -> None:
        """`loop` is the actor's connection, for its latest error."""
        self._config = config
        self._pool = pool
        self._progress = progress
        self._loop = loop
        self._patience = min(conf.get().lease, max(conf.get().stuck_after, 1))

    def judge(self) -> Verdict:
        now, running = time.monotonic(), self._pool.running()
        failed_at, error = self._loop.last_error
        if now > self._progress.step_due_at + self._patience:
            return Verdict(Stall.LOOP, error if failed_at > self._progress.step_due_at else None)
        awaited = [attempt for attempt in running if attempt.claim.definition.is_async]
        if self._is_event_loop_in_the_way(awaited):
            return Verdict(Stall.EVENT_LOOP, _named(awaited))
        for attempts, places in self._places(running, awaited):
            if sum(a.deadline < now - _RETURNING_SECONDS for a in attempts) >= places:
                return Verdict(Stall.TIMEOUTS, _named(attempts))
        if tried := self._progress.attempts_to_claim:
            since = max([tried[0], *(attempt.began for attempt in running)])
            if tried[1] > since + self._patience:
                return Verdict(Stall.UNCLAIMED, error if failed_at > since else None)
        return Verdict()

    def _is_event_loop_in_the_way(self, awaited: list[Attempt]) -> bool:
        blocked = event_loop.started and event_loop.started.blocked_seconds > self._patience
        waiting = len(awaited) > 1 or self._progress.async_jobs_due or self._pool.has_unstarted
        return bool(blocked and waiting)

    def _places(
        self, running: list[Attempt], awaited: list[Attempt]
    ) -> list[tuple[list[Attempt], int]]:
        """The attempts that share a set of places, and how many places that has."""
        if not self._config.async_jobs:
            return [(running, self._config.threads)]
        threaded = [attempt for attempt in running if not attempt.claim.definition.is_async]
        return [(threaded, self._config.threads), (awaited, self._config.async_jobs)]

    def has_atomic_job_in_time(self) -> bool:
        """On SQLite such a job has the only write lock, and may rightly keep it for long."""
        now = time.monotonic()
        return any(
            attempt.claim.definition.options.atomic and now < attempt.deadline
            for attempt in self._pool.running()
        )


def _named(attempts: list[Attempt]) -> str | None:
    return ", ".join(str(attempt.claim) for attempt in attempts[:_JOBS_NAMED]) or None
