"""Keeps several runner processes alive, for `--processes`."""

import multiprocessing
import os
import queue
import signal
import time
from contextlib import suppress
from multiprocessing.process import BaseProcess

from django.db import connections

from porch_django import conf
from porch_django.runner.config import RunnerConfig
from porch_django.runner.process import os_signals, serving
from porch_django.support import internals, logs

logger = logs.SafeLogger(__name__)

_RESTART_SECONDS = 0.5  # After a death, so that a child that can't start doesn't spin.
_KILL_AFTER_SECONDS = 1.5  # Past the grace, for a child that can't even run its signal handler.


class Supervisor:
    def __init__(self, config: RunnerConfig, count: int) -> None:
        self._config = config
        self._children: list[BaseProcess] = []
        self._starts = [0.0] * count  # When each missing child is due.

    @logs.in_background()
    def run(self) -> None:
        logs.show_by_default()
        events = os_signals.listen_for(*serving.STOP_SIGNALS, signal.SIGCHLD)
        while self._children or self._starts:
            self._start_due()
            if self._wait(events) in serving.STOP_SIGNALS:
                self._stop(events)
                return
            self._bury()

    @staticmethod
    def _wait(events: "queue.SimpleQueue[int]") -> int | None:
        with suppress(queue.Empty):
            return events.get(timeout=0.1)
        return None

    def _start_due(self) -> None:
        for due in [due for due in self._starts if due <= time.monotonic()]:
            self._starts.remove(due)
            # A child must inherit no socket, and a log handler may have opened one since the last.
            for connection in connections.all():
                connection.close()
                internals.close_pool(connection)
            child = multiprocessing.get_context("fork").Process(
                target=serving.serve, args=[self._config], kwargs={"supervisor": os.getpid()}
            )
            # Until the child has handlers of its own, a signal would kill it.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*serving.STOP_SIGNALS, signal.SIGQUIT])
            child.start()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self._children.append(child)

    def _bury(self) -> None:
        for child in [child for child in self._children if not child.is_alive()]:
            self._children.remove(child)
            if self._config.once and child.exitcode == serving.NOTHING_DUE:
                continue
            if child.exitcode == -signal.SIGALRM:
                logger.error(
                    "Runner process %s stood still for a whole lease, in the stacks above. If a "
                    "handler has to keep the GIL for that long, raise PORCH['LEASE'].",
                    child.pid,
                )
            if child.exitcode:
                logger.error("Runner process %s died with status %s.", child.pid, child.exitcode)
                self._starts.append(time.monotonic() + _RESTART_SECONDS)
            else:
                self._starts.append(0)

    def _stop(self, events: "queue.SimpleQueue[int]") -> None:
        self._send(signal.SIGTERM)
        deadline = time.monotonic() + conf.get().shutdown_grace + _KILL_AFTER_SECONDS
        while any(child.is_alive() for child in self._children):
            if self._wait(events) in serving.STOP_SIGNALS:
                self._send(signal.SIGQUIT)
                deadline = min(deadline, time.monotonic() + _KILL_AFTER_SECONDS)
            if time.monotonic() > deadline:
                self._send(signal.SIGKILL)

    def _send(self, number: int) -> None:
        for child in self._children:
            if child.pid and child.is_alive():
                os.kill(child.pid, number)
