"""Choosing the jobs to claim next: queues take turns, and within one the order is exact."""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from porch_django import logs
from porch_django.queue import failures, limits, registry
from porch_django.queue.claims import Claim
from porch_django.queue.definition import Definition
from porch_django.queue.dialects.base import MAX_IDS, MAX_LANES, Dialect, Lane, Survey
from porch_django.queue.transitions import merge, start
from porch_django.wake import pokes

logger = logs.Guarded(__name__)

_PROMOTIONS_PER_LOOK = 20
_CONTENDED_MS = 50
_UNKNOWN_KINDS_LOGGED = 1000


@dataclass(frozen=True, slots=True)
class Room:
    """How much a runner can take: at most `jobs`, and only while some of `time` is left."""

    jobs: int
    time: int = 1
    cost: Callable[[Definition], int] = lambda definition: 1

    def __bool__(self) -> bool:
        return self.jobs > 0 and self.time > 0

    def fits(self, definition: Definition) -> int:
        return min(self.jobs, -(-self.time // self.cost(definition)))


class Outlook(NamedTuple):
    now: int
    next_at: int | None  # When something may next come due.


class Dispatcher:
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
        self._last_turn = ""
        self._admissions: dict[Lane, limits.Admission] = {}
        self._unknown: set[str] = set()
        self.moved = 0  # Jobs claimed or held back since the last look.
        self.met_limit = False  # Whether any of those has a limit.
        self.held_back = False  # Whether any was, so that a review may be due before the next look.

    @property
    def has_lanes(self) -> bool:
        return bool(self._lanes)

    def look(self, db: Dialect) -> Outlook:
        """Bring in the jobs whose time has come, and learn which lanes have work."""
        survey = db.survey()
        if moved := self._bring_in(db, survey):
            survey = db.survey()
        self._lanes, self.moved, self.met_limit, self.held_back = {}, 0, False, False
        for queue, kind in survey.lanes:
            if self._serves(queue) and (definition := self._find(kind)):
                self._lanes.setdefault(queue, {})[kind] = definition
        times = [at for at in (survey.next_due, survey.next_review) if at is not None]
        if not times:
            return Outlook(survey.now, None)
        # Due, and yet nothing moved: another runner is at it.
        soonest = survey.now + (0 if moved or min(times) > survey.now else _CONTENDED_MS)
        return Outlook(survey.now, max(int(min(times)), soonest))

    def follow(self, tip: str) -> bool:
        """Take the lane that a poke names, as "queue kind", unless others have work."""
        queue, _, kind = tip.partition(" ")
        if self._lanes or not self._serves(queue) or not (definition := registry.get(kind)):
            return False
        self._lanes = {queue: {kind: definition}}
        return True

    def _serves(self, queue: str) -> bool:
        return self._queues is None or queue.lower() in self._queues

    def _bring_in(self, db: Dialect, survey: Survey) -> int:
        moved = 0
        if survey.next_due is not None and survey.next_due <= survey.now:
            for _ in range(_PROMOTIONS_PER_LOOK):
                moved += (promoted := start.promote(db))
                if promoted < MAX_IDS:
                    break
        if survey.next_review is not None and survey.next_review <= survey.now:
            reviewed, let_go = limits.review(db)
            moved += reviewed
            if let_go:
                pokes.send_on_commit(db.connection)
        return moved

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

    def claim(self, db: Dialect, room: Room) -> list[Claim]:
        """Claim from the queue whose turn it is, in the order that the jobs should start."""
        queues = sorted(self._lanes)
        queue = self._last_turn = next((q for q in queues if q > self._last_turn), queues[0])
        kinds = self._lanes[queue]
        shares = self._share_out(db, queue, room)
        plain = {kind: count for kind, count in shares.items() if not kinds[kind].limited}
        claims = start.claim(db, self._runner_id, queue, plain) if plain else []
        if len(claims) < sum(plain.values()):
            got = Counter(claim.definition for claim in claims)
            for kind, count in plain.items():
                got[kinds[kind]] -= count
                if got[kinds[kind]] < 0:
                    del kinds[kind]
        for kind in shares.keys() - plain.keys():
            claims += self._admit(db, (queue, kind), shares[kind])
        if not kinds:
            del self._lanes[queue]
        self.moved += len(claims)
        for claim in claims:
            claim.queue = queue
        claims.sort(key=lambda claim: (-claim.priority, claim.id))
        return merge.merge_duplicates(db, claims)

    def _admit(self, db: Dialect, lane: Lane, count: int) -> list[Claim]:
        kinds, self.met_limit = self._lanes[lane[0]], True
        if lane not in self._admissions:
            self._admissions[lane] = limits.Admission(self._runner_id, lane, kinds[lane[1]])
        admission = self._admissions[lane]
        try:
            claims = admission.claim(db, count)
        except Exception as error:
            # A frozen runner may have the limit locked. Other lanes must not wait for it.
            if not db.is_busy(error):
                raise
            claims, admission.held = [], 0
        self.moved += admission.held
        self.held_back |= bool(admission.held)
        if len(claims) < count and not admission.held:
            del kinds[lane[1]]
        return claims

    def _share_out(self, db: Dialect, queue: str, room: Room) -> dict[str, int]:
        """How many jobs to take of each kind, so that together they are the queue's first."""
        kinds = self._lanes[queue]
        if len(kinds) == 1:
            return {kind: room.fits(definition) for kind, definition in kinds.items()}
        names = list(kinds)
        depths = {kind: room.fits(definition) for kind, definition in kinds.items()}
        heads = [names[position] for position in db.peek(queue, depths, room.jobs)]
        if len(heads) < room.jobs:
            for empty in kinds.keys() - heads:
                del kinds[empty]
        costs = {kind: room.cost(definition) for kind, definition in kinds.items()}
        shares, time = Counter[str](), room.time
        for kind in heads:
            shares[kind] += 1
            time -= costs[kind]
            if time <= 0 or len(shares) == MAX_LANES:
                break
        return shares
