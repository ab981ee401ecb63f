"""What a runner knows of the due jobs, and which of them come next.

Each lane is read a little ahead, and goes on from where it left off. So choosing a job costs the
same however many lanes there are, and however many finished jobs still clutter the index.
"""

from bisect import insort
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import chain, islice
from operator import attrgetter

from porch_django.db.base import MAX_IDS, MAX_LANES, Dialect, Head, Position
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lanes.capacity import Capacity

_LEAST_DEPTH = 8
_LEAST_LANES = 16
_by_start = attrgetter("start")


@dataclass(slots=True, eq=False)
class Cursor:
    """How far a lane has been claimed, and how far read."""

    queue: str
    kind: str
    definition: Definition
    start: Position  # No job that is left comes before this.
    ahead: list[Position] = field(default_factory=list)  # The first of them.
    complete: bool = False  # There are no more than those.

    def advance(self) -> int:
        """Pass the first job, and return its id."""
        rank, job_id = self.ahead.pop(0)
        self.start = self.ahead[0] if self.ahead else (rank, job_id + 1)
        return job_id


@dataclass(slots=True)
class Pick:
    """One lane's part in a claim."""

    cursor: Cursor
    start: Position
    count: int = 0
    ids: list[int] = field(default_factory=list)  # Empty if the lane was not read.


class Backlog:
    """False if no lane is known to have a job."""

    def __init__(self) -> None:
        self._cursors: dict[tuple[str, str], Cursor] = {}
        self._queues: dict[str, list[Cursor]] = {}  # Each in order of `start`.

    def __bool__(self) -> bool:
        return bool(self._cursors)

    def has_room(self, capacity: Capacity) -> bool:
        return bool(capacity) and any(self._first_that_fits(q, capacity) for q in self._queues)

    # Learning of jobs

    def add(self, head: Head, definition: Definition, *, alone: bool) -> None:
        """A due job: the first of its lane, or with `alone` the only one that is new there."""
        queue, kind, position = head
        if (cursor := self._cursors.get((queue, kind))) is None:
            self._enter(Cursor(queue, kind, definition, position, [position], alone))
        elif position not in cursor.ahead:
            if cursor.complete or (cursor.ahead and position < cursor.ahead[-1]):
                insort(cursor.ahead, position)
            cursor.start = min(cursor.start, position)
            self._queues[queue].sort(key=_by_start)

    def resume(self, cursor: Cursor, start: Position) -> None:
        """Forget what was read of a lane, and go on from here."""
        self.drop(cursor)
        cursor.start, cursor.ahead, cursor.complete = start, [], False
        self._enter(cursor)

    def drop(self, cursor: Cursor) -> None:
        if self._cursors.pop((cursor.queue, cursor.kind), None):
            self._queues[cursor.queue].remove(cursor)
            if not self._queues[cursor.queue]:
                del self._queues[cursor.queue]

    def drop_queue(self, queue: str) -> None:
        for cursor in self._queues.pop(queue, ()):
            del self._cursors[queue, cursor.kind]

    def _enter(self, cursor: Cursor) -> None:
        self._cursors[cursor.queue, cursor.kind] = cursor
        insort(self._queues.setdefault(cursor.queue, []), cursor, key=_by_start)

    # Choosing

    def choose(
        self, db: Dialect, capacity: Capacity, apart: Collection[str], *, stale: bool
    ) -> Iterator[Pick]:
        """Fill the capacity job by job, each from the queue that has had the least thread time.

        A pick is yielded at its first job, and may grow until the end. A queue that is `apart`
        shares a claim with no other. `stale` says that others may have taken what was read ahead.
        """
        if len(self._cursors) == 1 and not (only := next(iter(self._cursors.values()))).complete:
            if count := capacity.fits(only.queue, only.definition):  # There is no order to find.
                yield Pick(only, only.start, count)
            return
        room, usage = replace(capacity, places=dict(capacity.places)), capacity.usage()
        order = self._keep_apart(sorted(self._queues, key=usage.__getitem__), apart, room)
        if stale:
            self._read_ahead(db, capacity, self._in_order(order))
        picks: dict[Cursor, Pick] = {}
        # A queue joins when the one before it first has its turn, so that most never do.
        turns, joined = [(usage[queue], 0) for queue in order[:1]], 1
        while turns and room:
            used, n = heappop(turns)
            if n + 1 == joined < len(order):
                heappush(turns, (usage[order[joined]], joined))
                joined += 1
            if not (cursor := self._first_that_fits(order[n], room)):
                continue
            if cursor.ahead:
                if cursor not in picks:
                    yield picks.setdefault(cursor, Pick(cursor, cursor.start))
                self._pick(picks[cursor])
                used += room.take(cursor.queue, cursor.definition)
            else:
                near = filter(_runs_low, self._in_order(order[n:] + order[:n]))
                self._read_ahead(db, capacity, chain([cursor], near))
            heappush(turns, (used, n))

    def _keep_apart(self, order: list[str], apart: Collection[str], room: Capacity) -> list[str]:
        if not apart:
            return order
        first = next((queue for queue in order if self._first_that_fits(queue, room)), None)
        return [first] if first and first in apart else [q for q in order if q not in apart]

    def _first_that_fits(self, queue: str, room: Capacity) -> Cursor | None:
        for cursor in self._queues.get(queue, ()) if room.admits(queue) else ():
            if room.has_place_for(cursor.definition):
                return cursor
        return None

    def _pick(self, pick: Pick) -> None:
        cursor = pick.cursor
        pick.ids.append(cursor.advance())
        pick.count += 1
        if cursor.complete and not cursor.ahead:
            self.drop(cursor)
        elif len(cursors := self._queues[cursor.queue]) > 1:
            cursors.remove(cursor)
            insort(cursors, cursor, key=_by_start)

    def _in_order(self, queues: Iterable[str]) -> Iterator[Cursor]:
        """The lanes that will be wanted soonest."""
        return islice(chain.from_iterable(self._queues.get(q, ()) for q in queues), MAX_IDS)

    def _read_ahead(self, db: Dialect, capacity: Capacity, wanted: Iterator[Cursor]) -> None:
        """One query, for as many of these lanes as the next two claims may reach."""
        if not (first := next(wanted, None)):
            return
        jobs = 2 * capacity.fits(first.queue, first.definition)
        others = islice(wanted, min(max(jobs, _LEAST_LANES), MAX_LANES - 1))
        cursors = list(dict.fromkeys([first, *others]))
        depth = min(max(jobs // len(cursors), _LEAST_DEPTH), MAX_IDS)
        found = db.read_lanes([(c.queue, c.kind, c.start) for c in cursors], depth)
        for cursor, ahead in zip(cursors, found, strict=True):
            if ahead:
                cursor.start, cursor.ahead, cursor.complete = ahead[0], ahead, len(ahead) < depth
            else:
                self.drop(cursor)
        for queue in {cursor.queue for cursor in cursors} & self._queues.keys():
            self._queues[queue].sort(key=_by_start)


def _runs_low(cursor: Cursor) -> bool:
    return not cursor.complete and len(cursor.ahead) < _LEAST_DEPTH // 2
