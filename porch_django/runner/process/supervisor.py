"""Keeps runner processes alive, and replaces those that a job has killed or stalled."""

import math
import os
import queue
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from porch_django import conf
from porch_django.runner.process import os_signals, sessions
from porch_django.runner.process.channel import Assignment
from porch_django.runner.process.child import Child
from porch_django.runner.process.launch import Launch
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

_TICK_SECONDS = 0.1
_RESTART_SECONDS = 0.25
# Under `--once`, the jobs that a runner handed back as it ended must be due for the next.
_HANDED_BACK_SECONDS = 1.25
_LONGEST_WAIT = 30
# A heartbeat can be a third of a lease old when its process stops. That process has to be gone
# before others take its jobs over.
_STANDSTILL_LEASES = 0.5
_KILLED = (-9, -signal.SIGTERM)


class Supervisor:
    """`options` are the command's. With `recycle` off, `max_jobs` is for all children together."""

    def __init__(
        self,
        launch: Launch,
        options: dict[str, Any],
        count: int,
        *,
        recycle: bool,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self._launch = launch
        self._options = options
        self._wanted = count
        self._max_jobs = None if recycle else options["max_jobs"]
        self._progress = progress
        self._events: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._children: list[Child] = []
        self._runs = self._failed = 0  # Of the children that have ended.
        self._ever_started = False
        self._proven = False  # The last child to try could start. Otherwise one tries at a time.
        self._start_at = 0.0
        self._on_trial = False  # Children can't start.
        self._wait = 0.0  # It grows for as long as children end before they get to work.
        self._obstacle: str | None = None
        self._kill_at = math.inf  # Finite once it is stopping.
        self._status = 0

    @logs.in_background()
    def run(self) -> int:
        """Returns the command's exit status."""
        logs.show_by_default()
        try:
            with os_signals.listening(self._events.put):
                while self._wanted or self._children:
                    self._step()
        finally:
            for child in self._children:
                child.end()
        return self._status

    def _step(self) -> None:
        self._start_missing()
        began = time.monotonic()
        with suppress(queue.Empty):
            if number := self._events.get(timeout=_TICK_SECONDS):
                self._stop(signal.Signals(number).name)
        # Time for which this process was paused too is not held against a child.
        waited = min(time.monotonic() - began, 2 * _TICK_SECONDS)
        for child in self._children.copy():
            self._watch(child, waited)
        if os.getpid() == 1:
            self._reap_orphans()
        if self._progress and self._ever_started:
            reports = [child.report for child in self._children if child.report]
            runs, failed = sum(r.runs for r in reports), sum(r.failed for r in reports)
            self._progress(self._runs + runs, self._failed + failed)

    def _start_missing(self) -> None:
        starting = [child for child in self._children if not child.report]
        if len(self._children) >= self._wanted or time.monotonic() < self._start_at:
            return
        for _ in range(self._wanted - len(self._children) if self._proven else not starting):
            options = self._options
            if self._max_jobs:
                options = {**options, "max_jobs": self._max_jobs - self._runs}
            assignment = Assignment(options, not self._ever_started, self._on_trial)
            try:
                self._children.append(Child(self._launch, assignment, lambda: self._events.put(0)))
            except (OSError, RuntimeError) as error:
                if not self._on_trial:
                    logger.error("No process could be started: %s", error)
                self._could_not_start(1)
                return

    def _watch(self, child: Child, waited: float) -> None:
        if child.report and not child.counted:
            child.counted = self._ever_started = self._proven = True
        child.silence += waited
        if child.status is None and time.monotonic() < self._kill_at:
            if not child.report:
                self._mention_if_late(child)
                return
            if child.silence < child.report.lease * _STANDSTILL_LEASES:
                return
            child.print_stacks()
            logger.error(
                "Runner process %s stood still for half a lease, and is killed. If a handler has "
                "to keep the GIL for that long, raise PORCH['LEASE'].",
                child.pid,
            )
        child.end()
        self._children.remove(child)
        if child.report:
            self._runs += child.report.runs
            self._failed += child.report.failed
        if self._kill_at == math.inf:
            self._replace(child)

    def _mention_if_late(self, child: Child) -> None:
        """It holds no job, and may only have much to load, so it is left alone."""
        if not child.late and child.silence > conf.get().lease:
            child.late = True
            logger.warning(
                "Runner process %s has not started after %d s. It is still importing your code, "
                "running the system checks or waiting for the database to answer.",
                child.pid,
                child.silence,
            )

    def _replace(self, child: Child) -> None:
        if child.assignment.trial:
            self._judge_trial(child)
            return
        if not child.report:
            self._could_not_start(child.status or 1)
            return
        self._ever_started, self._proven = True, False
        if child.status:
            logger.error("Runner process %s died with status %s.", child.pid, child.status)
        if child.report.completion == "broken" and not child.report.runs:
            self._back_off(child.status or 1)
            return
        self._wait = 0
        if child.report.completion == "drained" or self._runs >= (self._max_jobs or math.inf):
            self._wanted -= 1
        elif child.report.completion in (None, "broken"):
            wait = _HANDED_BACK_SECONDS if self._options["once"] else _RESTART_SECONDS
            self._start_at = time.monotonic() + wait

    def _could_not_start(self, status: int) -> None:
        """The child has said why. Trials find out quietly when that has been put right."""
        self._proven = False
        if self._gives_up(status):
            if status < 0:
                logger.error("A runner process died with status %s as it started.", status)
        elif not self._on_trial:
            message = "A runner process could not start (status %s). One will as soon as it can."
            logger.error(message, status)
        self._on_trial = True
        self._back_off(status)

    def _gives_up(self, status: int) -> bool:
        return status not in _KILLED and (self._options["once"] or not self._ever_started)

    def _back_off(self, status: int) -> None:
        if self._gives_up(status):
            self._status = max(status, 1)
            self._stop("Another process could not start")
        else:
            self._wait = min(self._wait * 2 or 1, 1 if self._options["reload"] else _LONGEST_WAIT)
            self._start_at = time.monotonic() + self._wait

    def _judge_trial(self, trial: Child) -> None:
        if not trial.status:
            self._on_trial, self._obstacle = False, None
            return
        if self._obstacle not in (None, trial.last_line):
            logger.error("A runner process still can't start: %s", trial.last_line)
        self._obstacle = trial.last_line
        self._could_not_start(trial.status)

    def _stop(self, reason: str) -> None:
        """The second time, skip the wait for running jobs."""
        again, grace, self._wanted = self._kill_at < math.inf, 0.0, 0
        for child in self._children:
            if again:
                child.hurry()
            else:
                child.ask_to_stop(reason)
                grace = max(grace, child.report.grace if child.report else 0)
        self._kill_at = min(self._kill_at, time.monotonic() + grace + sessions.LEAVING_SECONDS)

    def _reap_orphans(self) -> None:
        """A container's first process inherits them, and each would keep its pid for ever."""
        own = {child.pid for child in self._children}
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid in own:
                    return
                os.waitpid(ended.si_pid, 0)
