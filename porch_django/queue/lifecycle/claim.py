"""From waiting to running. Queues share the threads, and within one the order is exact."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import NamedTuple

from porch_django.db.base import Dialect, Survey
from porch_django.queue import failures, limits
from porch_django.queue.claims import Claim, Outcome, new_token
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.lanes.backlog import Backlog, Pick
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lanes.large_payloads import Allowance
from porch_django.queue.lanes.survey import survey as survey_lanes
from porch_django.queue.lifecycle import expiry, finish, recover
from porch_django.queue.lifecycle.merge import merge_duplicates
from porch_django.queue.lifecycle.promote import Promoter
from porch_django.support import logs
from porch_django.wake import pokes
from porch_django.wake.hints import NewJob

logger = logs.SafeLogger(__name__)

_CONTENDED_MS = 50
_UNKNOWN_KINDS_LOGGED = 1000
_FEW_LANES = 4


class Poll(NamedTuple):
    now: int
    next_at: int | None  # When something may next come due.


class Dispatcher:
    """Learns from polls and hints which jobs are due, and claims them until none is left."""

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
        self._promoter = Promoter()
        self._backlog = Backlog()
        self._admissions: dict[Definition, limits.Admission] = {}
        self._sizes: dict[Definition, int] = {}  # Of the kinds whose last payloads were large.
        self._unknown: set[str] = set()
        self._picks: list[Pick] = []  # Those of the last claim.
        self._apart: set[str] = set()  # Queues that were in a claim which failed.
        self.next_tick: int | None = None  # Of any schedule, as of the last poll.
        # Since the last poll:
        self._overtaken = False  # Whether another runner has had a job that this one chose.
        self.only_hinted = True  # Whether every job was named by a hint, and was there.
        self.moved = 0  # Jobs claimed, or held by a limit.
        self.met_limit = False  # Whether any of those has a limit.
        self.held_back = False  # Whether a limit held any, and so may need a review soon.

    @property
    def has_lanes(self) -> bool:
        return bool(self._backlog)

    def serves(self, queue: str) -> bool:
        return self._queues is None or queue.lower() in self._queues

    # Learning of jobs

    def poll(self, db: Dialect) -> Poll:
        """Promote the jobs whose time has come, and learn which lanes have work."""
        survey = survey_lanes(db, self._queues)
        if moved := self._promote_due(db, survey):
            survey = survey_lanes(db, self._queues)
        self.next_tick, self._backlog = survey.next_tick, Backlog()
        for head in survey.heads:
            if definition := self._find(head[1]):
                self._backlog.add(head, definition, alone=False)
        self.moved, self.only_hinted = 0, not self._backlog
        self._overtaken = self.met_limit = self.held_back = False
        times = [
            at for at in (survey.next_due, survey.next_review, survey.next_expiry) if at is not None
        ]
        if not times:
            return Poll(survey.now, None)
        # If something is due and yet nothing moved, another runner has it locked.
        soonest = survey.now + (0 if moved or min(times) > survey.now else _CONTENDED_MS)
        return Poll(survey.now, max(int(min(times)), soonest))

    def follow(self, job: NewJob) -> bool:
        """Count in a job that a hint names. False if that takes a poll."""
        if definition := registry.get(job.kind):
            head = (job.queue, job.kind, (-job.priority, job.id))
            self._backlog.add(head, definition, alone=True)
        return bool(definition)

    def _promote_due(self, db: Dialect, survey: Survey) -> int:
        """Put delayed jobs, and those that a limit has room for, in their lanes."""
        moved = 0
        if survey.next_expiry is not None and survey.next_expiry <= survey.now:
            moved += expiry.discard_expired(db)
        if survey.next_due is not None and survey.next_due <= survey.now:
            moved += self._promoter.promote(db, survey.now)
        if survey.next_review is not None and survey.next_review <= survey.now:
            reviewed, released = limits.review(db)
            moved += reviewed
            if released:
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

    # Claiming

    def can_claim(self, capacity: Capacity) -> bool:
        return self._backlog.has_room(capacity)

    def claim(self, db: Dialect, capacity: Capacity) -> list[Claim]:
        """Claim the jobs whose turn it is, in the order that they should start."""
        picks = self._picks = []
        try:
            capacity = replace(capacity, sizes=self._sizes)
            # One by one, so that they can be put back if a read fails midway.
            picks.extend(self._backlog.choose(db, capacity, self._apart, stale=self._overtaken))
            claims = self._claim(db, picks, Allowance(capacity.bytes))
            claims = merge_duplicates(db, expiry.drop_expired(db, claims))
        except Exception:
            self._put_back(picks)
            raise
        if self._apart:
            self._apart -= {pick.cursor.queue for pick in picks}
        return claims

    def set_aside(self) -> list[str]:
        """After a fault: the queues that may be to blame, which are now claimed from one by one.

        One that failed on its own is left until the next poll.
        """
        queues = sorted({pick.cursor.queue for pick in self._picks})
        self._apart.update(queues)
        if len(queues) == 1:
            self._backlog.drop_queue(queues[0])
        elif not queues:
            self._backlog = Backlog()
        return queues

    def _put_back(self, picks: list[Pick]) -> None:
        self.only_hinted = False
        for pick in picks:
            self._backlog.resume(pick.cursor, pick.start)

    def _claim(self, db: Dialect, picks: list[Pick], allowance: Allowance) -> list[Claim]:
        turns = {queue: n for n, queue in enumerate(dict.fromkeys(p.cursor.queue for p in picks))}

        def in_turn(claim: Claim) -> tuple[int, int, int]:
            return turns[claim.queue], -claim.priority, claim.id

        claims = self._claim_unlimited(db, picks, allowance)
        claims.sort(key=in_turn)
        if excess := claims[allowance.load(db, claims) :]:
            del claims[-len(excess) :]
            finish.record(db, [Outcome.unstarted(claim) for claim in excess])
            self._put_back(picks)
        elif limited := [pick for pick in picks if pick.cursor.definition.limited]:
            for pick in limited:
                claims += self._claim_limited(db, pick, allowance)
            claims.sort(key=in_turn)
        if self._sizes:
            for pick in picks:
                self._sizes.pop(pick.cursor.definition, None)
        self._sizes |= allowance.largest
        self.moved += len(claims)
        return claims

    def _claim_unlimited(self, db: Dialect, picks: list[Pick], allowance: Allowance) -> list[Claim]:
        """By id, one statement serves any number of lanes. By lane, it can't be overtaken."""
        if not (picks := [pick for pick in picks if not pick.cursor.definition.limited]):
            return []
        token, small = new_token(), allowance.small(sum(pick.count for pick in picks))
        were_read = bool(picks[0].ids)  # Only a lane that is alone is ever picked unread.
        if were_read and not (self._overtaken and len(picks) <= _FEW_LANES):
            return self._claim_by_id(db, picks, token, small)
        return [claim for pick in picks for claim in self._claim_by_lane(db, pick, token, small)]

    def _claim_by_lane(self, db: Dialect, pick: Pick, token: int, small: int) -> list[Claim]:
        cursor, changes = pick.cursor, db.claimed_by(self._runner_id, token)
        rows = db.claim_lane((cursor.queue, cursor.kind, pick.start), pick.count, changes, small)
        if len(rows) < pick.count:
            self._backlog.drop(cursor)
        else:
            rank, last_id = max([(-row[1], row[0]) for row in rows])
            self._backlog.resume(cursor, (rank, last_id + 1))
        known = (cursor.definition, token, cursor.queue)
        return [Claim(*row + known) for row in rows]

    def _claim_by_id(self, db: Dialect, picks: list[Pick], token: int, small: int) -> list[Claim]:
        cursors = {job_id: pick.cursor for pick in picks for job_id in pick.ids}
        claims, strays = [], []
        for row in db.claim_ids(list(cursors), db.claimed_by(self._runner_id, token), small):
            cursor = cursors[job_id := row[2]]
            if row[0] == cursor.queue and row[1] == cursor.kind:
                known = (cursor.definition, token, cursor.queue)
                claims.append(Claim(*row[2:] + known))
            else:  # It was moved since it was read, or a hint gave the id of some other job.
                strays.append(job_id)
        if strays:
            db.update(strays, finish.waiting(db, None, begun=False), f"claim = {token:d}")
            pokes.send_on_commit(db.connection)
        if len(claims) < sum(pick.count for pick in picks):
            self._overtaken, self.only_hinted = True, False
        return claims

    def _claim_limited(self, db: Dialect, pick: Pick, allowance: Allowance) -> list[Claim]:
        cursor, self.met_limit, self.only_hinted = pick.cursor, True, False
        if not allowance:
            self._put_back([pick])
            return []
        if cursor.definition not in self._admissions:
            admission = limits.Admission(self._runner_id, cursor.definition)
            self._admissions[cursor.definition] = admission
        admission = self._admissions[cursor.definition]
        claims, held = admission.claim(db, (cursor.queue, cursor.kind), pick.count, allowance)
        self.moved += held
        self.held_back |= bool(held)
        if held or not allowance or len(claims) == pick.count:
            self._backlog.resume(cursor, pick.start)  # A limit may have passed over some.
        else:
            self._backlog.drop(cursor)
        return claims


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
