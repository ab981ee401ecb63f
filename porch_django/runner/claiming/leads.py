"""New jobs that pokes have named, which a runner can claim without a poll.

Every runner hears of each one. So that they don't all ask for it, the one that claims it says so,
and next time the others give that one a head start. A job is dropped only on that word, so a
runner that is busy or gone costs it no more than the head start.
"""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from porch_django.wake import hints, pokes
from porch_django.wake.hints import NewJob, Taken

_HEAD_START_SECONDS = (0.01, 0.04)
_REMEMBERED = 256
_ECHO_SECONDS = 0.5  # After this, an id names a new job: ids start over when a table is flushed.


class Leads:
    """Only `receive` is for other threads than the actor's."""

    def __init__(self, serves: Callable[[str], bool]) -> None:
        self._serves = serves
        self._inbox: deque[NewJob | Taken] = deque()
        self._waiting: dict[int, tuple[float, NewJob]] = {}  # With when to follow each.
        self._unclaimed: dict[int, NewJob] = {}  # As far as this runner has heard.
        self._heard_at: dict[int, float] = {}  # A poke may come by two routes, or after the claim.
        self._yielding: dict[tuple[str, str], None] = {}  # Another took these lanes' last job.
        self._won: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._inbox or self._waiting)

    def receive(self, hint: str) -> bool:
        """False if the poke calls for a poll."""
        news = hints.read(hint)
        if news is None or len(self._inbox) + len(self._waiting) >= _REMEMBERED:
            return isinstance(news, Taken)
        if isinstance(news, Taken) or self._serves(news.queue):
            self._inbox.append(news)
        return True

    def _read_inbox(self) -> None:
        now = time.monotonic()
        while self._inbox:
            if isinstance(news := self._inbox.popleft(), Taken):
                for job_id in news.ids:
                    self._waiting.pop(job_id, None)
                    if job := self._unclaimed.pop(job_id, None):
                        self._yielding[job.queue, job.kind] = None
                    self._heard_at[job_id] = now
            elif now - self._heard_at.get(news.id, -math.inf) > _ECHO_SECONDS:
                yields = (news.queue, news.kind) in self._yielding
                wait = random.uniform(*_HEAD_START_SECONDS) if yields else 0
                self._waiting[news.id] = now + wait, news
                self._unclaimed[news.id], self._heard_at[news.id] = news, now
        _keep_latest(self._unclaimed)
        _keep_latest(self._heard_at)
        _keep_latest(self._yielding)

    def seconds_until_due(self) -> float:
        self._read_inbox()
        soonest = min((at for at, _ in self._waiting.values()), default=math.inf)
        return max(soonest - time.monotonic(), 0)

    def take_due(self) -> list[NewJob]:
        """All of them once one is due, so that they start in their order."""
        return [] if self.seconds_until_due() else self.take_all()

    def take_all(self) -> list[NewJob]:
        self._read_inbox()
        jobs, self._waiting = [job for _, job in self._waiting.values()], {}
        return jobs

    def claimed(self, ids: Iterable[int]) -> None:
        for job_id in self._unclaimed.keys() & ids:
            job = self._unclaimed.pop(job_id)
            self._yielding.pop((job.queue, job.kind), None)
            self._won.append(job_id)

    def announce(self, alias: str) -> None:
        if won := self._won:
            self._won = []
            pokes.tell(alias, hints.taken(won))


def _keep_latest(items: dict[Any, Any]) -> None:
    while len(items) > _REMEMBERED:
        del items[next(iter(items))]
