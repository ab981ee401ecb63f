"""The threads that async jobs borrow for the ORM and other `sync_to_async` calls."""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

from porch_django.runner.connections.control import Outage
from porch_django.runner.connections.workers import WorkerConnections
from porch_django.support import tenants, thread_groups
from porch_django.support.internals.workers import forget_running_loop

T = TypeVar("T")


class SyncThreads:
    def __init__(self, count: int, outage: Outage) -> None:
        self._outage = outage
        self._count = count
        self.waiting: queue.SimpleQueue[Borrower | None] = queue.SimpleQueue()

    def start(self) -> None:
        for n in range(self._count):
            thread_groups.start(f"porch-sync-{n}", self._serve)

    def close(self) -> None:
        for _ in range(self._count):
            self.waiting.put(None)

    def _serve(self) -> None:
        connections = WorkerConnections(self._outage)
        while borrower := self.waiting.get():
            borrower.serve(connections)
        connections.close()


class Borrower(Executor):
    """Runs one job's sync calls, in order, on whichever thread is free.

    It keeps the thread between calls only while the job has state on that thread's connections.
    """

    def __init__(self, threads: SyncThreads) -> None:
        self._threads = threads
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._connections: WorkerConnections | None = None
        self._tenant: tenants.Tenant = None
        self.active = False  # It has a thread, or waits for one.
        self._running_on: int | None = None  # The thread, during a call.

    @property
    def busy(self) -> bool:
        return self._running_on is not None

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if self._running_on == threading.get_ident():
            raise RuntimeError(
                "This call would wait for ever for its own thread. Inside sync_to_async(), use "
                "async_to_sync() in place of asyncio.run()."
            )
        future: Future[T] = Future()
        with self._lock:
            self._calls.put((future, partial(fn, *args, **kwargs)))
            if not self.active:
                self.active = True
                self._threads.waiting.put(self)
        return future

    def tidy(self) -> bool:
        """`WorkerConnections.tidy`, from inside a call."""
        assert self._connections
        return self._connections.tidy()

    def activate(self, tenant: tenants.Tenant) -> None:
        """From inside a call: for this thread, and each that the job borrows later."""
        assert self._connections
        self._tenant = tenant
        self._connections.activate(tenant)

    async def give_back(self) -> None:
        """After the job's last call, which may come from a task that outlived its handler."""
        if self.active:
            await asyncio.wrap_future(self.submit(self.tidy))

    def serve(self, connections: WorkerConnections) -> None:
        self._connections = connections
        while self._serve_one(connections):
            pass

    def _serve_one(self, connections: WorkerConnections) -> bool:
        future, call = self._calls.get()
        answer, self._running_on = None, threading.get_ident()
        if future.set_running_or_notify_cancel():
            try:
                connections.activate(self._tenant)
                answer = partial(future.set_result, call())
            except BaseException as error:
                answer = partial(future.set_exception, error)
        self._running_on = None
        forget_running_loop()
        if not (holds_state := connections.hold_state()):
            connections.tidy()
        # Before the answer, so that `active` is up to date when the job goes on.
        with self._lock:
            keep = self.active = holds_state or not self._calls.empty()
        if answer:
            answer()
        return keep
