"""Hooks that give each gunicorn worker a runner: `from porch_django.gunicorn import *`."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from django.core.exceptions import ImproperlyConfigured

__all__ = ["post_worker_init", "worker_exit"]

# With --max-requests no replacement starts until this worker has gone. Handing back takes the
# rest of two seconds.
_GRACE_SECONDS = 1
_WATCH_SECONDS = 0.2


class _WorkerRunner:
    """A worker's runner. However gunicorn ends the worker, its jobs are charged no crash."""

    def __init__(self, worker: Any) -> None:
        # gunicorn reads its configuration before Django is set up and before gevent has patched
        # anything, so these imports have to wait.
        from porch_django.runner.config import RunnerConfig  # noqa: PLC0415
        from porch_django.runner.instance import RunnerInstance  # noqa: PLC0415

        self._worker = worker
        self._instance = RunnerInstance(RunnerConfig.of())
        self._exiting = threading.Event()
        self._timed_out = False

    def start(self) -> None:
        # uvicorn's worker ends by raising the signal again, which would skip `worker_exit`.
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, frame: sys.exit(0))
        self._instance.start()
        threading.Thread(target=self._watch, name="porch-gunicorn", daemon=True).start()

    def _watch(self) -> None:
        """Foresee the master's SIGKILL: a view that waits in C code keeps any hook from running.

        A job that keeps the GIL stops this thread too, and so is still charged with the crash.
        """
        with suppress(ValueError, OSError):  # An exiting worker closes the file that `tmp` reads.
            while not self._exiting.wait(_WATCH_SECONDS):
                self._timed_out = self._is_timing_out()
                if self._timed_out or not self._worker.alive:
                    self._instance.expect_kill()

    def _is_timing_out(self) -> bool:
        timeout = self._worker.cfg.timeout
        silent_for = time.monotonic() - self._worker.tmp.last_update()
        return bool(timeout and silent_for > timeout - 2 * _WATCH_SECONDS)

    def stop(self) -> None:
        self._exiting.set()
        self._instance.expect_kill()
        # After a timeout, SIGKILL comes within a second.
        self._instance.stop_or_exit(0 if self._timed_out else _GRACE_SECONDS)


_runners: dict[int, _WorkerRunner] = {}


def post_worker_init(worker: Any) -> None:
    if os.getpid() in _runners:
        return
    try:
        runner = _runners[os.getpid()] = _WorkerRunner(worker)
    except ImproperlyConfigured as error:
        # Raising it would halt gunicorn, and take the site down.
        worker.log.error("porch runs no jobs in this worker. %s", error)
    else:
        runner.start()


def worker_exit(server: Any, worker: Any) -> None:
    """If a job is still running after the wait, this ends the process. So call it last."""
    # gunicorn also calls this after a failed boot, and in the master.
    if runner := _runners.pop(os.getpid(), None):
        runner.stop()
