"""How much to claim: beyond the free threads, only what should start within 100 ms."""

import time
from collections import Counter
from collections.abc import Iterable

from porch_django.queue.attempts import Attempt
from porch_django.queue.claims import Claim
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lanes.capacity import Capacity

HORIZON_SECONDS = 0.1
_HORIZON = int(HORIZON_SECONDS * 1e6)  # Microseconds, as is every other time here.


class Prefetch:
    """Learns how long each kind usually runs."""

    def __init__(self) -> None:
        self._usual: dict[Definition, float] = {}

    def note(self, definition: Definition, seconds: float) -> None:
        """Threads may overwrite each other's note, which costs one sample."""
        took = seconds * 1e6
        usual = self._usual.get(definition, took)
        self._usual[definition] = usual + (took - usual) / 8

    def cost(self, definition: Definition) -> int:
        """A kind that is slow, or has not run yet, fills a thread for the whole horizon."""
        if definition.limited:
            return _HORIZON
        return max(1, int(min(self._usual.get(definition, _HORIZON), _HORIZON)))

    def capacity(
        self, jobs: int, idle_threads: int, running: Iterable[Attempt], ready: Iterable[Claim]
    ) -> Capacity:
        spare, now = idle_threads * _HORIZON, time.monotonic()
        for attempt in running:
            cost, spent = self.cost(attempt.claim.definition), int((now - attempt.began) * 1e6)
            if cost < _HORIZON:
                # A job that has overrun may well go on as long again.
                spare += max(_HORIZON - (cost - spent if spent < cost else spent), 0)
        waiting = Counter(claim.definition for claim in ready)
        spare -= sum(self.cost(definition) * count for definition, count in waiting.items())
        return Capacity(jobs, spare, self.cost)
