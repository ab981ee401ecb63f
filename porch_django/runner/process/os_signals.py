"""Signals as messages to the main thread, without passing that on to a process that is forked."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from porch_django.support.threads import at_fork

_displaced: dict[int, Any] = {}
_forking = threading.local()


@contextmanager
def listening(tell: Callable[[int], None]) -> Iterator[None]:
    """Pass on each signal to stop. `tell` must be safe in a handler, as `SimpleQueue.put` is."""
    for name in ("SIGTERM", "SIGINT", "SIGBREAK"):
        if number := getattr(signal, name, None):
            earlier = signal.signal(number, lambda received, frame: tell(received))
            _displaced.setdefault(number, signal.SIG_DFL if earlier is None else earlier)
    try:
        yield
    finally:
        _stop_listening()


def _stop_listening() -> None:
    while _displaced:
        signal.signal(*_displaced.popitem())


def _before_fork() -> None:
    # Python drops a signal that reaches the new process before its hooks have run.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_displaced))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_new_process() -> None:
    # With these handlers it would ignore SIGTERM, and `multiprocessing` would wait for it for ever.
    _stop_listening()
    _after_fork()


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_new_process)
