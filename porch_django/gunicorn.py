"""Hooks that give each gunicorn worker a runner: `from porch_django.gunicorn import *`."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.core.exceptions import ImproperlyConfigured

__all__ = ["post_worker_init", "worker_exit"]

# With --max-requests no replacement starts until this worker has gone. Handing back takes the
# rest of two seconds.
_GRACE_SECONDS = 1
_WATCH_SECONDS = 0.2
_REPLACEMENT_SECONDS = 30


class _WorkerRunner:
    """A worker's runner. However gunicorn ends the worker, its jobs are charged no crash."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._exiting = threading.Event()
        self._starting = threading.Lock()
        self._timed_out = False
        self._replace_from = 0.0

    def start(self) -> None:
        self._start_instance()
        # uvicorn's worker ends by raising the signal again, which would skip `worker_exit`.
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, frame: sys.exit(0))
        threading.Thread(target=self._watch, name="porch-gunicorn", daemon=True).start()

    def _start_instance(self) -> None:
        # gunicorn reads its configuration before Django is set up and before gevent has patched
        # anything, so these imports have to wait.
        from porch_django.runner.config import RunnerConfig  # noqa: PLC0415
        from porch_django.runner.instance import RunnerInstance  # noqa: PLC0415

        instance = RunnerInstance(RunnerConfig.of())
        instance.start()
        self._instance = instance

    def _replace_if_broken(self) -> None:
        """A worker may live for months. Not too often, since the cause may still be there."""
        if self._instance.broken and time.monotonic() > self._replace_from:
            with self._starting, _logging_refusal(self._worker):
                if not self._exiting.is_set() and self._instance.stop(0):
                    self._replace_from = time.monotonic() + _REPLACEMENT_SECONDS
                    self._start_instance()

    def _watch(self) -> None:
        """Foresee the master's SIGKILL: a view that waits in C code keeps any hook from running.

        A job that keeps the GIL stops this thread too, and so is still charged with the crash.
        """
        with suppress(ValueError, OSError):  # An exiting worker closes the file that `tmp` reads.
            while not self._exiting.wait(_WATCH_SECONDS):
                self._timed_out = self._is_timing_out()
                if self._timed_out or not self._worker.alive:
                    self._instance.expect_kill()
                else:
                    self._replace_if_broken()

    def _is_timing_out(self) -> bool:
        timeout = self._worker.cfg.timeout
        silent_for = time.monotonic() - self._worker.tmp.last_update()
        return bool(timeout and silent_for > timeout - 2 * _WATCH_SECONDS)

    def stop(self) -> None:
        with self._starting:
            self._exiting.set()
        self._instance.expect_kill()
        # After a timeout, SIGKILL comes within a second.
        self._instance.stop_or_exit(0 if self._timed_out else _GRACE_SECONDS)


_runners: dict[int, _WorkerRunner] = {}


@contextmanager
def _logging_refusal(worker: Any) -> Iterator[None]:
    try:
        yield
    except ImproperlyConfigured as error:
        # Raising it would halt gunicorn, and take the site down.
        worker.log.error("porch runs no jobs in this worker. %s", error)


def post_worker_init(worker: Any) -> None:
    if os.getpid() not in _runners:
        with _logging_refusal(worker):
            runner = _WorkerRunner(worker)
            runner.start()
            _runners[os.getpid()] = runner


def worker_exit(server: Any, worker: Any) -> None:
    """If a job is still running after the wait, this ends the process. So call it last."""
    # gunicorn also calls this after a failed boot, and in the master.
    if runner := _runners.pop(os.getpid(), None):
        runner.stop()
