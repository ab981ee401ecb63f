"""`PORCH["EAGER"]`: running a job in its caller, once the caller's transaction has succeeded."""

import functools
import threading
from collections import deque
from dataclasses import asdict, dataclass, field
from typing import Any

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.db.rows import NewJob
from porch_django.models import Job
from porch_django.queue.claims import Claim, new_token
from porch_django.queue.definitions import registry
from porch_django.queue.lifecycle import enqueue, expiry, finish
from porch_django.queue.lifecycle.enqueue import JobRef
from porch_django.queue.lifecycle.merge import merge_duplicates
from porch_django.runner import inline
from porch_django.support import internals, logs

logger = logs.SafeLogger(__name__)

MAX_FOLLOWERS = 10_000


@dataclass(slots=True)
class _Caller:
    """The test, or a job that it set off, with the jobs that it has enqueued and not yet run."""

    kind: str | None = None
    holds: bool = False  # Whether they wait until it has ended.
    pending: list[JobRef] = field(default_factory=list)
    followers: list[JobRef] = field(default_factory=list)  # These wait in any case.


class EagerRunner(threading.local):
    """A block that rolls back takes its rows along, so a job runs only if its row is there."""

    def __init__(self) -> None:
        self._callers = [_Caller()]

    def is_running_a_job(self) -> bool:
        return len(self._callers) > 1

    def store(self, job: NewJob) -> JobRef:
        ref = enqueue.write(job._replace(delay_ms=0, not_before=0))
        self._callers[-1].pending.append(ref)
        self.run_if_outside_blocks(dialects.current().connection, True)
        return ref

    def run_if_outside_blocks(self, connection: Any, succeeded: bool) -> None:
        caller = self._callers[-1]
        if not caller.pending or caller.holds or connection.alias != dialects.alias():
            return
        if not internals.in_apps_atomic(connection):
            # SQLite gives the id of a row that was rolled back to the next one.
            refs, caller.pending = {ref.id: ref for ref in caller.pending}.values(), []
            if succeeded:
                self._run_all(dialects.current(), deque(refs))

    def _run_all(self, db: Dialect, refs: deque[JobRef]) -> None:
        """Raises the first failure, once the others have had their turn."""
        first_error = None
        running = {caller.kind for caller in self._callers}
        turns = len(refs) + MAX_FOLLOWERS
        while refs:
            if (turns := turns - 1) < 0:
                raise RuntimeError(
                    f"Eager jobs have enqueued {MAX_FOLLOWERS:,} more in a row. Does "
                    f"{refs[0].kind} enqueue itself? Test it with drain(), which keeps delays."
                )
            if (ref := refs.popleft()).kind in running:
                # As recursion, a job that enqueues itself would soon overflow the stack.
                self._callers[-1].followers.append(ref)
                continue
            self._callers.append(caller := _Caller(ref.kind, holds=True))
            try:
                error = _run(db, ref, caller)
            finally:
                self._callers.pop()
            if error and not isinstance(error, Exception | SystemExit):
                raise error
            first_error = first_error or error
            refs.extend(caller.followers + caller.pending)
        if first_error:
            raise first_error


def _run(db: Dialect, ref: JobRef, caller: _Caller) -> BaseException | None:
    for claim in _claim(db, ref):
        # An atomic job's block is porch's own, and its end is not yet the job's.
        caller.holds = claim.definition.options.atomic
        outcome = inline.execute(db, claim)
        caller.holds = True
        finish.record(db, [outcome])
        return outcome.exception
    return None


def _claim(db: Dialect, ref: JobRef) -> list[Claim]:
    """By id, past limits and pauses, which a caller can't wait out."""
    jobs = Job.objects.using(db.alias).filter(pk=ref.id, kind=ref.kind, attempts=0, not_before=0)
    if not (queue := jobs.values_list("queue", flat=True).first()):
        return []
    if not (definition := registry.find(ref.kind)):
        logger.warning("No handler here for the kind %r, so its job waits.", ref.kind)
        return []
    token = new_token()
    if not db.update([ref.id], db.claimed_by(token, token), "state = 'waiting'"):
        return []
    claim = Claim(**asdict(db.job_row(ref.id)), definition=definition, token=token, queue=queue)
    return merge_duplicates(db, expiry.drop_expired(db, [claim]))


@functools.cache
def start() -> EagerRunner:
    runner = EagerRunner()
    internals.after_each_atomic(runner.run_if_outside_blocks)
    return runner
