"""A row of `wf_jobs` on its way in and on its way out. Statements take their columns from here."""

from dataclasses import dataclass, fields
from typing import NamedTuple


class NewJob(NamedTuple):
    """A job to insert. Each field but the last two is the column of its name."""

    kind: str
    payload: str = "{}"
    unique_key: str | None = None
    result_id: str | None = None
    queue: str = "default"
    priority: int = 0
    not_before: int = 0
    meta: str | None = None
    cause: str | None = None
    timeout_ms: int | None = None
    expires_at: int | None = None
    callback_of: str | None = None
    batch_id: str | None = None
    # These become `not_before` and `expires_at`, on the database's clock.
    delay_ms: int = 0
    expires_ms: int | None = None

    def __repr__(self) -> str:
        return f"<NewJob {self.kind}>"  # Error reports show it, and the payload may hold secrets.

    def filled(self, payload: str, unique_key: str | None, result_id: str | None) -> "NewJob":
        """As `_replace`, which would add a tenth to the cost of a bulk enqueue."""
        return tuple.__new__(NewJob, (self.kind, payload, unique_key, result_id, *self[4:]))

    def in_batch(self, batch_id: str) -> "NewJob":
        return tuple.__new__(NewJob, (*self[:-3], batch_id, *self[-2:]))


@dataclass(slots=True, eq=False)
class JobRow:
    """What a claim reads."""

    id: int
    priority: int
    payload: str | bytes
    attempts: int
    crashes: int
    unique_key: str | None
    result_id: str | None
    cancelled: bool  # As its last run was ending. It is claimed only to be failed.
    enqueued_at: int
    meta: str | bytes | None
    cause: str | None
    timeout_ms: int | None
    expires_at: int | None
    batch_id: str | None
    callback_of: str | None
    has_steps: bool | None


INSERTED = NewJob._fields[:-2]
CLAIMED = tuple(field.name for field in fields(JobRow))
