"""How much thread time each queue has had lately, which decides whose turn it is."""

import time
from collections import defaultdict
from collections.abc import Iterable

from porch_django.queue.attempts import Attempt
from porch_django.queue.claims import Claim, Outcome
from porch_django.runner.config import RunnerConfig

_HALF_LIFE_SECONDS = 5
# However long one thread has worked, halving leaves no more of its time than this.
_LONGEST_SECONDS = 2 * _HALF_LIFE_SECONDS
_OVERHEAD_SECONDS = 20e-6  # A job's, outside its handler.


class Turns:
    """Only the actor's thread uses it."""

    def __init__(self, config: RunnerConfig) -> None:
        # Places on the event loop are shared out too. All of them weigh as much as all threads.
        self._async_weight = config.threads / config.async_jobs if config.async_jobs else 1
        self._spent: defaultdict[str, float] = defaultdict(float)  # In microseconds.
        self._halved_at = time.monotonic()

    def note(self, outcomes: Iterable[Outcome]) -> None:
        self._fade()
        for outcome in outcomes:
            self._spent[outcome.claim.queue] += self._weigh(outcome.claim, outcome.seconds)

    def usage(
        self, running: Iterable[Attempt], waiting: Iterable[tuple[str, int]]
    ) -> defaultdict[str, float]:
        """With the jobs under way, and what is expected of those `waiting` for a thread."""
        self._fade()
        usage, now = self._spent.copy(), time.monotonic()
        for attempt in running:
            usage[attempt.claim.queue] += self._weigh(attempt.claim, now - attempt.began)
        for queue, cost in waiting:
            usage[queue] += cost
        return usage

    def _weigh(self, claim: Claim, seconds: float) -> float:
        spent = (seconds if seconds < _LONGEST_SECONDS else _LONGEST_SECONDS) + _OVERHEAD_SECONDS
        return spent * (1e6 * self._async_weight if claim.definition.is_async else 1e6)

    def _fade(self) -> None:
        if halvings := (time.monotonic() - self._halved_at) // _HALF_LIFE_SECONDS:
            self._halved_at += halvings * _HALF_LIFE_SECONDS
            faded = ((queue, spent * 0.5**halvings) for queue, spent in self._spent.items())
            self._spent = defaultdict(float, {queue: left for queue, left in faded if left >= 1})
