"""The worker threads, and the claimed jobs on their way to and from them."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from porch_django import logs
from porch_django.queue.claims import Claim, Ending, Outcome
from porch_django.queue.control import Run
from porch_django.queue.dispatch import Room
from porch_django.queue.failures import Failure
from porch_django.runner.executor import Executor
from porch_django.runner.hygiene import WorkerConnections
from porch_django.runner.links import Outage
from porch_django.runner.pace import Pace
from porch_django.runner.turns import NoTurn, Turn, Turns

logger = logs.Guarded(__name__)


class Pool:
    """The deques need no lock: each end's operations are atomic, and only sleeping takes one."""

    def __init__(self, threads: int, turns: Turns, outage: Outage) -> None:
        self._turns = turns
        self._outage = outage
        self._pace = Pace()
        self._runs: list[Run | None] = [None] * threads
        self._finished: deque[Outcome] = deque()
        self._work = threading.Condition()
        self.ready: deque[Claim] = deque()
        self.in_hand = 0  # Submitted and not yet collected.
        self.closed = False

    def start(self, wake_actor: Callable[[], None]) -> None:
        for n in range(len(self._runs)):
            name = f"porch-worker-{n}"
            threading.Thread(
                target=self._serve, args=(n, wake_actor), name=name, daemon=True
            ).start()

    def close(self) -> None:
        """Start no more jobs."""
        with self._work:
            self.closed = True
            self._work.notify_all()

    def runs(self) -> list[Run]:
        return [run for run in self._runs if run]

    # The actor's side

    def room(self, jobs: int) -> Room:
        ready = self.ready.copy()
        busy = self.in_hand - len(self._finished) - len(ready)
        return self._pace.room(jobs, len(self._runs) - busy, self.runs(), ready)

    def submit(self, claims: list[Claim]) -> None:
        self.in_hand += len(claims)
        for claim in claims:
            if claim.definition.limited:
                self.ready.insert(self._place_of(claim), claim)
            else:
                self.ready.append(claim)
        with self._work:
            self._work.notify(len(claims))

    def _place_of(self, limited: Claim) -> int:
        """Its turn is now and others wait for its end, so it yields only to higher priority."""
        ahead = (
            place
            for place, other in enumerate(self.ready.copy(), 1)
            if other.definition.limited
            or (other.queue == limited.queue and other.priority > limited.priority)
        )
        return max(ahead, default=0)

    def collect(self) -> list[Outcome]:
        """Outcomes, including those of jobs that should go back unstarted."""
        outcomes = [self._finished.popleft() for _ in range(len(self._finished))]
        now = time.monotonic()
        for claim in self.ready.copy():
            if self.closed or claim.start_by < now:
                with suppress(ValueError):  # A worker got there first.
                    self.ready.remove(claim)
                    outcomes.append(Outcome(claim, Ending.UNSTARTED))
        self.in_hand -= len(outcomes)
        return outcomes

    # A worker's side

    def _serve(self, n: int, wake_actor: Callable[[], None]) -> None:
        connections = WorkerConnections(self._outage)
        turn = Turn(self._turns)
        executor = Executor(connections.tidy, turn)
        while not self.closed:
            try:
                claim = self.ready.popleft()
            except IndexError:
                with self._work:
                    self._work.wait_for(lambda: self.ready or self.closed)
                continue
            began = time.monotonic()
            try:
                connections.check(began)
                outcome = self._run(n, claim, executor, turn)
            except BaseException as error:
                # A thread that died here would leave its job claimed for the runner's lifetime.
                logger.exception("%s failed outside its handler.", claim)
                outcome = Outcome(claim, Ending.FAILED, delay=60, failure=Failure.of(error))
            if outcome.ending is not Ending.UNSTARTED:
                self._pace.note(claim.definition, time.monotonic() - began)
            self._runs[n] = None
            self._finished.append(outcome)
            if not self.ready or claim.limit_id:
                wake_actor()
        connections.close()

    def _run(self, n: int, claim: Claim, executor: Executor, turn: Turn) -> Outcome:
        try:
            if claim.definition.options.atomic:
                turn.take(claim.start_by - time.monotonic())
            run = self._runs[n] = Run(claim)
            if self.closed or run.began > claim.start_by:
                return Outcome(claim, Ending.UNSTARTED)
            return executor.execute(run)
        except NoTurn:
            return Outcome(claim, Ending.UNSTARTED)
        finally:
            turn.end()
