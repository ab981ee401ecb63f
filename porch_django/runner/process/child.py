"""One runner process, as its supervisor sees it."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TextIO

from porch_django.runner.process import channel, sessions
from porch_django.runner.process.channel import Assignment, Report
from porch_django.runner.process.launch import Launch
from porch_django.support import host

_STACKS_SECONDS = 0.05


class Child:
    """A trial's output is kept from the log, but for `last_line`."""

    def __init__(self, launch: Launch, assignment: Assignment, on_end: Callable[[], None]) -> None:
        self.assignment = assignment
        self.report: Report | None = None  # None until its runner starts.
        self.counted = False  # The supervisor has noted that start.
        self.late = False  # The supervisor has said that it is slow to come.
        self.silence = 0.0  # Since its last report. The supervisor adds to it.
        self.last_line = ""
        (reports, to_report), (stop, to_stop), (lifeline, to_hurry) = (os.pipe() for _ in range(3))
        self._stop, self._lifeline = os.fdopen(to_stop, "wb"), os.fdopen(to_hurry, "wb")
        watched, held = os.pipe()
        theirs = [to_report, stop, lifeline, held]
        self._guard: subprocess.Popen[bytes] | None = None
        output = to_report if assignment.trial else None
        with ExitStack() as always, ExitStack() as on_error:
            for pipe in (*theirs, watched):
                always.callback(os.close, pipe)
            lines = on_error.enter_context(os.fdopen(reports, errors="replace"))
            on_error.enter_context(self._stop)
            on_error.enter_context(self._lifeline)
            self._process = subprocess.Popen(
                launch.args,
                cwd=launch.cwd,
                env={**launch.env, **channel.environment(assignment, theirs)},
                stdout=output,
                stderr=output,
                close_fds=sys.platform != "win32",
                pass_fds=() if sys.platform == "win32" else theirs,
                # A session, and not only a group, leaves it free to read the terminal.
                start_new_session=host.POSIX,
            )
            self.pid = self._process.pid
            on_error.callback(self._kill)
            if host.POSIX:
                self._start_guard(watched, lifeline)
            self._reader = threading.Thread(target=self._read, args=(lines, on_end), daemon=True)
            self._reader.start()
            on_error.pop_all()

    def _start_guard(self, *pipes: int) -> None:
        """From here, and not from the child, which may hang before it reaches any code of ours."""
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", sessions.__file__, *map(str, (self.pid, *pipes))],
            pass_fds=pipes,
            start_new_session=True,
        )

    def _read(self, lines: TextIO, on_end: Callable[[], None]) -> None:
        with lines:
            for line in lines:
                if self.assignment.trial:
                    self.last_line = line.strip() or self.last_line
                else:
                    self.report, self.silence = Report(*json.loads(line)), 0
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        on_end()

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def ask_to_stop(self, reason: str) -> None:
        with suppress(OSError), self._stop:
            self._stop.write(reason.encode())
        if not self.report:  # It holds no job, and is not listening yet.
            self._process.terminate()

    def hurry(self) -> None:
        self._lifeline.close()

    def print_stacks(self) -> None:
        if host.POSIX:
            self._process.send_signal(signal.SIGQUIT)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STACKS_SECONDS)

    def end(self) -> None:
        """Kill it if it still runs, and whatever it started."""
        self._kill()
        self._reader.join(1)
        self._stop.close()
        self._lifeline.close()

    def _kill(self) -> None:
        if host.POSIX:
            sessions.end(self.pid)
        else:
            self._process.terminate()
        self._process.wait()
        if self._guard:
            self._guard.kill()
            self._guard.wait()
