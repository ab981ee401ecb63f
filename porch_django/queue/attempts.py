"""What a handler can learn about its own run, and how it can steer it."""

import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from porch_django.queue import failures, middleware
from porch_django.queue.batches.handle import Batch
from porch_django.queue.claims import Claim
from porch_django.queue.definitions import parameters
from porch_django.queue.failures import Cancelled, Failure, stored_by_name
from porch_django.support import clock
from porch_django.support.clock import Duration

if TYPE_CHECKING:
    from porch_django.queue.steps.journal import Journal


class Snooze(Exception):
    """Raise it to run again after `duration`, without spending an attempt."""

    def __init__(self, duration: Duration) -> None:
        super().__init__(duration)
        self.seconds = clock.seconds(duration, "Snooze's duration")


class Suspension(BaseException):
    """A step's snooze. It is no `Exception`, so that a handler's `except` lets it through."""

    def __init__(self, seconds: float, batch_id: str | None = None) -> None:
        super().__init__(seconds)
        self.seconds = seconds
        self.batch_id = batch_id  # The job is due sooner if this batch ends.


SNOOZES = (Snooze, Suspension)  # What ends a run that has neither succeeded nor failed.


@stored_by_name
class RetryAfter(Exception):
    """Raise it to fail this attempt, and to have the next wait for `duration`."""

    def __init__(self, duration: Duration) -> None:
        super().__init__(duration)
        self.seconds = clock.seconds_left(duration, "RetryAfter's duration")

    def __str__(self) -> str:
        return f"It asked to run again after {self.seconds:g} s."


@stored_by_name
class GiveUp(Exception):
    """Raise it to fail now, with no retry."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)


class Attempt:
    """The runner's side of one attempt. Its worker owns it, and another thread may cancel it."""

    __slots__ = (
        *("__weakref__", "began", "cancelled", "claim", "committed", "deadline"),
        *("interrupt", "lost", "progress", "saw_stop", "start_by", "timed_out"),
        *("journal", "options", "wanted_back"),
    )

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.options = claim.definition.options  # A task replaces them to set its own retries.
        self.began = time.monotonic()
        self.start_by = claim.start_by
        self.deadline = math.inf
        self.cancelled = bool(claim.cancelled)
        self.saw_stop = False  # The handler has learned that it should stop.
        self.timed_out = False  # It ended with porch's own TimeoutError.
        self.lost = False  # Another runner took the job over.
        self.interrupt: Callable[[], object] | None = None
        self.progress: tuple[int, int | None] | None = None
        self.committed = False  # Its own transaction has deleted the row.
        self.journal: Journal | None = None  # Once it has reached a step.
        self.wanted_back = False  # Its runner is stopping, so the run ends at its next step.

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            if interrupt := self.interrupt:
                interrupt()

    def is_stopped(self) -> bool:
        return (self.cancelled and not self.committed) or time.monotonic() > self.deadline

    def stop_error(self) -> Exception:
        if self.cancelled or self.lost:
            return Cancelled()
        self.timed_out = True
        return TimeoutError(f"It ran past its timeout of {self.claim.timeout:g} s.")


class CurrentJob:
    """The handler's side of one attempt."""

    id: int
    kind: str
    attempt: int  # From 1.
    queue: str
    result_id: str | None

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.id = attempt.claim.id
        self.kind = attempt.claim.definition.kind
        self.attempt = attempt.claim.attempts + 1
        self.queue = attempt.claim.queue
        self.result_id = attempt.claim.result_id

    def __repr__(self) -> str:
        return f"<CurrentJob {self._attempt.claim}, attempt {self.attempt}>"

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """As they were enqueued, without defaults."""
        claim = self._attempt.claim
        return claim.definition.restore(parameters.arguments_in(claim.payload))

    @cached_property
    def meta(self) -> dict[str, Any]:
        """What middleware stored when the job was enqueued."""
        return middleware.read_meta(self._attempt.claim.meta)

    @property
    def enqueued_at(self) -> datetime:
        return clock.to_datetime(self._attempt.claim.enqueued_at)

    @property
    def max_attempts(self) -> int:
        return self._attempt.options.max_attempts

    @property
    def batch(self) -> Batch | None:
        """The batch that this job is a member or a callback of."""
        claim = self._attempt.claim
        return Batch(batch_id) if (batch_id := claim.batch_id or claim.callback_of) else None

    @property
    def cause(self) -> Failure | None:
        """In an `on_failure` handler, the last failure of the job that it follows."""
        return next(iter(failures.load(self._attempt.claim.cause)), None)

    @property
    def cancelled(self) -> bool:
        """Whether to stop: the job timed out, was cancelled, or now belongs to another runner."""
        if stopped := self._attempt.is_stopped():
            self._attempt.saw_stop = True
        return stopped

    def progress(self, done: int, total: int | None = None) -> None:
        """Cheap enough for a tight loop. The latest figures are stored about once a second."""
        if not (0 <= done < 2**63 and 0 <= (total or 0) < 2**63):
            raise ValueError(f"progress takes counts of 0 or more, not {done!r} and {total!r}.")
        self._attempt.progress = int(done), None if total is None else int(total)


current_attempt: ContextVar[Attempt] = ContextVar("porch_attempt")


def current() -> CurrentJob:
    """The job that this code is running as."""
    if attempt := current_attempt.get(None):
        return CurrentJob(attempt)
    raise RuntimeError(
        "current() works only inside a running job. In a test, enqueue the job and call drain()."
    )
