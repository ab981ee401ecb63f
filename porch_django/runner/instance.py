"""One runner from its start to its stop: its threads, put together."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.core.exceptions import ImproperlyConfigured

from porch_django.db import dialects
from porch_django.queue import middleware
from porch_django.queue.claims import Claim, new_token
from porch_django.queue.definitions import discovery, registry
from porch_django.queue.lifecycle.recover import Departure
from porch_django.queue.rollups import Tally
from porch_django.runner.claiming.actor import Actor
from porch_django.runner.claiming.ledger import Ledger
from porch_django.runner.claiming.progress import Progress
from porch_django.runner.claiming.recorder import Recorder
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import ControlConnection, Outage, control_connection
from porch_django.runner.connections.sqlite_file import SQLiteControl
from porch_django.runner.connections.write_lock import Rank, WriteLock
from porch_django.runner.execution import forks, interruptions
from porch_django.runner.execution.pool import Pool
from porch_django.runner.liveness.heartbeat import HeartbeatThread
from porch_django.runner.liveness.housekeeper import Housekeeper
from porch_django.runner.liveness.stalls import StallDetector
from porch_django.support import host, logs, thread_groups
from porch_django.wake import notify, pokes, sockets

logger = logs.SafeLogger(__name__)

# For the last writes, once no job is being waited for.
_LEAVING_SECONDS = 0.5
_RETIRING_SECONDS = 2
_ABANDONING_SECONDS = 1
# Jobs handed back as the process ends must not start elsewhere before it has.
_EXIT_SECONDS = _ABANDONING_SECONDS + 0.25


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class RunnerInstance:
    """It has an id of its own and starts once. The public `Runner` makes one for each start."""

    def __init__(self, config: RunnerConfig, on_end: Callable[[], None] = lambda: None) -> None:
        if library := thread_groups.patched_by():
            # On one real thread, a job's event loop or a driver's wait would stop everything else.
            raise ImproperlyConfigured(
                f"A runner needs real threads, and {library} has replaced them in this process. "
                f"Run `manage.py runjobs` in a process that {library} doesn't patch."
            )
        runner_id, db, outage, tally = new_token(), dialects.current(), Outage(), Tally()
        lock = WriteLock(lambda: dialects.current().data_version()) if db.single_writer else None
        control = partial(SQLiteControl if lock else ControlConnection, db.alias, lock, outage)
        self._config = config
        self._on_end = on_end
        self._ended = threading.Event()
        middleware.instances()  # Or each of its threads might build them.
        self._threads = thread_groups.ThreadGroup(self._break_down, middleware.untraced)
        self.broken = False  # One of its threads has died.
        self._vendor = db.connection.vendor
        self._name = host.lock_name(runner_id)
        self.pool = Pool(config, lock, outage)
        loop, progress = control(), Progress()
        self.ledger = Ledger(runner_id, tally, Recorder(loop))
        stalls = StallDetector(config, self.pool, progress, loop)
        self._heartbeat = HeartbeatThread(
            runner_id, config, control(Rank.HEARTBEAT), self.pool, stalls, self._after_beat
        )
        self._housekeeper = Housekeeper(
            runner_id, config, control(gives_way=True), self.pool, tally, self._heartbeat
        )
        self._actor = Actor(
            config, loop, self.pool, self.ledger, progress, self._heartbeat.is_fresh
        )
        self._listeners = (
            sockets.Listener(db.alias, self._name, self.poke),
            notify.Listener(partial(control_connection, db.alias), self.poke),
        )

    @property
    def stopping(self) -> bool:
        return self.pool.closed

    def start(self, before_beating: Callable[[], None] = lambda: None) -> None:
        logs.show_by_default()
        forks.withhold_connections()
        with self._threads.starting():
            self._start_workers()
            before_beating()
            interruptions.runners.add(self)
            pokes.local[self._name] = self.poke
            self._heartbeat.start()
            self._housekeeper.start()
            for listener in self._listeners:
                listener.start()
            thread_groups.start("porch-actor", self._run)
        queues = self._config.queues
        logger.info(
            "Runner started: pid %d, %s, %s, %s, %s.",
            os.getpid(),
            self._vendor,
            _count(self._config.threads, "thread")
            + (f" and {_count(jobs, 'async job')}" if (jobs := self._config.async_jobs) else ""),
            f"queues {', '.join(sorted(queues))}" if queues else "every queue",
            _count(len(registry.known()), "@job kind"),
        )
        for module, package in discovery.passed_over.items():
            logger.warning("Passed over %s: it needs %s, which is not installed.", module, package)

    def _start_workers(self) -> None:
        """First, so that a runner with more threads than the system allows never looks alive."""
        try:
            self.pool.start(self._actor.wake)
        except RuntimeError as error:
            self.pool.close()
            self._threads.close()
            self._ended.set()
            raise ImproperlyConfigured(
                f"The system refuses the runner {_count(self._config.threads, 'thread')}: {error}. "
                "Lower THREADS, or raise the process's limits on tasks and memory."
            ) from None

    def _after_beat(self) -> None:
        self._actor.wake()
        self._housekeeper.wake()

    def poke(self, hint: str = "") -> None:
        self._actor.poke(hint)

    def _work(self) -> None:
        try:
            # With one pass to make, dead runners' jobs have to be back before it starts.
            while (
                self._config.once and not self.stopping and not self._housekeeper.ready.wait(0.05)
            ):
                pass
            self._actor.run()
        except BaseException as error:
            # This thread has yet to see the running jobs out, with their heartbeat going.
            self._break_down(threading.current_thread().name, error)

    @logs.in_background()
    def _run(self) -> None:
        left_nothing = False
        try:
            self._work()
            left_nothing = self._actor.leave()
        finally:
            self.pool.close()
            interruptions.runners.discard(self)
            pokes.local.pop(self._name, None)
            for listener in self._listeners:
                listener.stop()
            until = time.monotonic() + _RETIRING_SECONDS
            self._housekeeper.begin_stop(left_nothing)
            self._heartbeat.stop(left_nothing, _RETIRING_SECONDS)
            self._housekeeper.finish_stop(until - time.monotonic())
            self._threads.close()
            self._ended.set()
        self._on_end()

    def _break_down(self, thread: str, error: BaseException) -> None:
        """Without one of its threads, a runner would look alive and leave work undone."""
        self.broken = True
        self.begin_stop()
        with logs.in_background():
            logger.critical("The runner stops: its thread %s has died.", thread, exc_info=error)
        self._on_end()
        # A claim that the dead thread held has no outcome, and the actor would wait for one.
        threading.Thread(target=self._abandon_when_idle, name="porch-stop", daemon=True).start()

    def _abandon_when_idle(self) -> None:
        while not self._ended.wait(_LEAVING_SECONDS):
            if not self.pool.running():
                self.abandon()

    def begin_stop(self) -> None:
        self.pool.close()
        self._actor.wake()

    def stop(self, grace: float) -> bool:
        """Wait up to `grace` for running jobs, and say whether the runner has ended."""
        self.begin_stop()
        return self._ended.wait(grace) or (
            not self.pool.running() and self._ended.wait(_LEAVING_SECONDS)
        )

    @logs.in_background()
    def stop_or_exit(self, grace: float) -> None:
        """Stop, and if jobs outlast `grace`, hand them back and end their code with the process."""
        if self.stop(grace):
            if self.broken:
                sys.exit(1)
            return
        running = _count(len(self.pool.running()), "job")
        logger.warning("Ending the process with %s still running.", running)
        logs.flush()
        until = time.monotonic() + _ABANDONING_SECONDS
        self.abandon()
        with suppress(Exception):
            middleware.flush(max(0, until - time.monotonic()))
        with suppress(Exception):
            sys.stdout.flush()
        # A normal exit would wait for threads that a handler began, while its job ran elsewhere.
        os._exit(int(self.broken))

    def timed_out(self, by_seconds: float) -> list[Claim]:
        """The jobs that have run at least this far past their timeout."""
        limit = time.monotonic() - by_seconds
        return [attempt.claim for attempt in self.pool.running() if attempt.deadline < limit]

    def expect_kill(self) -> None:
        """The process may be killed through no fault of its jobs. If it is, that is no crash."""
        if not self._ended.is_set():
            self._heartbeat.leave_note(Departure(crashed=False))

    def abandon(self) -> None:
        """Hand back the jobs that are still running. Only for a process that is about to end."""
        if self._ended.is_set():
            return
        departure = Departure(False, [claim.id for claim in self.timed_out(0)], _EXIT_SECONDS)
        # First, in case the database is out of reach or one of those jobs holds its write lock.
        self._heartbeat.leave_note(departure)
        self.pool.close()
        self._actor.abandon(departure)
        self._ended.wait(_ABANDONING_SECONDS)
