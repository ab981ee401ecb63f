"""A job's steps as they may be shown, and what a job that has stopped at one waits for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Left
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from porch_django.db import dialects
from porch_django.models import Batch, BatchState, Job, State, Step
from porch_django.models.step import StepType
from porch_django.monitoring import wording
from porch_django.monitoring.diagnosis import Diagnosis, Status, all_jobs
from porch_django.queue.codec import payloads
from porch_django.queue.masking import Masked
from porch_django.support import clock

VALUE_CHARS = 5000  # In the list of a job's steps.

_FOR_EVER_MS = clock.to_ms(
    clock.LONGEST / 2
)  # A job that waits for a batch is put off by twice this.
_SLACK_MS = 1000  # Between the end of a sleep and its job's `not_before`.
_HOLDUPS_SHOWN = 5
_BATCHES_FOLLOWED = 20


@dataclass(frozen=True, slots=True)
class Wait:
    step: str
    batch_id: str | None  # None for a sleep.

    @staticmethod
    def annotations(now: int) -> dict[str, Case]:
        """What `of` needs. Only a job with steps that waits for later costs a lookup."""
        put_off = Q(has_steps=True, state=State.WAITING, not_before__gt=now)
        begun = Step.objects.filter(job_id=OuterRef("pk"), done=False).order_by("-pk")
        batch, sleep = begun.filter(type=StepType.BATCH), begun.filter(type=StepType.SLEEP)
        for_ever = Q(not_before__gt=now + _FOR_EVER_MS)
        return {
            f"wait_{column}": Case(
                When(put_off & for_ever, then=Subquery(batch.values(column)[:1])),
                When(put_off, then=Subquery(sleep.values(column)[:1])),
                output_field=TextField(),
            )
            for column in ("name", "value")
        }

    @classmethod
    def of(cls, job: Any) -> "Wait | None":
        match _decoded(job.wait_value):
            case {"batch": str(batch_id)}:
                return cls(job.wait_name, batch_id)
            # Otherwise a run has failed before it got back to the sleep, and is backing off.
            case int(until) if job.seen_at < until <= job.not_before + _SLACK_MS:
                return cls(job.wait_name, None)
        return None


@dataclass(frozen=True, slots=True)
class Shown:
    pk: int
    name: str
    type: str
    done: bool
    stored_at: int
    value: str = ""  # What a call returned, masked.
    cut: bool = False  # The value is too long for the list.
    remark: str = ""
    until: int | None = None
    batch_id: str | None = None

    @classmethod
    def of(cls, step: Any, job: Masked) -> "Shown":
        """Takes a row of `stored`."""
        facts = step.pk, job.scrub(step.name), step.type, step.done, step.stored_at
        if step.type == StepType.CALL:
            if len(step.head) == step.most:
                return cls(*facts, cut=True)
            value = job.stored_under(step.name, step.head)
            return cls(*facts, value=job.scrub(wording.value(value, indent=2)))
        match _decoded(step.head):
            case int(until):
                return cls(*facts, until=until)
            case {"batch": str(batch_id)}:
                return cls(*facts, batch_id=batch_id)
            case [int(passed), *_rest]:
                text = ngettext("%s item done", "%s items done", passed)
                return cls(*facts, remark=text % wording.number(passed))
        return cls(*facts, remark=_("Its place is too long to show."))


def stored(job_id: int, value_chars: int = VALUE_CHARS) -> QuerySet[Any]:
    """In the order that they were first stored."""
    steps = Step.objects.using(dialects.alias()).filter(job_id=job_id).defer("value")
    return steps.annotate(head=Left("value", value_chars), most=Value(value_chars)).order_by("pk")


def _decoded(text: str | None) -> Any:
    try:
        return text and payloads.decode_value(text)
    except (ValueError, RecursionError):
        return None


def holdups(batch_id: str, diagnosis: Diagnosis) -> Iterator[tuple[str, QuerySet[Job]]]:
    """A few members that need a person, by batch. A member may wait for a batch in its turn."""
    held_up = diagnosis.is_stuck() | diagnosis.conditions()[Status.PAUSED]
    running = Batch.objects.using(dialects.alias()).filter(state=BatchState.RUNNING)
    ahead = [batch_id]
    for one in ahead:  # It grows.
        members = all_jobs().filter(batch_id=one)
        if ids := list(members.filter(held_up).values_list("pk", flat=True)[:_HOLDUPS_SHOWN]):
            yield one, all_jobs().filter(pk__in=ids)
        inner = running.filter(Exists(members.filter(pk=OuterRef("waiter_id"))))
        ahead += inner.values_list("pk", flat=True)[: _BATCHES_FOLLOWED - len(ahead)]
