"""What the pages say about a batch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from porch_django.admin import cells
from porch_django.db import dialects
from porch_django.models import Batch, BatchState
from porch_django.monitoring import wording
from porch_django.queue.batches import counts, settling
from porch_django.queue.batches.status import BatchStatus

_TONES = {"running": "running", "succeeded": "good", "failed": "bad", "discarded": "paused"}
_THINNEST_PERCENT = 1  # One failure in a million has to show.


@dataclass(frozen=True, slots=True)
class Summary:
    batch: Batch
    status: BatchStatus
    now: int

    @classmethod
    def of(cls, batches: Sequence[Batch]) -> list["Summary"]:
        """Leaves out any that has been pruned meanwhile."""
        db = dialects.current()
        found, now = counts.statuses(db, [batch.pk for batch in batches]), db.now()
        return [cls(batch, found[batch.pk], now) for batch in batches if batch.pk in found]

    @property
    def is_open(self) -> bool:
        return self.status.state in settling.OPEN

    @property
    def tone(self) -> str:
        return _TONES[self.status.state]

    @property
    def badge(self) -> str:
        return cells.badge(BatchState(self.status.state).label.capitalize(), self.tone)

    @property
    def created(self) -> str:
        return cells.when(self.batch.created_at, self.now)

    @property
    def ended(self) -> str:
        return cells.when(self.batch.ended_at, self.now) if self.batch.ended_at else ""

    @property
    def bar(self) -> list[tuple[str, float, float]]:
        """Each part's name, start and width, in percent. The rest is pending."""
        status = self.status
        parts = {name: getattr(status, name) for name in ("succeeded", "failed", "discarded")}
        widths = {
            name: max(100 * count / status.total, _THINNEST_PERCENT)
            for name, count in {**parts, "pending": status.pending}.items()
            if count > 0
        }
        bar, start, whole = [], 0.0, sum(widths.values())
        for name in filter(widths.get, parts):
            bar.append((name, round(start, 2), round(width := 100 * widths[name] / whole, 2)))
            start += width
        return bar

    @property
    def verdict(self) -> str:
        status = self.status
        if status.state == "discarded":
            return _("It was discarded.")
        if not status.total:
            return _("It had no members.")
        if status.state == "succeeded":
            return _("Every member succeeded.")
        if status.state == "running":
            count = status.pending
            text = ngettext("%s member has yet to end.", "%s members have yet to end.", count)
        else:
            count = status.failed + status.discarded
            text = ngettext("%s member did not succeed.", "%s members did not succeed.", count)
        return text % wording.number(count)

    @property
    def advice(self) -> str:
        if self.status.state == "discarded" and self.status.pending:
            return _("Its running members go when they stop.")
        if self.is_open and self.status.discarded:
            return _("A member was discarded or expired, so the batch can't succeed.")
        if self.is_open and self.status.failed:
            return _("Read the errors, fix their cause, then retry. The batch can still succeed.")
        return ""

    @property
    def related_jobs(self) -> list[tuple[str, str, int | None]]:
        """Each one's role, then its name while it is yet to be enqueued, or else its id."""
        batch = self.batch
        roles = [
            (_("On success"), batch.on_success, batch.success_job_id),
            (_("On failure"), batch.on_failure, batch.failure_job_id),
            (_("Awaited by"), None, batch.waiter_id),
        ]
        return [
            (role, wording.name_of(json.loads(stored)["kind"]) if stored else "", pk)
            for role, stored, pk in roles
            if stored or pk
        ]
