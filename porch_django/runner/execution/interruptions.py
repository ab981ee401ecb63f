"""Telling a job that failed from one that the end of its process broke, which costs no attempt."""

import signal
import subprocess
import time
from collections.abc import Callable
from typing import Protocol
from weakref import WeakSet

from porch_django.queue.attempts import Attempt, GiveUp
from porch_django.queue.codec import payloads
from porch_django.support import threads

# As Python reports them, and as a shell does.
_STOPPED = {status for n in (signal.SIGTERM, signal.SIGINT) for status in (-n, 128 + n)}
_SIGNAL_SPREAD_SECONDS = 1


class Stoppable(Protocol):
    @property
    def stopping(self) -> bool: ...

    def begin_stop(self) -> None: ...


runners: WeakSet[Stoppable] = WeakSet()  # Those of this process that have started and not ended.
# Set where porch handles the process's signals. Whether one has asked it to stop.
signalled: Callable[[], bool] | None = None
_exiting = False


def caused(error: BaseException, attempt: Attempt) -> bool:
    """systemd and terminals signal a job's subprocesses too, and it may report that in any way."""
    if attempt.cancelled or attempt.saw_stop or isinstance(error, GiveUp | payloads.BadPayload):
        return False
    if _exiting or (signalled and signalled()):
        return True
    if runners and _lost_a_subprocess(error):
        # Its signal may have come first, or this process's may be a web server's to pass on.
        deadline = time.monotonic() + _SIGNAL_SPREAD_SECONDS
        while time.monotonic() < deadline:
            if any(runner.stopping for runner in list(runners)):
                return True
            time.sleep(0.01)
    return False


def _lost_a_subprocess(error: BaseException) -> bool:
    return any(
        isinstance(each, subprocess.CalledProcessError) and each.returncode in _STOPPED
        for each in (error, error.__cause__, error.__context__)
    )


def _before_exit() -> None:
    """From here on Python refuses work for any thread pool, which async code can't do without."""
    global _exiting
    _exiting = True
    for runner in list(runners):
        runner.begin_stop()


threads.before_exit(_before_exit)
threads.at_fork(after_in_child=runners.clear)
