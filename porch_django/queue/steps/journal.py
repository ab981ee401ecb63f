"""One run's view of its job's stored steps. Every write checks the run's claim."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from django.db import connections
from django.db.models import Case, F, When
from django.db.models.functions import Length
from django.db.models.lookups import LessThan

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models.step import MAX_NAME_LENGTH, Step, StepType
from porch_django.queue.attempts import Attempt, GiveUp, Suspension, current_attempt
from porch_django.queue.codec import payloads
from porch_django.support import internals

MAX_STEPS = 10_000
_LOADED_CHARACTERS = 1000  # A longer value is read when its step is reached.

# The run and the step whose function this code is in.
_inside: ContextVar[tuple[Attempt, str] | None] = ContextVar("porch_step", default=None)


@dataclass(slots=True)
class Entry:
    """A step that this run has reached."""

    name: str
    type: str
    done: bool = False
    value: str | None = None  # None if nothing is stored.

    @property
    def digest(self) -> str:
        return hashlib.blake2b(self.name.encode(), digest_size=16).hexdigest()

    def decoded(self) -> Any:
        return None if self.value is None else payloads.decode_value(self.value)


def current() -> "Journal | None":
    """None outside a job. It makes no query."""
    if (attempt := current_attempt.get(None)) is None:
        return None
    if attempt.journal is None:
        attempt.journal = Journal(attempt)
    return attempt.journal


class Journal:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.at_end: list[Callable[[], None]] = []  # Stores that are owed if the run ends early.
        # The shortest wait that a step has asked for. It stands even if the handler catches it.
        self.suspension: Suspension | None = None
        self.under_way: set[asyncio.Future[None]] = set()  # One for each step of an async handler.
        self._leaving = not attempt.claim.definition.is_async  # Then a suspension stops all steps.
        self._reached: set[str] = set()
        self._stored: dict[str, Entry] | None = None
        self._marked = bool(attempt.claim.has_steps)

    def reach(self, name: str, step_type: StepType) -> Entry:
        """Begin a step. Unless it is done, the run ends here if it has been asked to."""
        if (inside := _inside.get()) and inside[0] is self.attempt:
            raise GiveUp(
                f"The step {name!r} is inside the function of the step {inside[1]!r}, where a "
                "later run would not reach it. Call it from the handler."
            )
        _check_name(name)
        check_no_transaction(name)
        if name in self._reached:
            raise GiveUp(
                f"The step {name!r} was reached twice in one run. Give each step a name of its "
                "own, as by adding the item's id."
            )
        self._reached.add(name)
        entry = self._entry(name, step_type)
        if not entry.done:
            self.checkpoint()
        return entry

    def _entry(self, name: str, step_type: StepType) -> Entry:
        if self._stored is None:
            self._stored = self._load() if self._marked else {}
        if (entry := self._stored.get(name)) is None:
            if len(self._stored) >= MAX_STEPS:
                raise GiveUp(
                    f"The step {name!r} would take the job past {MAX_STEPS:,} steps. Use "
                    "steps.each() for a loop, or a batch."
                )
            self._stored[name] = Entry(name, step_type.value)
            return Entry(name, step_type.value)
        if entry.type != step_type:
            raise GiveUp(
                f"The step {name!r} was stored as a {StepType(entry.type).label}, and is now a "
                f"{step_type.label}. Give it a new name."
            )
        value = entry.value or self._rows().values_list("value", flat=True).get(digest=entry.digest)
        return Entry(name, entry.type, entry.done, value)

    def _rows(self) -> Any:
        return Step.objects.using(dialects.alias()).filter(job_id=self.attempt.claim.id)

    def _load(self) -> dict[str, Entry]:
        short = Case(When(LessThan(Length("value"), _LOADED_CHARACTERS), then=F("value")))
        rows = self._rows().values_list("name", "type", "done", short)
        return {row[0]: Entry(*row) for row in rows}

    def checkpoint(self) -> None:
        """End the run if it was cancelled, has timed out, or its runner is stopping. No query."""
        attempt = self.attempt
        if attempt.lost or attempt.is_stopped():
            attempt.saw_stop = True
            raise attempt.stop_error()
        # A bare `except` has swallowed it, or this task has outlived its run.
        if self.suspension and self._leaving:
            self.leave()
        if attempt.wanted_back:
            self.suspend(0)

    def suspend(self, seconds: float, batch_id: str | None = None) -> NoReturn:
        if not self.suspension or seconds < self.suspension.seconds:
            self.suspension = Suspension(seconds, batch_id)
        raise Suspension(seconds, batch_id)

    def leave(self) -> NoReturn:
        """Raise the shortest suspension so far, and start no more steps."""
        assert self.suspension
        self._leaving = True
        raise Suspension(self.suspension.seconds, self.suspension.batch_id)

    @contextmanager
    def inside(self, entry: Entry) -> Iterator[None]:
        """Around a step's own function."""
        token = _inside.set((self.attempt, entry.name))
        try:
            yield
        finally:
            _inside.reset(token)

    def store(self, entry: Entry, value: str, *, done: bool) -> None:
        """In the caller's transaction, if it has one."""
        db, claim = dialects.current(), self.attempt.claim
        if self._marked:
            self._write(db, entry, value, done)
        else:
            with self.transaction():
                db.update([claim.id], {"has_steps": True}, f"claim = {claim.token:d}")
                self._marked = True
                self._write(db, entry, value, done)
        entry.value, entry.done = value, done

    @contextmanager
    def transaction(self) -> Iterator[None]:
        marked = self._marked
        try:
            with dialects.current().writing():
                yield
        except BaseException:
            self._marked = marked
            raise

    def _write(self, db: Dialect, entry: Entry, value: str, done: bool) -> None:
        """One statement, which locks the job's row, so that no takeover can come between."""
        claim = self.attempt.claim
        held = (
            f"FROM {db.by_id} WHERE id = {claim.id:d} AND claim = {claim.token:d} {db.for_update}"
        )
        if entry.value is None:
            written = db.run(
                f"INSERT INTO wf_steps (job_id, name, digest, type, done, value, "
                f"stored_at) SELECT id, %s, %s, %s, %s, %s, {db.clock()} {held}",
                (entry.name, entry.digest, entry.type, done, value),
            )
        else:
            written = db.run(
                f"UPDATE wf_steps SET done = %s, value = %s, stored_at = {db.clock()} "
                f"WHERE job_id = {claim.id:d} AND digest = %s AND EXISTS (SELECT 1 {held})",
                (done, value, entry.digest),
            )
        if not written:
            self.attempt.lost = True
            self.checkpoint()

    def close(self) -> None:
        """After a run that did not succeed, and outside any transaction of the handler's."""
        while self.at_end and not self.attempt.lost:
            self.at_end.pop()()


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise GiveUp(
            f"{repr(name)[:200]} can't name a step. Use text of 1 to {MAX_NAME_LENGTH} printable "
            "characters."
        )


def check_no_transaction(name: str) -> None:
    """A rollback would undo the store of work that was done, or the work of a stored step."""
    own = dialects.current().connection
    manual = not (own.in_atomic_block or own.get_autocommit())
    if manual or any(map(internals.in_apps_atomic, connections.all(initialized_only=True))):
        raise GiveUp(
            f"The step {name!r} is inside a transaction, whose rollback would undo it. Take it out "
            "of atomic(), drop atomic=True or turn autocommit on, and use steps.atomic() for "
            "writes that belong together."
        )
