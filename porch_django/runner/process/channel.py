"""What passes between a supervisor and its child, and the child's end of it.

The child finds its assignment in its environment, and four pipes. It writes reports to one. The
supervisor asks for a stop through the second, with the reason. The third, the lifeline, closes when
the supervisor ends or will wait no longer. The fourth it only holds, so that its guard sees it end.
Unlike signals, pipes work everywhere and show a death.
"""

import faulthandler
import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from porch_django import conf
from porch_django.runner.execution import forks
from porch_django.support import host

if sys.platform == "win32":
    from porch_django.runner.process import windows

_VARIABLE = "PORCH_SUPERVISED"

# Why a runner ended unasked: `--once` found nothing due, `--max-jobs` was reached, `--reload` saw a
# change, or one of its threads died.
Completion = Literal["drained", "spent", "outdated", "broken"]


class Assignment(NamedTuple):
    options: dict[str, Any]  # Of the command.
    first: bool  # No child has started before it.
    trial: bool  # It only finds out whether a runner could start.


class Report(NamedTuple):
    """Sent ten times a second. It carries the child's settings, which may be newer."""

    runs: int
    failed: int
    completion: Completion | None
    lease: float
    grace: float


def environment(assignment: Assignment, pipes: list[int]) -> dict[str, str]:
    if sys.platform == "win32":
        pipes = [windows.share(pipe) for pipe in pipes]
    return {_VARIABLE: json.dumps([assignment, pipes])}


class Channel:
    def __init__(self, assignment: Assignment, pipes: list[int]) -> None:
        self.assignment = assignment
        self._reports, self._stop, self._lifeline, _ = pipes
        for pipe in pipes:
            os.set_inheritable(pipe, False)
            forks.withhold(pipe)

    @classmethod
    def take(cls) -> "Channel | None":
        """If a supervisor started this process. What a job starts in turn will not find it."""
        if not (text := os.environ.pop(_VARIABLE, None)):
            return None
        assignment, pipes = json.loads(text)
        if sys.platform == "win32":
            pipes = [windows.open_shared(pipe) for pipe in pipes]
        return cls(Assignment(*assignment), pipes)

    def open(self, *, on_stop: Callable[[str], None], on_hurry: Callable[[], None]) -> None:
        def listen() -> None:
            on_stop(os.read(self._stop, 100).decode() or "The supervisor has gone")
            os.read(self._lifeline, 1)
            on_hurry()

        threading.Thread(target=listen, name="porch-channel", daemon=True).start()
        if sys.platform == "win32":
            windows.end_subprocesses_with_this_one()
        elif host.POSIX:
            faulthandler.register(signal.SIGQUIT, file=2)

    def report(self, runs: int, failed: int, completion: Completion | None = None) -> None:
        report = Report(runs, failed, completion, conf.get().lease, conf.get().shutdown_grace)
        with suppress(OSError):  # The supervisor has gone, which the lifeline tells.
            os.write(self._reports, json.dumps(report).encode() + b"\n")
