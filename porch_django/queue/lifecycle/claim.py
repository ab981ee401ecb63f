"""From waiting to running. Queues are served round-robin, and within one the order is exact."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from porch_django.db.base import MAX_IDS, MAX_LANES, SCHEDULED, Dialect, Lane, Sql, Survey
from porch_django.queue import failures, limits
from porch_django.queue.claims import Claim, new_token
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lifecycle import expiry, finish, recover
from porch_django.queue.lifecycle.merge import merge_duplicates
from porch_django.support import logs
from porch_django.wake import pokes

logger = logs.SafeLogger(__name__)

_PROMOTIONS_PER_POLL = 20
_CONTENDED_MS = 50
_UNKNOWN_KINDS_LOGGED = 1000


@dataclass(frozen=True, slots=True)
class Capacity:
    """How much a runner can take: at most `jobs`, and only while some thread `time` is left.

    A job uses up its `cost` of that time, so many quick jobs fit where one slow job does.
    """

    jobs: int
    time: int = 1
    cost: Callable[[Definition], int] = lambda definition: 1
    async_jobs: int | None = None  # Free places on the event loop, where those take no thread.

    def __bool__(self) -> bool:
        return self.jobs > 0 and (self.time > 0 or bool(self.async_jobs))

    def fits(self, definition: Definition) -> int:
        """How many jobs of this kind there is room for."""
        if definition.is_async and self.async_jobs is not None:
            return min(self.jobs, self.async_jobs)
        return max(min(self.jobs, -(-self.time // self.cost(definition))), 0)

    def share_out(self, kinds: Mapping[str, Definition], in_order: list[str]) -> dict[str, int]:
        """How many of these jobs fit, by kind, taking them in order."""
        costs = {kind: self.cost(definition) for kind, definition in kinds.items()}
        shares, time, places = Counter[str](), self.time, self.async_jobs
        for kind in in_order:
            if places is not None and kinds[kind].is_async:
                shares[kind] += places > 0
                places -= 1
            elif time > 0:
                shares[kind] += 1
                time -= costs[kind]
            if len(shares) == MAX_LANES:
                break
        return +shares


class Poll(NamedTuple):
    now: int
    next_at: int | None  # When something may next come due.


class Dispatcher:
    """Knows which lanes had due jobs at the last poll, and claims from them until each is empty."""

    def __init__(
        self,
        runner_id: int,
        queues: frozenset[str] | None = None,
        importing: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`importing` goes around the search for a new kind, which may run the app's code."""
        self._importing = importing
        self._runner_id = runner_id
        self._queues = queues
        self._lanes: dict[str, dict[str, Definition]] = {}
        self._last_queue = ""
        self._admissions: dict[Lane, limits.Admission] = {}
        self._unknown: set[str] = set()
        self.next_tick: int | None = None  # Of any schedule, as of the last poll.
        self.moved = 0  # Jobs claimed, or held by a limit, since the last poll.
        self.met_limit = False  # Whether any of those has a limit.
        self.held_back = False  # Whether a limit held any, and so may need a review soon.

    @property
    def has_lanes(self) -> bool:
        return bool(self._lanes)

    def poll(self, db: Dialect) -> Poll:
        """Promote the jobs whose time has come, and learn which lanes have work."""
        survey = db.survey()
        if moved := _promote_due(db, survey):
            survey = db.survey()
        self.next_tick = survey.next_tick
        self._lanes, self.moved, self.met_limit, self.held_back = {}, 0, False, False
        for queue, kind in survey.lanes:
            if self._serves(queue) and (definition := self._find(kind)):
                self._lanes.setdefault(queue, {})[kind] = definition
        times = [
            at for at in (survey.next_due, survey.next_review, survey.next_expiry) if at is not None
        ]
        if not times:
            return Poll(survey.now, None)
        # If something is due and yet nothing moved, another runner has it locked.
        soonest = survey.now + (0 if moved or min(times) > survey.now else _CONTENDED_MS)
        return Poll(survey.now, max(int(min(times)), soonest))

    def follow(self, hint: str) -> bool:
        """Take the lane that a poke names, as "queue kind", unless others have work."""
        queue, _, kind = hint.partition(" ")
        if self._lanes or not self._serves(queue) or not (definition := registry.get(kind)):
            return False
        self._lanes = {queue: {kind: definition}}
        return True

    def can_claim(self, capacity: Capacity) -> bool:
        return bool(capacity) and any(self._has_work(queue, capacity) for queue in self._lanes)

    def claim(self, db: Dialect, capacity: Capacity) -> list[Claim]:
        """Claim from the next queue, in the order that the jobs should start."""
        queues = sorted(self._lanes, key=lambda queue: (queue <= self._last_queue, queue))
        queue = self._last_queue = next(q for q in queues if self._has_work(q, capacity))
        kinds = self._lanes[queue]
        shares = self._share_out(db, queue, capacity)
        limited = {kind: shares.pop(kind) for kind in list(shares) if kinds[kind].limited}
        claims = self._claim_unlimited(db, queue, shares) if shares else []
        for kind, count in limited.items():
            claims += self._claim_limited(db, queue, kind, count)
        if not kinds:
            del self._lanes[queue]
        self.moved += len(claims)
        claims.sort(key=lambda claim: (-claim.priority, claim.id))
        return merge_duplicates(db, expiry.drop_expired(db, claims))

    def skip_queue(self) -> str:
        """Leave the queue of the last claim until the next poll, and return its name."""
        self._lanes.pop(self._last_queue, None)
        return self._last_queue

    def _has_work(self, queue: str, capacity: Capacity) -> bool:
        return any(map(capacity.fits, self._lanes[queue].values()))

    def _serves(self, queue: str) -> bool:
        return self._queues is None or queue.lower() in self._queues

    def _find(self, kind: str) -> Definition | None:
        # A kind that was not found is not searched for again: that may mean a failing import.
        if not registry.get(kind) and kind not in self._unknown:
            with self._importing():
                if not registry.find(kind) and len(self._unknown) < _UNKNOWN_KINDS_LOGGED:
                    self._unknown.add(kind)
                    logger.warning(
                        "No handler here for the kind %r. Its jobs wait for a runner that has one.",
                        failures.clip(kind, 200),
                    )
        return registry.get(kind)

    def _share_out(self, db: Dialect, queue: str, capacity: Capacity) -> dict[str, int]:
        """How many jobs to take of each kind, so that together they are the queue's first."""
        kinds = self._lanes[queue]
        depths = {kind: fit for kind, its in kinds.items() if (fit := capacity.fits(its))}
        if len(depths) == 1:
            return depths
        names = list(depths)
        heads = [names[position] for position in db.peek(queue, depths, capacity.jobs)]
        if len(heads) < capacity.jobs:
            for empty in depths.keys() - heads:
                del kinds[empty]
        return capacity.share_out(kinds, heads)

    def _claim_unlimited(self, db: Dialect, queue: str, shares: dict[str, int]) -> list[Claim]:
        kinds, token = self._lanes[queue], new_token()
        rows = db.claim(queue, shares, db.claimed_by(self._runner_id, token))
        known = {kind: (kinds[kind], token, queue) for kind in shares}
        claims = [Claim(*row[1:] + known[row[0]]) for row in rows]
        if len(rows) < sum(shares.values()):
            got = Counter(row[0] for row in rows)
            for dry in [kind for kind, count in shares.items() if got[kind] < count]:
                del kinds[dry]
        return claims

    def _claim_limited(self, db: Dialect, queue: str, kind: str, count: int) -> list[Claim]:
        lane, kinds, self.met_limit = (queue, kind), self._lanes[queue], True
        if lane not in self._admissions:
            self._admissions[lane] = limits.Admission(self._runner_id, lane, kinds[kind])
        claims, held = self._admissions[lane].claim(db, count)
        self.moved += held
        self.held_back |= bool(held)
        if len(claims) < count and not held:
            del kinds[kind]
        return claims


