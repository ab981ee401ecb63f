"""One life of a runner: its parts, put together, started and stopped."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from porch_django import logs
from porch_django.queue import dialects, registry
from porch_django.queue.claims import new_token
from porch_django.queue.rollups import Tally
from porch_django.queue.transitions.recover import Departure
from porch_django.runner import links, takeover
from porch_django.runner.actor import Actor
from porch_django.runner.heartbeat import Pulse
from porch_django.runner.plan import Plan
from porch_django.runner.pool import Pool
from porch_django.runner.turns import Turns
from porch_django.wake import notify, pokes, sockets

logger = logs.Guarded(__name__)

# For the last writes, once no job is being waited for.
_LEAVING_SECONDS = 0.5
_RETIRING_SECONDS = 2
_ABANDONING_SECONDS = 1
# Jobs handed back as the process ends must not start elsewhere before it has.
_EXIT_SECONDS = _ABANDONING_SECONDS + 0.25


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class Engine:
    def __init__(self, plan: Plan, on_end: Callable[[], None] = lambda: None) -> None:
        self.id = new_token()
        self._plan = plan
        self._on_end = on_end
        self._ended = threading.Event()
        self._db = db = dialects.current()
        turns = Turns(db.single_writer, lambda: dialects.current().data_version())
        outage, tally = links.Outage(), Tally()
        link = partial(links.Link, db.alias, turns, outage)
        self.pool = Pool(plan.threads, turns, outage)
        self.actor = Actor(self.id, plan, link(), self.pool, tally)
        self._pulse = Pulse(self.id, plan, link(), self.pool, tally)
        self._name = takeover.lock_name(self.id)
        self._listeners = (
            sockets.Listener(db.alias, self._name, self.poke),
            notify.Listener(partial(links.control_connection, db.alias), self.poke),
        )

    @property
    def stopping(self) -> bool:
        return self.pool.closed

    def start(self) -> None:
        logs.show_by_default()
        pokes.local[self._name] = self.poke
        self._pulse.start()
        self.pool.start(self.actor.wake)
        for listener in self._listeners:
            listener.start()
        threading.Thread(target=self._run, name="porch-actor", daemon=True).start()
        logger.info(
            "Runner started: pid %d, %s, %s, %s, %s.",
            os.getpid(),
            self._db.connection.vendor,
            _count(self._plan.threads, "thread"),
            f"queues {', '.join(sorted(self._plan.queues))}"
            if self._plan.queues
            else "every queue",
            _count(len(registry.known()), "@job kind"),
        )

    def poke(self, tip: str = "") -> None:
        self.actor.poke(tip)

    @logs.impatiently()
    def _run(self) -> None:
        left_nothing = False
        try:
            # With one pass to make, dead runners' jobs have to be back before it starts.
            while self._plan.once and not self.stopping and not self._pulse.ready.wait(0.05):
                pass
            left_nothing = self.actor.run()
        finally:
            self.pool.close()
            pokes.local.pop(self._name, None)
            for listener in self._listeners:
                listener.stop()
            self._pulse.stop(left_nothing, _RETIRING_SECONDS)
            self._ended.set()
            self._on_end()

    def begin_stop(self) -> None:
        self.pool.close()
        self.actor.wake()

    def stop(self, grace: float) -> bool:
        """Wait up to `grace` for running jobs, and say whether the runner has ended."""
        self.begin_stop()
        return self._ended.wait(grace) or (
            not self.pool.runs() and self._ended.wait(_LEAVING_SECONDS)
        )

    @logs.impatiently()
    def stop_or_exit(self, grace: float) -> None:
        """Stop, and if jobs outlast `grace`, hand them back and end their code with the process."""
        if self.stop(grace):
            return
        logger.warning(
            "Ending the process with %s still running.", _count(len(self.pool.runs()), "job")
        )
        self.abandon()
        with suppress(Exception):
            sys.stdout.flush()
        # A normal exit would wait for threads that a handler began, while its job ran elsewhere.
        os._exit(0)

    def timed_out(self, by_seconds: float) -> list[int]:
        """The jobs that have run at least this far past their timeout."""
        limit = time.monotonic() - by_seconds
        return [run.claim.id for run in self.pool.runs() if run.deadline < limit]

    def abandon(self) -> None:
        """Hand back the jobs that are still running. Only for a process that is about to end."""
        if self._ended.is_set():
            return
        departure = Departure(False, self.timed_out(0), _EXIT_SECONDS)
        # First, in case the database is out of reach or one of those jobs holds its write lock.
        self._pulse.leave_note(departure)
        self.pool.close()
        self.actor.abandon(departure)
        self._ended.wait(_ABANDONING_SECONDS)
