"""The one event loop on which a process runs its async handlers, so that they can share clients."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from asgiref.sync import async_to_sync
from django.db import connections

from porch_django.queue.attempts import current_attempt
from porch_django.runner.connections.control import close_quietly
from porch_django.support import logs, tenants, thread_groups
from porch_django.support.internals.workers import async_to_sync_on, forget_running_loop
from porch_django.support.threads import at_fork

logger = logs.SafeLogger(__name__)

T = TypeVar("T")

_BLOCKED_SECONDS = 1


class _DefaultExecutor(ThreadPoolExecutor):
    """For `asyncio.to_thread` and its kin. All jobs share its threads, but no connection."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        def call() -> T:
            try:
                return fn(*args, **kwargs)
            finally:
                forget_running_loop()
                for connection in connections.all(initialized_only=True):
                    close_quietly(connection)
                    del connections[connection.alias]

        return super().submit(tenants.carry(call))


class EventLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_DefaultExecutor(thread_name_prefix="porch-async"))
        self.loop.set_task_factory(self._new_task)
        self._jobs: WeakKeyDictionary[asyncio.Task[Any], str] = WeakKeyDictionary()
        self._pinged_at: float | None = None
        self._reported = False
        self._thread = thread_groups.start("porch-loop", self._run, shared=True)

    def _run(self) -> None:
        while not self.loop.is_closed():
            # A job's task can end the loop with `sys.exit()` or `loop.stop()`. Others need it.
            with suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _new_task(self, loop: Any, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        task, context = asyncio.Task(coro, loop=loop, **options), options.get("context")
        if attempt := context.get(current_attempt) if context else current_attempt.get(None):
            self._jobs[task] = str(attempt.claim)
        return task

    def call(self, function: Callable[..., Coroutine[Any, Any, T]], *args: Any) -> T:
        """Await it on the loop. Until it ends, its ORM calls run on the calling thread."""
        with async_to_sync_on(self.loop):
            return async_to_sync(function)(*args)

    @property
    def blocked_seconds(self) -> float:
        """For how long the latest ping of `report_if_blocked` has gone unanswered."""
        pinged_at = self._pinged_at
        return 0 if pinged_at is None else time.monotonic() - pinged_at

    def report_if_blocked(self) -> None:
        """Call it now and then from another thread. It logs each spell once."""
        if (pinged_at := self._pinged_at) is None:
            self._pinged_at, self._reported = time.monotonic(), False
            self.loop.call_soon_threadsafe(setattr, self, "_pinged_at", None)
        elif not self._reported and time.monotonic() - pinged_at >= _BLOCKED_SECONDS:
            self._reported, task = True, asyncio.current_task(self.loop)
            frame = sys._current_frames()[self._thread.ident or 0]
            logger.warning(
                "%s is blocking the event loop, at %s:%d, so every async job waits. Move blocking "
                "calls into sync_to_async() or asyncio.to_thread().",
                (task and self._jobs.get(task)) or "A callback",
                frame.f_code.co_filename,
                frame.f_lineno,
            )


_lock = threading.Lock()
started: EventLoop | None = None


def get() -> EventLoop:
    """It starts with the first async job, and outlives any runner: so do the clients on it."""
    global started
    with _lock:
        if not (started and started._thread.is_alive()):
            started = EventLoop()
        return started


def _after_fork() -> None:
    global started, _lock
    started, _lock = None, threading.Lock()


at_fork(after_in_child=_after_fork)