def _promote_due(db: Dialect, survey: Survey) -> int:
    """Put delayed jobs, and those that a limit has room for, in their lanes."""
    moved = 0
    if survey.next_expiry is not None and survey.next_expiry <= survey.now:
        moved += expiry.discard_expired(db)
    if survey.next_due is not None and survey.next_due <= survey.now:
        for _ in range(_PROMOTIONS_PER_POLL):
            moved += (promoted := _promote_delayed(db))
            if promoted < MAX_IDS:
                break
    if survey.next_review is not None and survey.next_review <= survey.now:
        reviewed, released = limits.review(db)
        moved += reviewed
        if released:
            pokes.send_on_commit(db.connection)
    return moved


def _promote_delayed(db: Dialect) -> int:
    with db.writing():
        due = f"{SCHEDULED} AND not_before <= {db.clock()} ORDER BY not_before LIMIT {MAX_IDS}"
        # MySQL assigns from left to right, so `due_at` has to come first.
        due_at = Sql("CASE WHEN not_before > due_at THEN not_before ELSE due_at END")
        return db.update(db.lock_ids(db.by_claim, due), {"due_at": due_at, "not_before": 0})


def mark_alone(db: Dialect, claim: Claim) -> bool:
    """Note that the job is about to run alone, so that a crash now is its own doing.

    False if it must not start. It waits for no lock, since `discard()` may hold the row for long.
    """
    with db.writing(impatient=True):
        free = db.lock_ids(db.by_id, f"id = {claim.id:d}")
        job = finish.lock(db, claim.id, claim.token) if free else None
        if job is None or (not job.cancelled and recover.fail_if_deadly(db, job)):
            return False
        return bool(db.update([job.pk], {"alone": True}))
