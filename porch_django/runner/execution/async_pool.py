"""With `ASYNC_JOBS`: async jobs as tasks on the event loop, taking no worker thread."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context

from asgiref.sync import ThreadSensitiveContext

from porch_django.queue.attempts import Attempt, current_attempt
from porch_django.queue.claims import Claim, Outcome
from porch_django.runner.execution import contexts, event_loop
from porch_django.runner.execution.executor import Executor, failed_outside_handler
from porch_django.runner.execution.handoff import Handoff
from porch_django.runner.execution.prefetch import HORIZON_SECONDS
from porch_django.runner.execution.sync_threads import Borrower, SyncThreads

_RECENT_SECONDS = 1


class AsyncPool:
    def __init__(self, size: int, threads: SyncThreads) -> None:
        self.handoff = Handoff()
        self._size = size
        self._threads = threads
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}
        self._spare_contexts: list[Context] = []
        self._wake_actor: Callable[[], None] = lambda: None
        self._ends: deque[float] = deque()  # When each job of the last second ended.
        self._closed = False

    def start(self, wake_actor: Callable[[], None]) -> None:
        self._wake_actor = wake_actor
        self._threads.start()

    def close(self) -> None:
        self._closed = True
        if not self.handoff.in_hand:
            self._threads.close()

    def running(self) -> list[Attempt]:
        return list(self._tasks.copy())

    @property
    def free_slots(self) -> int:
        """With those that should come free soon, at the rate that jobs have been ending."""
        since = time.monotonic() - _RECENT_SECONDS
        while self._ends and self._ends[0] < since:
            self._ends.popleft()
        soon = min(int(len(self._ends) * HORIZON_SECONDS / _RECENT_SECONDS), self._size)
        return self._size + soon - self.handoff.unfinished

    def submit(self, claims: list[Claim], start_by: float) -> None:
        self.handoff.put(claims, start_by)
        event_loop.get().loop.call_soon_threadsafe(self._start_ready)

    # On the loop

    def _start_ready(self) -> None:
        with suppress(IndexError):
            while len(self._tasks) < self._size:
                attempt = Attempt(self.handoff.ready.popleft())
                base = self._spare_contexts.pop() if self._spare_contexts else contexts.new_base()
                context = base.copy()
                context.run(current_attempt.set, attempt)
                self._tasks[attempt] = asyncio.create_task(
                    self._run(attempt, base), context=context
                )

    async def _run(self, attempt: Attempt, base: Context) -> None:
        borrower = Borrower(self._threads)
        try:
            if self._closed or time.monotonic() > attempt.start_by:
                outcome = Outcome.unstarted(attempt.claim)
            else:
                async with ThreadSensitiveContext(executor=borrower):
                    outcome = await Executor(attempt, borrower.tidy).arun(borrower)
        except BaseException as error:
            outcome = failed_outside_handler(attempt.claim, error)
        await borrower.give_back()
        outcome.forget_exception()
        del self._tasks[attempt]
        self._spare_contexts.append(base)
        self.handoff.finished.append(outcome)
        self._ends.append(time.monotonic())
        self._start_ready()
        if not self.handoff.ready or attempt.claim.limit_id:
            self._wake_actor()
