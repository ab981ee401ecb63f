"""What a handler can learn about its own run, and how it can steer it."""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar

from porch_django import clock
from porch_django.clock import Duration
from porch_django.queue.claims import Claim
from porch_django.queue.failures import stored_by_name


class Snooze(Exception):
    """Raise it to run again after `duration`, without spending an attempt."""

    def __init__(self, duration: Duration) -> None:
        super().__init__(duration)
        self.seconds = clock.seconds(duration, "Snooze's duration")


@stored_by_name
class GiveUp(Exception):
    """Raise it to fail now, with no retry."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)


class Run:
    """The runner's side of one attempt. The heartbeat's thread reads it and may cancel it."""

    __slots__ = (
        *("began", "cancelled", "claim", "committed", "deadline"),
        *("interrupt", "lost", "progress", "returned"),
    )

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.began = time.monotonic()
        self.deadline = math.inf
        self.cancelled = False
        self.lost = False  # Another runner took the job over.
        self.interrupt: Callable[[], object] | None = None
        self.progress: tuple[int, int | None] | None = None
        self.returned: object = None
        self.committed = False  # Its own transaction has deleted the row.

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            if interrupt := self.interrupt:
                interrupt()


class CurrentJob:
    """The handler's side of one attempt."""

    id: int
    kind: str
    attempt: int  # From 1.
    result_id: str | None

    def __init__(self, run: Run) -> None:
        self._run = run
        self.id = run.claim.id
        self.kind = run.claim.definition.kind
        self.attempt = run.claim.attempts + 1
        self.result_id = run.claim.result_id

    def __repr__(self) -> str:
        return f"<CurrentJob {self._run.claim}, attempt {self.attempt}>"

    @property
    def cancelled(self) -> bool:
        """Whether to stop: the job timed out, was cancelled, or now belongs to another runner."""
        run = self._run
        return (run.cancelled and not run.committed) or time.monotonic() > run.deadline

    def progress(self, done: int, total: int | None = None) -> None:
        """Cheap enough for a tight loop. The latest figures are stored about once a second."""
        if not (0 <= done < 2**63 and 0 <= (total or 0) < 2**63):
            raise ValueError(f"progress takes counts of 0 or more, not {done!r} and {total!r}.")
        self._run.progress = int(done), None if total is None else int(total)


running: ContextVar[Run] = ContextVar("porch_running")


def current() -> CurrentJob:
    """The job that this code is running as."""
    if run := running.get(None):
        return CurrentJob(run)
    raise RuntimeError(
        "current() works only inside a running job. In a test, enqueue the job and call drain()."
    )
