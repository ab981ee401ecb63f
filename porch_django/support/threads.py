"""Running work on a thread of its own, and keeping shared state sound across a fork."""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from importlib import import_module
from typing import Any, TypeVar

from django.core.exceptions import SynchronousOnlyOperation
from django.db import connections

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` outside any transaction or event loop, and leave no connection behind."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            try:
                value = work()
            finally:
                connections.close_all()
            future.set_result(value)
        except BaseException as error:
            future.set_exception(error)

    # A daemon: no driver's call can be interrupted, and one that hangs must not keep the process.
    threading.Thread(target=run, name="porch-query", daemon=True).start()
    return future


def in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def outside_event_loop(work: Callable[..., T], *args: Any) -> T:
    """Call it here or, if Django refuses that in an event loop, wait for it on a thread."""
    try:
        return work(*args)
    except SynchronousOnlyOperation:
        return in_thread(lambda: work(*args)).result()


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where the system can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def before_exit(hook: Callable[[], object]) -> None:
    """Call it as the main thread ends: ahead of `atexit`, and while thread pools still work."""
    # Python has no public way. Hooks run last to first, and this import registers the pools'.
    import_module("concurrent.futures.thread")
    threading._register_atexit(hook)  # type: ignore[attr-defined]
