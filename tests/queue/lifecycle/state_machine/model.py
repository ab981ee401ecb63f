"""What the manual says happens to a job, with no database. Time is counted in whole days."""

from dataclasses import dataclass, field, replace

MAX_ATTEMPTS = 3


@dataclass
class Job:
    id: int
    kind: str
    number: int  # Its argument, which no other job has.
    key: str | None  # Jobs with the same one are duplicates.
    due_on: int | None  # None once it has come due.
    state: str = "waiting"
    attempts: int = 0
    crashes: int = 0
    crashes_alone: int = 0
    cancelled: bool = False
    runner_id: int | None = None
    claim: int | None = None
    alone: bool = False
    discard_reason: str | None = None
    expires_on: int | None = None  # None once it may have begun.
    was_claimed: bool = False
    batch_id: str | None = None


@dataclass
class Batch:
    id: str = field(repr=False)
    number: int
    state: str = "running"
    total: int = 0
    reached: set[str] = field(default_factory=set)  # The states whose callback it has enqueued.


@dataclass
class Run:
    """What one run of a claim decided, for `Model.record`."""

    claim: Job  # The job as it was when it was claimed.
    ending: str  # "succeeded", "retry", "final", "snoozed", "unstarted" or "discarded"


class Model:
    def __init__(self):
        self.today = 0
        self.jobs = {}
        self.batches = {}
        self.succeeded = []
        self.failed = []  # A job is here once for each time that it has failed for good.
        self.discarded = []

    def in_state(self, *states):
        return [job for job in self.jobs.values() if job.state in states]

    def held(self, claim):
        """The job, if the claim on it still holds."""
        job = self.jobs.get(claim.id)
        return job if job and job.claim == claim.claim else None

    def is_due(self, job):
        return job.state == "waiting" and (job.due_on is None or job.due_on <= self.today)

    def has_expired(self, job):
        return job.expires_on is not None and job.expires_on <= self.today

    # Producers

    def enqueue(self, job_id, kind, number, key, days, expires, batch=None):
        job = self.jobs[job_id] = Job(job_id, kind, number, key, None)
        if batch:
            job.batch_id, batch.state, batch.total = batch.id, "running", batch.total + 1
        job.due_on = self.today + days if days else None
        job.expires_on = expires and self.today + days + expires

    # Batches

    def status(self, batch):
        """The fields of `BatchStatus`, each counted for itself."""
        groups = self.in_state("waiting", "running"), self.succeeded, self.in_state("failed")
        counts = [sum(j.batch_id == batch.id for j in jobs) for jobs in (*groups, self.discarded)]
        return batch.state, batch.total, *counts

    def settle(self, batch):
        state, total, pending, succeeded, *_ = self.status(batch)
        if state == "running" and not pending:
            batch.state = "succeeded" if succeeded == total else "failed"
            batch.reached.add(batch.state)

    def discard_batch(self, batch):
        if is_open := batch.state in ("running", "failed"):
            batch.state = "discarded"
            for job in [job for job in self.jobs.values() if job.batch_id == batch.id]:
                self.discard_from_code(job, "Its batch was discarded.")
        return is_open

    # Runners

    def poll(self):
        """The jobs that are due. They stay so even if the clock then goes back."""
        for job in filter(self.has_expired, self.in_state("waiting")):
            self._discard(job)
        due = [job for job in self.jobs.values() if self.is_due(job)]
        for job in due:
            job.due_on = None
        return due

    def claim(self, job_id, runner_id, token):
        job = self.jobs[job_id]
        job.state, job.runner_id, job.claim = "running", runner_id, token
        job.was_claimed = True
        return replace(job)

    def merge(self, claims):
        """The claims that are left. The newest duplicate takes the place of the first."""
        left = list(claims)
        for key in {claim.key for claim in claims} - {None}:
            own = [c for c in claims if c.key == key and (j := self.held(c)) and not j.cancelled]
            if not own:
                continue
            ids = [claim.id for claim in own] + [
                job.id
                for job in self.in_state("waiting")
                if job.key == key
                and (self.is_due(job) or job.was_claimed)
                and not (job.cancelled or self.has_expired(job))
            ]
            if len(ids) == 1:
                continue
            number = self.jobs[max(ids)].number
            survivor = replace(own[0], id=max(ids), number=number, expires_on=None)
            for job_id in ids:
                del self.jobs[job_id]
            self.jobs[survivor.id] = replace(survivor)
            left = [survivor if c is own[0] else c for c in left if c not in own[1:]]
        return left

    def start(self, claim):
        if (job := self.held(claim)) and claim.crashes >= 2 and not claim.cancelled:
            job.alone = True

    def run(self, claim, handler_does, database_is_up):
        """The run, and the `final` of each `job_failed` that it sends."""
        if not claim.cancelled and handler_does in ("succeed", "snooze"):
            return Run(claim, "succeeded" if handler_does == "succeed" else "snoozed"), []
        job = self.held(claim)
        if database_is_up and job and job.discard_reason:
            return Run(claim, "discarded"), []
        cancelled = claim.cancelled or (database_is_up and job and job.cancelled)
        final = bool(cancelled or handler_does == "give up" or claim.attempts + 1 >= MAX_ATTEMPTS)
        known_lost = database_is_up and not job
        return Run(claim, "final" if final else "retry"), [] if known_lost else [final]

    def record(self, run):
        if not (job := self.held(run.claim)):
            return
        if job.alone and run.ending != "unstarted":
            job.crashes = job.crashes_alone = 0
        if run.ending != "unstarted":
            job.expires_on = None
        if run.ending in ("retry", "final") and not run.claim.cancelled:
            job.attempts += 1
        if run.ending == "succeeded":
            self.succeeded.append(self.jobs.pop(job.id))
        elif job.discard_reason:
            self._discard(job)
        elif run.ending == "final":
            self._fail(job)
        else:
            self._put_back(job, days=0 if run.ending == "unstarted" or job.cancelled else 1)

    def release(self, runner_id, crashed):
        for job in self.in_state("running"):
            if job.runner_id == runner_id:
                job.crashes += crashed
                job.crashes_alone += crashed and job.alone and not job.cancelled
                job.expires_on = None if crashed else job.expires_on
                if job.discard_reason:
                    self._discard(job)
                elif job.cancelled or job.crashes_alone == 2:
                    self._fail(job)
                else:
                    self._put_back(job)

    def _put_back(self, job, days=0):
        job.state, job.runner_id, job.claim, job.alone = "waiting", None, None, False
        job.due_on = self.today + days if days else None

    def _fail(self, job):
        """Every way of failing for good."""
        self._put_back(job)
        job.state, job.cancelled, job.expires_on = "failed", False, None
        self.failed.append(replace(job))
        self.ask_about(job)

    def _discard(self, job):
        self.discarded.append(self.jobs.pop(job.id))
        self.ask_about(job)

    def ask_about(self, job):
        """A job has ended. An atomic one's runner asks only as it records the outcome."""
        if job.batch_id:
            self.settle(self.batches[job.batch_id])

    # People. Each says whether it changed the job.

    def cancel(self, job):
        if running := job.state == "running":
            job.cancelled, job.expires_on = True, None
        return running

    def retry(self, job):
        if idle := job.state != "running":
            job.state, job.due_on, job.cancelled = "waiting", None, False
            job.attempts = job.crashes = job.crashes_alone = 0
            if job.batch_id:
                self.batches[job.batch_id].state = "running"
        return idle

    def run_now(self, job):
        if waiting := job.state == "waiting":
            job.due_on = None
        return waiting

    def discard(self, job):
        if idle := job.state != "running":
            self._discard(job)
        return idle

    def discard_from_code(self, job, reason="Code discarded it."):
        if not self.discard(job):
            job.cancelled, job.discard_reason = True, reason
