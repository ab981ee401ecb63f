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

from porch_django import conf
from porch_django.runner.config import RunnerConfig
from porch_django.runner.instance import RunnerInstance
from porch_django.runner.process import os_signals
from porch_django.support import logs

logger = logs.SafeLogger(__name__)

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_POLL_SECONDS = 0.1
# How long a sync handler has to notice its timeout before its process is replaced.
_TIMEOUT_LEEWAY_SECONDS = 2
_EXIT_SECONDS = 2
_ENDED = 0
# A supervised process's exit status once `--once` has run all that is due. With 0 it is replaced.
NOTHING_DUE = 99


@logs.in_background()
def serve(
    config: RunnerConfig,
    *,
    supervisor: int | None = None,
    report: Callable[[int, int], None] | None = None,
) -> None:
    """Run until told to stop or until its work is done. `report` gets the runs and the failures.

    Under a supervisor, which passes on signals that a terminal or systemd may also have sent
    here, a repeated signal means nothing and SIGQUIT skips the wait.
    """
    numbers = (*STOP_SIGNALS, signal.SIGQUIT) if supervisor else STOP_SIGNALS
    events = os_signals.listen_for(*numbers)
    if supervisor:
        os_signals.make_alarm_fatal()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    connections.close_all()  # This thread only waits from here on.
    instance = RunnerInstance(config, on_end=lambda: events.put(_ENDED))

    def put_off_alarm(seconds: float) -> None:
        # A handler that keeps the GIL stops this thread and the heartbeat. Its job is about to
        # be taken over, and nothing else could enforce a timeout or follow the supervisor out.
        if supervisor:
            signal.setitimer(signal.ITIMER_REAL, conf.get().lease + seconds)

    put_off_alarm(_POLL_SECONDS)  # The first job may begin before `start` returns.
    instance.start()
    deadline = math.inf
    while time.monotonic() < deadline:
        put_off_alarm(_POLL_SECONDS)
        event = None
        with suppress(queue.Empty):
            event = events.get(timeout=max(min(_POLL_SECONDS, deadline - time.monotonic()), 0))
        if report:
            report(instance.ledger.finished, instance.ledger.failed)
        stopping = deadline < math.inf
        if supervisor:
            hurry = event == signal.SIGQUIT or os.getppid() != supervisor
        else:
            hurry = bool(event and stopping)
        if event == _ENDED or hurry:
            break
        overdue = supervisor and instance.timed_out(_TIMEOUT_LEEWAY_SECONDS)
        if (event or overdue) and not stopping:
            reason = signal.Signals(event).name if event else f"Job {overdue} ignores its timeout"
            logger.info("%s: stopping.", reason)
            deadline = time.monotonic() + conf.get().shutdown_grace
            instance.begin_stop()
        if overdue and len(overdue) == len(instance.pool.running()):
            break
    # A thread that a handler left behind must not keep the process from being replaced.
    put_off_alarm(_EXIT_SECONDS)
    instance.stop_or_exit(0)
    if not supervisor:  # Whose own signal may still be on its way.
        os_signals.stop_listening()
    elif config.once and deadline == math.inf and instance.ledger.finished != config.max_jobs:
        sys.exit(NOTHING_DUE)
