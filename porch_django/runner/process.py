"""A runner as the main job of its process: signals in, an exit out."""

import math
import os
import queue
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from django.db import connections

from porch_django import conf, logs
from porch_django.runner import interrupts
from porch_django.runner.engine import Engine
from porch_django.runner.plan import Plan

logger = logs.Guarded(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_POLL_SECONDS = 0.1
# How long a sync handler has to notice its timeout before its process is replaced.
_TIMEOUT_LEEWAY_SECONDS = 2
_EXIT_SECONDS = 2
_ENDED = 0
# A supervised process's exit status once `--once` has run all that is due. With 0 it is replaced.
NOTHING_DUE = 99


@logs.impatiently()
def serve(
    plan: Plan, *, supervisor: int | None = None, report: Callable[[int, int], None] | None = None
) -> None:
    """Run until told to stop or until the plan is done. `report` gets the runs and the failures.

    Under a supervisor, which passes on signals that a terminal or systemd may also have sent
    here, a repeated signal means nothing and SIGQUIT skips the wait.
    """
    numbers = (*STOP_SIGNALS, signal.SIGQUIT) if supervisor else STOP_SIGNALS
    events = interrupts.listen_for(*numbers)
    if supervisor:
        interrupts.make_alarm_fatal()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    connections.close_all()  # This thread only waits from here on.
    engine = Engine(plan, on_end=lambda: events.put(_ENDED))

    def put_off_alarm(seconds: float) -> None:
        # A handler that keeps the GIL stops this thread and the heartbeat. Its job is about to
        # be taken over, and nothing else could enforce a timeout or follow the supervisor out.
        if supervisor:
            signal.setitimer(signal.ITIMER_REAL, conf.get().lease + seconds)

    put_off_alarm(_POLL_SECONDS)  # The first job may begin before `start` returns.
    engine.start()
    deadline = math.inf
    while time.monotonic() < deadline:
        put_off_alarm(_POLL_SECONDS)
        event = None
        with suppress(queue.Empty):
            event = events.get(timeout=max(min(_POLL_SECONDS, deadline - time.monotonic()), 0))
        if report:
            report(engine.actor.finished, engine.actor.failed)
        stopping = deadline < math.inf
        if supervisor:
            hurry = event == signal.SIGQUIT or os.getppid() != supervisor
        else:
            hurry = bool(event and stopping)
        if event == _ENDED or hurry:
            break
        overdue = supervisor and engine.timed_out(_TIMEOUT_LEEWAY_SECONDS)
        if (event or overdue) and not stopping:
            reason = signal.Signals(event).name if event else f"Job {overdue} ignores its timeout"
            logger.info("%s: stopping.", reason)
            deadline = time.monotonic() + conf.get().shutdown_grace
            engine.begin_stop()
        if overdue and len(overdue) == len(engine.pool.runs()):
            break
    # A thread that a handler left behind must not keep the process from being replaced.
    put_off_alarm(_EXIT_SECONDS)
    engine.stop_or_exit(0)
    if not supervisor:  # Whose own signal may still be on its way.
        interrupts.stop_listening()
    elif plan.once and deadline == math.inf and engine.actor.finished != plan.max_jobs:
        sys.exit(NOTHING_DUE)
