"""Concurrency and rate limits, across runners and with no leader.

A runner locks a limit's row to decide a start. A job that may not start is held: it leaves its
lane and waits under the limit. A review puts the first few back when the limit has room.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from django.db.models import Count, F

from porch_django.db.base import IN_ORDER, MAX_IDS, Dialect, Lane
from porch_django.models import Job, Limit, Pause, State
from porch_django.queue.claims import Claim, Reservation, new_token
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition, digest
from porch_django.queue.definitions.options import Concurrency, Rate
from porch_django.queue.lanes.large_payloads import Allowance
from porch_django.support import clock

# A job that ends asks for a review. This one covers the slots that come free in other ways.
_ROUTINE_REVIEW_MS = 2000
# Jobs that a review released may not take the room, if another limit holds them.
_FOLLOW_UP_MS = 100
_REVIEWED_AT_ONCE = 50
# NULL stays NULL. A filter on it would miss a runner that is holding a job right now.
REVIEW_NOW = F("review_at") * 0


def _leeway(rate: Rate) -> float:
    """How long a reservation lasts. Each window is stretched by as much."""
    return min(max(clock.seconds(rate.per, "per") / 20, 0.05), 1)


def spacing_ms(rate: Rate) -> int:
    return clock.to_ms((clock.seconds(rate.per, "per") + _leeway(rate)) / rate.count)


def _limit_of(claim: Claim, rule: Concurrency | Rate) -> Limit:
    definition, name = claim.definition, type(rule).__name__.lower()
    try:
        key = claim.key(rule.key)
    except Exception:
        key = ""  # A payload that doesn't fit. Its run will say how.
    number = int.from_bytes(digest(definition.kind, name, key)[:8]) >> 1
    return Limit(id=number or 1, kind=definition.kind, rule=name)


def _running(db: Dialect, limit_ids: Collection[int]) -> Counter[int]:
    jobs = Job.objects.using(db.alias).filter(state=State.RUNNING, limit_id__in=limit_ids)
    return Counter(dict(jobs.values_list("limit_id").annotate(Count("pk"))))


def _lock(db: Dialect, wanted: Iterable[Limit]) -> dict[int, Limit]:
    by_id = {limit.pk: limit for limit in wanted}
    # Always in order of id, so that runners can't deadlock.
    db.upsert(Limit, [by_id[pk] for pk in sorted(by_id)], key="id", changed=["rule"])
    return Limit.objects.using(db.alias).in_bulk(by_id)


def _save(db: Dialect, limits: Iterable[Limit]) -> None:
    db.upsert(Limit, list(limits), key="id", changed=["next_start", "review_at"])


class Admission:
    """Claims the jobs of one limited kind for one runner."""

    def __init__(self, runner_id: int, definition: Definition) -> None:
        self._runner_id = runner_id
        self._definition = definition
        self._extra_leeway = 0.0  # Seconds. The next start is put off by as much.
        self._held = 0

    def claim(
        self, db: Dialect, lane: Lane, count: int, allowance: Allowance
    ) -> tuple[list[Claim], int]:
        """The jobs that may start, and how many others the limits now hold."""
        # Where some were held last time, many more may stand before the next one that can run.
        depth, self._held = max(count, min(self._held * 8, MAX_IDS)), 0
        known = (self._definition, new_token(), lane[0])
        try:
            with db.writing(impatient=True):
                rows = db.lock_lane(*lane, depth, allowance.small(depth))
                candidates = [Claim(*row + known) for row in rows]
                del candidates[allowance.load(db, candidates) :]
                if not candidates:
                    return [], 0
                admitted, held, decided_at = self._decide(db, candidates, count)
        except Exception as error:
            # A frozen runner may have the limit locked. Other lanes must not wait for it.
            if not db.is_busy(error):
                raise
            return [], 0
        if admitted and (rate := self._definition.options.rate):
            # Where a commit takes most of the leeway, no job would ever start in time.
            self._extra_leeway = max(time.monotonic() - decided_at - _leeway(rate) / 2, 0)
        self._held = held
        return admitted, held

    def _decide(
        self, db: Dialect, candidates: list[Claim], count: int
    ) -> tuple[list[Claim], int, float]:
        concurrency, rate = self._definition.options.concurrency, self._definition.options.rate
        slots = {c: _limit_of(c, concurrency) for c in candidates} if concurrency else {}
        paces = {c: _limit_of(c, rate) for c in candidates} if rate else {}
        limits = _lock(db, [*slots.values(), *paces.values()])
        running = _running(db, {limit.pk for limit in slots.values()})
        decided_at, now = time.monotonic(), db.now()

        admitted: list[Claim] = []
        held, changed = defaultdict(list), set()
        for claim in candidates:
            slot = limits[slots[claim].pk] if concurrency else None
            pace = limits[paces[claim].pk] if rate else None
            if concurrency and slot and running[slot.pk] >= concurrency.limit:
                held[slot].append(claim.id)
                slot.review_at = now + _ROUTINE_REVIEW_MS
            elif pace and pace.next_start > now:
                held[pace].append(claim.id)
                pace.review_at = pace.next_start
            elif len(admitted) < count:
                if slot:
                    claim.limit_id = slot.pk
                    running[slot.pk] += 1
                if rate and pace:
                    pace.next_start = now + spacing_ms(rate) + clock.to_ms(self._extra_leeway)
                    pace.review_at = None if pace.review_at is None else pace.next_start
                    expires = decided_at + _leeway(rate) + self._extra_leeway
                    claim.reservation = Reservation(pace.pk, pace.next_start, expires)
                    changed.add(pace)
                changes = db.claimed_by(self._runner_id, claim.token)
                db.update([claim.id], {**changes, "limit_id": claim.limit_id})
                admitted.append(claim)
        for limit, ids in held.items():
            db.update(ids, {"limit_id": limit.pk})
        _save(db, changed.union(held))
        return admitted, sum(map(len, held.values())), decided_at


def reserve_again(db: Dialect, claim: Claim, leeway: float) -> float:
    """For a claimed job that was kept waiting: the seconds until it may start, up to `leeway` late.

    It waits only if another job has started meanwhile, so a slow rate can't idle the runner.
    """
    if not (rate := claim.definition.options.rate):
        return 0
    with db.writing(impatient=True):
        [pace] = _lock(db, [_limit_of(claim, rate)]).values()
        job = Job.objects.using(db.alias).filter(pk=claim.id)
        claimed_at, now = job.values_list("started_at", flat=True).first() or 0, db.now()
        nobody_since = pace.next_start - claimed_at < spacing_ms(rate) * 1.5
        start = now if nobody_since else max(now, pace.next_start)
        pace.next_start = max(pace.next_start, start + clock.to_ms(leeway) + spacing_ms(rate))
        _save(db, [pace])
    return (start - now) / 1000


def renew(db: Dialect, rate: Rate, expired: Reservation) -> Reservation | None:
    """Move a reservation to now, unless a later one has been granted. Inside a transaction."""
    expires, next_start = time.monotonic() + _leeway(rate), db.now() + spacing_ms(rate)
    pace = Limit.objects.using(db.alias).filter(pk=expired.limit_id, next_start=expired.next_start)
    renewed = pace.update(next_start=next_start)
    return Reservation(expired.limit_id, next_start, expires) if renewed else None


def give_back(db: Dialect, unused: Iterable[Reservation]) -> None:
    """Undo the reservations of jobs that never started, unless a later one has been granted."""
    for limit_id, next_start, _ in sorted(unused):
        with db.writing(impatient=True):
            pace = Limit.objects.using(db.alias).filter(pk=limit_id, next_start=next_start)
            pace.update(next_start=0, review_at=REVIEW_NOW)


def slots_freed(db: Dialect, limit_ids: Collection[int]) -> None:
    """Ask for a review of limits under which a job has ended."""
    for limit_id in sorted(limit_ids):
        with db.writing(impatient=True):
            Limit.objects.using(db.alias).filter(pk=limit_id).update(review_at=REVIEW_NOW)


def free_strays(db: Dialect) -> int:
    """Release some held jobs that no review will reach, as when a dump lacked their limit."""
    unwatched = (
        "state = 'waiting' AND limit_id > 0 AND limit_id NOT IN "
        f"(SELECT id FROM wf_limits WHERE review_at IS NOT NULL) LIMIT {MAX_IDS}"
    )
    with db.writing(impatient=True):
        return db.update(db.lock_ids(db.by_claim, unwatched), {"limit_id": 0})


def review(db: Dialect) -> tuple[int, int]:
    """Release as many held jobs as have room. Returns the limits reviewed and the jobs released."""
    with db.writing(impatient=True):
        now = db.now()
        due = Limit.objects.using(db.alias).filter(review_at__lte=now).order_by("review_at")
        limits = list(due.select_for_update(skip_locked=True)[:_REVIEWED_AT_ONCE])
        if not limits:
            return (freed := free_strays(db)), freed
        running = _running(db, [limit.pk for limit in limits])
        paused = set(Pause.objects.using(db.alias).values_list("queue", flat=True))
        total = 0
        for limit in limits:
            lanes, room = list(db.lanes(limit.pk)), _room(limit, running[limit.pk], now)
            # A paused queue's jobs wait in their lane instead, where they need no reviews.
            resting = [lane for lane in lanes if lane[0].lower() in paused]
            lanes = [lane for lane in lanes if lane not in resting]
            more = [_release(db, limit, lane, MAX_IDS) == MAX_IDS for lane in resting]
            released = sum(_release(db, limit, lane, room) for lane in lanes if room)
            if any(more):
                limit.review_at = now
            elif not lanes:
                limit.review_at = None
            elif limit.next_start > now:
                limit.review_at = limit.next_start
            else:
                limit.review_at = now + (_FOLLOW_UP_MS if released else _ROUTINE_REVIEW_MS)
            total += released
        _save(db, limits)
    return len(limits), total


def _room(limit: Limit, running: int, now: int) -> int:
    definition = registry.get(limit.kind)
    rule = getattr(definition.options, limit.rule, None) if definition else None
    if definition and not rule:
        return MAX_IDS  # The handler has lost this limit.
    if limit.rule == "rate":
        return int(limit.next_start <= now)
    # For a kind that only other runners know, one job keeps the line moving.
    return min(max(rule.limit - running, 0), MAX_IDS) if rule else 1


def _release(db: Dialect, limit: Limit, lane: Lane, count: int) -> int:
    held = (
        f"state = 'waiting' AND limit_id = {limit.pk:d} AND not_before = 0 "
        f"AND queue = %s AND kind = %s {IN_ORDER} LIMIT {count:d}"
    )
    return db.update(db.lock_ids(db.by_claim, held, lane), {"limit_id": 0, "due_at": db.clock()})
