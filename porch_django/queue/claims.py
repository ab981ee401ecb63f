"""The values that travel between the table and the threads that run jobs."""

import enum
import math
import secrets
from dataclasses import dataclass
from typing import NamedTuple, Self

from porch_django.db.rows import JobRow
from porch_django.queue import middleware
from porch_django.queue.definitions.definition import Definition
from porch_django.queue.failures import Failure, release_frames

SUSPECT_AFTER_CRASHES = 2


def new_token() -> int:
    return secrets.randbits(63)


class Reservation(NamedTuple):
    """One start that a rate limit has granted."""

    limit_id: int
    next_start: int  # What the grant put in the limit's row. Any later grant replaces it.
    expires: float  # On the monotonic clock.


@dataclass(slots=True, eq=False)
class Claim(JobRow):
    """A job that this runner holds. Writes count only while the row still carries `token`.

    Only the actor's thread changes a claim, and only before it hands the claim to a worker.
    """

    definition: Definition
    token: int
    queue: str
    limit_id: int = 0  # The concurrency limit whose slot it fills.
    reservation: Reservation | None = None
    start_by: float = math.inf  # On the monotonic clock. Later than this, it is handed back.

    def __str__(self) -> str:
        return f"{self.definition.kind} #{self.id}"

    @property
    def is_suspect(self) -> bool:
        """Whether it has to run alone, so that another crash can be pinned on it."""
        return self.crashes >= SUSPECT_AFTER_CRASHES and not self.cancelled

    @property
    def timeout(self) -> float | None:
        return self.timeout_ms / 1000 if self.timeout_ms else self.definition.timeout

    def key(self, template: str | None) -> str:
        """What a limit's key is for this job."""
        return self.definition.key(template, self.payload, middleware.scope_of(self.meta))

    @property
    def keeps_result(self) -> bool:
        return self.result_id is not None or self.definition.options.keep


class Standing(enum.Enum):
    """What a job's row says of a claim on it."""

    HELD = enum.auto()
    CANCELLED = enum.auto()
    DISCARDED = enum.auto()
    LOST = enum.auto()


class Ending(enum.IntEnum):
    SUCCEEDED = enum.auto()
    COMMITTED = enum.auto()  # Succeeded, and its own transaction deleted the row.
    FAILED = enum.auto()
    IN_DOUBT = enum.auto()  # Committed if the row is gone, and otherwise failed.
    SNOOZED = enum.auto()
    UNSTARTED = enum.auto()
    DISCARDED = enum.auto()  # It stopped because it was discarded, which is no failure.
    EXPIRED = enum.auto()
    LOST = enum.auto()  # The claim no longer held, so there is nothing to write.

    @property
    def may_return(self) -> bool:
        """Whether the job may be waiting again."""
        return self in _RETURNING


_RETURNING = (Ending.FAILED, Ending.IN_DOUBT, Ending.SNOOZED, Ending.UNSTARTED)


@dataclass(slots=True)
class Outcome:
    claim: Claim
    ending: Ending
    reservation: Reservation | None = None  # One that the handler never used.
    seconds: float = 0
    delay: float | None = None  # Until the next run. For a failure, None means never.
    failure: Failure | None = None
    exception: BaseException | None = None
    value: str | None = None  # The encoded return value of a job that keeps it,
    note: str | None = None  # or why there is none.
    has_steps: bool = False  # This run may have stored the job's first.
    awaited_batch: str | None = None  # A snooze ends when this batch does.
    interrupted: bool = False  # It counts as unstarted, but its handler had begun.

    @classmethod
    def unstarted(cls, claim: Claim, delay: float | None = None) -> Self:
        return cls(claim, Ending.UNSTARTED, claim.reservation, delay=delay)

    def forget_exception(self) -> None:
        release_frames(self.exception)
        self.exception = None
