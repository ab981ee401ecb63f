"""One job's status in plain words: why it stands there, and what a person can do."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from django.db.models import BigIntegerField, F, OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Left
from django.utils.encoding import force_str
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from porch_django.db import dialects
from porch_django.db.expressions import Undecoded
from porch_django.models import Job, KeptResult, Limit, State
from porch_django.monitoring import previews, wording
from porch_django.monitoring.diagnosis import STUCK, Diagnosis, Status
from porch_django.monitoring.previews import HEAD_CHARS
from porch_django.monitoring.steps import Wait
from porch_django.queue import failures
from porch_django.queue.claims import SUSPECT_AFTER_CRASHES
from porch_django.queue.masking import Masked

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

_NO_ATTEMPT = (failures.Cancelled, failures.Crashed)

LABELS: dict[Status, "StrOrPromise"] = {
    Status.UNSERVED: gettext_lazy("No runner"),
    Status.ABANDONED: gettext_lazy("Runner gone"),
    Status.INTERRUPTED: gettext_lazy("Keeps being interrupted"),
    Status.OVERRUN: gettext_lazy("Running too long"),
    Status.OVERDUE: gettext_lazy("Waiting too long"),
    Status.FAILED: gettext_lazy("Failed"),
    Status.RUNNING: gettext_lazy("Running"),
    Status.DUE: gettext_lazy("Due"),
    Status.SCHEDULED: gettext_lazy("Scheduled"),
    Status.HELD: gettext_lazy("Held by a limit"),
    Status.PAUSED: gettext_lazy("Paused"),
}
MEANINGS: dict[Status, "StrOrPromise"] = {
    Status.UNSERVED: gettext_lazy("Due, but no live runner serves the kind and queue."),
    Status.ABANDONED: gettext_lazy("Claimed by a runner whose heartbeat has stopped."),
    Status.INTERRUPTED: gettext_lazy("Its runners keep stopping before it can finish."),
    Status.OVERRUN: gettext_lazy("Past the timeout, or past STUCK_AFTER where there is none."),
    Status.OVERDUE: gettext_lazy("Due for longer than STUCK_AFTER."),
    Status.FAILED: gettext_lazy("Will not run again by itself."),
}
ADVICE: dict[Status, "StrOrPromise"] = {
    Status.UNSERVED: gettext_lazy(
        "Start a runner that has the handler and serves the queue, or discard the job."
    ),
    Status.ABANDONED: gettext_lazy("Start a runner. Any live one takes the job over by itself."),
    Status.INTERRUPTED: gettext_lazy(
        "Run it where it has time to finish: in manage.py runjobs, not in web workers that are "
        "recycled. If runjobs is what restarts, raise SHUTDOWN_GRACE or split the job."
    ),
    Status.OVERRUN: gettext_lazy(
        "Cancel the job, and restart its runner if it goes on. If it is just slow, give its "
        "handler a longer timeout."
    ),
    Status.OVERDUE: gettext_lazy("The runners are behind. Add threads or runners."),
    Status.FAILED: gettext_lazy("Read the error, fix its cause, then retry. Or discard the job."),
}


def advice(cause: Status, diagnosis: Diagnosis) -> str:
    """More threads are the answer to a wait only if the runners are well, and have had time."""
    if cause is Status.OVERDUE and diagnosis.stalled:
        return _("A runner is stalled. See to that first.")
    started = (diagnosis.now - runner.started_at for runner in diagnosis.live)
    if cause is Status.OVERDUE and all(age < diagnosis.stuck_after_ms for age in started):
        return _("The runners have only just started. If they don't catch up, add more.")
    return str(ADVICE[cause])


def examined(
    jobs: QuerySet[Job], diagnosis: Diagnosis, payload_chars: int = HEAD_CHARS
) -> QuerySet[Job]:
    """The same jobs, with all that `Explanation.of` needs in the same query."""
    return jobs.defer("payload").annotate(
        status=diagnosis.status(),
        seen_at=Value(diagnosis.now, BigIntegerField()),
        allowed_ms=diagnosis.timeout(),
        limit_rule=Subquery(Limit.objects.filter(pk=OuterRef("limit_id")).values("rule")),
        payload_head=Undecoded(Left("payload", payload_chars)),
        overdue_advice=Value(advice(Status.OVERDUE, diagnosis)),
        **Wait.annotations(diagnosis.now),
    )


def masked_in_full(row: Job | KeptResult, head: str) -> Masked | None:
    """Masking a row's error needs its whole payload, not just `head`. None if the row is gone."""
    if len(head) != HEAD_CHARS:
        return Masked(row.kind, head)
    rows = type(row).objects.using(dialects.alias()).filter(pk=row.pk)
    payload = rows.values_list(Undecoded(F("payload")), flat=True).first()
    return None if payload is None else Masked(row.kind, payload)


def last_failure(row: Job | KeptResult, head: str) -> failures.Failure | None:
    job = masked_in_full(row, head) if row.errors else None
    return next(reversed(job.failures(row.errors)), None) if job else None


def failed_attempts(row: Job | KeptResult) -> int:
    """A retry resets `attempts`. The recorded errors tell of those before it."""
    counted = [one.attempt for one in failures.load(row.errors) if not _is_a(one, _NO_ATTEMPT)]
    lasts = (number for number, following in pairwise([*counted, 0]) if following <= number)
    return max(sum(lasts), row.attempts)


