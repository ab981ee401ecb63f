"""Signals as messages to the main thread, without passing that on to a process that is forked."""

import faulthandler
import queue
import signal
import threading
from typing import Any

from porch_django.support.threads import at_fork

_displaced: dict[int, Any] = {}
_forking = threading.local()


def listen_for(*numbers: int) -> "queue.SimpleQueue[int]":
    # SimpleQueue.put is the one way to signal a thread that is safe in a signal handler.
    events: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in numbers:
        earlier = signal.signal(number, lambda received, frame: events.put(received))
        _displaced.setdefault(number, signal.SIG_DFL if earlier is None else earlier)
    return events


def stop_listening() -> None:
    while _displaced:
        signal.signal(*_displaced.popitem())


def make_alarm_fatal() -> None:
    """SIGALRM then prints every thread's stack and ends the process, with no help from Python."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    faulthandler.register(signal.SIGALRM, file=2, chain=True)


def _before_fork() -> None:
    # Python drops a signal that reaches the new process before its hooks have run.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_displaced))


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_new_process() -> None:
    # With these handlers it would ignore SIGTERM, and `multiprocessing` would wait for it for ever.
    stop_listening()
    _after_fork()


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_new_process)
