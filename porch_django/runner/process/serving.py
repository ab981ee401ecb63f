"""A runner as the main job of its process: signals in, an exit out."""

import io
import math
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial

from django.db import connections

from porch_django import conf
from porch_django.runner.config import RunnerConfig
from porch_django.runner.execution import interruptions
from porch_django.runner.instance import RunnerInstance
from porch_django.runner.process import os_signals
from porch_django.runner.process.channel import Channel, Completion
from porch_django.support import logs
from porch_django.support.internals import management

logger = logs.SafeLogger(__name__)

_TICK_SECONDS = 0.1
_ANSWER_SECONDS = 1
# How long a sync handler has to notice its timeout before its process is replaced.
_TIMEOUT_LEEWAY_SECONDS = 2


class _Event(Enum):
    ENDED = auto()
    HURRY = auto()
    CODE_CHANGED = auto()


# Or the number of a signal, the supervisor's reason for a stop, or a request for a sign of life.
_Message = _Event | int | str | threading.Event


class Server:
    """With a `channel` it has a supervisor, and so may end its process to stop a job."""

    def __init__(
        self,
        config: RunnerConfig,
        channel: Channel | None = None,
        *,
        reload: bool = False,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self._config = config
        self._channel = channel
        self._reload = reload
        self._progress = progress
        self._events: queue.SimpleQueue[_Message] = queue.SimpleQueue()
        self._instance = RunnerInstance(config, on_end=partial(self._events.put, _Event.ENDED))
        self._leave_at = math.inf  # Finite once it is stopping.
        self._completion: Completion | None = None
        self._signalled = False

    @logs.in_background()
    def run(self) -> None:
        """Until it is told to stop, or its work is done."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        connections.close_all()  # This thread only waits from here on.
        with os_signals.listening(self._on_signal):
            interruptions.signalled = self._was_signalled
            try:
                self._start()
                while time.monotonic() < self._leave_at:
                    self._tick()
                self._instance.stop_or_exit(0)
            finally:
                interruptions.signalled = None

    def _tick(self) -> None:
        ends = time.monotonic() + _TICK_SECONDS
        with suppress(queue.Empty):
            while (left := min(ends, self._leave_at) - time.monotonic()) > 0:
                self._handle(self._events.get(timeout=left))
        if self._channel:
            self._enforce_timeouts()
        self._report()

    def _on_signal(self, number: int) -> None:
        self._signalled = True
        self._events.put(number)

    def _was_signalled(self) -> bool:
        """From a job's thread. Python runs a signal's handler only when the main thread runs."""
        if not self._signalled:
            self._events.put(answered := threading.Event())
            answered.wait(_ANSWER_SECONDS)
        return self._signalled

    def _start(self) -> None:
        if self._channel:
            self._channel.open(
                on_stop=self._events.put,
                on_hurry=partial(self._events.put, _Event.HURRY),
            )
        if self._reload:
            threading.Thread(target=self._watch_code, name="porch-reload", daemon=True).start()
        # The supervisor must be watching by the time the runner looks alive, or takes a job.
        self._instance.start(before_beating=self._report)

    def _watch_code(self) -> None:
        management.wait_for_code_change()
        self._events.put(_Event.CODE_CHANGED)

    def _handle(self, event: _Message) -> None:
        if isinstance(event, threading.Event):
            event.set()
        elif isinstance(event, int):
            # Under a supervisor it may be the signal that the supervisor has just passed on.
            if self._leave_at < math.inf and not self._channel:
                self._leave_at = 0
            self._begin_stop(signal.Signals(event).name)
        elif isinstance(event, str):
            self._begin_stop(event)
        else:
            if event is _Event.CODE_CHANGED:
                logger.info("The code has changed: restarting.")
                self._completion = "outdated"
            elif event is _Event.ENDED and self._leave_at == math.inf:
                if self._instance.broken:
                    self._completion = "broken"
                elif self._instance.ledger.finished == self._config.max_jobs:
                    self._completion = "spent"
                elif self._config.once:
                    self._completion = "drained"
            self._leave_at = 0

    def _begin_stop(self, reason: str) -> None:
        if self._leave_at == math.inf:
            logger.info("%s: stopping.", reason)
            self._leave_at = time.monotonic() + conf.get().shutdown_grace
            self._instance.begin_stop()

    def _enforce_timeouts(self) -> None:
        if overdue := self._instance.timed_out(_TIMEOUT_LEEWAY_SECONDS):
            self._begin_stop(f"A timeout is being ignored by {', '.join(map(str, overdue))}")
            if len(overdue) == len(self._instance.pool.running()):
                self._leave_at = 0

    def _report(self) -> None:
        ledger = self._instance.ledger
        if self._channel:
            self._channel.report(ledger.finished, ledger.failed, self._completion)
        elif self._progress:
            self._progress(ledger.finished, ledger.failed)