def _is_a(failure: failures.Failure, errors: Iterable[type[Exception]]) -> bool:
    return any(failure.error == f"{error.__module__}.{error.__qualname__}" for error in errors)


@dataclass(frozen=True, slots=True)
class Explanation:
    job: Job
    status: Status
    now: int
    timeout_ms: int | None
    limit_rule: str | None
    payload: str  # Only its start, if it is long.
    overdue_advice: str
    wait: Wait | None

    @classmethod
    def of(cls, job: Any) -> "Explanation":
        """Takes a row of `examined`."""
        payload = force_str(job.payload_head or "", errors="replace")
        facts = job.seen_at, job.allowed_ms, job.limit_rule, payload, job.overdue_advice
        return cls(job, Status(job.status), *facts, Wait.of(job))

    @property
    def name(self) -> str:
        return f"{wording.name_of(self.job.kind)} #{self.job.pk}"

    @property
    def call(self) -> str:
        return previews.call(self.job.kind, self.payload)

    @property
    def stuck(self) -> bool:
        return self.status in STUCK

    @property
    def label(self) -> str:
        if self.wait and self.status is Status.SCHEDULED:
            return _("Waiting for a batch") if self.wait.batch_id else _("Sleeping")
        return str(LABELS[self.status])

    @property
    def advice(self) -> str:
        if self._ended_by(failures.Cancelled):
            return _("Retry the job, or discard it.")
        if self.status is Status.OVERDUE:
            return self.overdue_advice
        return str(ADVICE.get(self.status, ""))

    @property
    def last_failure(self) -> failures.Failure | None:
        """None once a retry has given the job a fresh start."""
        job = self.job
        fresh = not (job.state == State.FAILED or job.attempts or job.crashes)
        return None if fresh else last_failure(job, self.payload)

    @property
    def reason(self) -> str:
        sentences = [self._cause()]
        if self.job.discard_reason:
            sentences += [self.job.discard_reason, _("It goes when it stops.")]
        elif self.job.cancelled:
            sentences.append(_("It was cancelled, and has yet to stop."))
        if self.job.crashes >= SUSPECT_AFTER_CRASHES and self.job.state != State.FAILED:
            sentences.append(_("It was caught in %d crashes, so it runs alone.") % self.job.crashes)
        return " ".join(sentences)

    def _cause(self) -> str:
        job = self.job
        match self.status:
            case Status.FAILED:
                return self._why_failed()
            case Status.ABANDONED:
                return _("The heartbeat of the runner that claimed it has stopped.")
            case Status.INTERRUPTED:
                return _("It had to start over %d times, as its runner stopped.") % (
                    job.interruptions
                )
            case Status.OVERRUN | Status.RUNNING:
                return self._how_long_running()
            case Status.PAUSED:
                return _("The queue “%(queue)s” is paused.") % {"queue": job.queue}
            case Status.HELD if self.limit_rule == "rate":
                return _("It waits for its turn under its handler's rate limit.")
            case Status.HELD if self.limit_rule:
                return _("It waits for a free slot under its handler's concurrency limit.")
            case Status.HELD:
                return _("It waits for room under its handler's limit.")
            case Status.SCHEDULED if self.wait:
                return self._what_it_waits_for(self.wait)
            case Status.SCHEDULED:
                text = (
                    _("Attempt %(next)d runs %(when)s.") if job.attempts else _("It runs %(when)s.")
                )
                when = wording.relative(job.not_before, self.now)
                return text % {"next": job.attempts + 1, "when": when}
            case Status.UNSERVED:
                return _("No live runner serves this kind in the queue “%(queue)s”.") % {
                    "queue": job.queue
                }
            case Status.OVERDUE | Status.DUE:
                since = max(job.due_at, job.not_before)
                return _("It has been due for %s.") % wording.age(self.now - since)

    def _ended_by(self, error: type[Exception]) -> bool:
        stored = failures.load(self.job.errors) if self.status is Status.FAILED else []
        return bool(stored) and _is_a(stored[-1], [error])

    def _what_it_waits_for(self, wait: Wait) -> str:
        job = masked_in_full(self.job, self.payload)
        facts = {
            "step": job.scrub(wait.step) if job else "",
            "when": wording.relative(self.job.not_before, self.now),
        }
        if wait.batch_id:
            return _("It goes on when the batch of its step “%(step)s” has ended.") % facts
        return _("It sleeps at its step “%(step)s”, and goes on %(when)s.") % facts

    def _why_failed(self) -> str:
        if self._ended_by(failures.Cancelled):
            return _("It was cancelled.")
        if self._ended_by(failures.Crashed):
            return _("It kept killing its process.")
        if not (attempts := self.job.attempts):
            return _("It failed for good.")
        text = ngettext(
            "It failed for good after %d attempt.",
            "It failed for good after %d attempts.",
            attempts,
        )
        return text % attempts

    def _how_long_running(self) -> str:
        times = {"age": wording.age(self.now - (self.job.started_at or self.now))}
        if self.status is Status.RUNNING:
            return _("It has run for %(age)s.") % times
        if self.timeout_ms is None:
            return _("It has run for %(age)s, and has no timeout.") % times
        times["timeout"] = wording.span(self.timeout_ms)
        return _("It has run for %(age)s, past its timeout of %(timeout)s.") % times
