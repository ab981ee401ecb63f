from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField


class Schedule(models.Model):
    """A schedule, and where it stands. The runner that moves `next_at` enqueues the tick."""

    name = NameField(_("name"), max_length=190)
    scope = NameField(max_length=32, default="", db_default="")  # A digest of its tenant, if any.
    # Its job. One that is declared in code has only the kind, and the code gives the rest.
    kind = NameField(_("kind"), max_length=190)
    payload = models.TextField(null=True)
    meta = models.TextField(null=True)
    options = models.TextField(null=True)  # The job's other columns, as JSON.
    # Its timing: `every_ms`, or else these two.
    cron = models.TextField()
    tz = models.CharField(_("time zone"), max_length=100)
    every_ms = models.BigIntegerField(null=True)
    paused = models.BooleanField(default=False, db_default=False)
    next_at = models.BigIntegerField()
    planned_at = models.BigIntegerField(null=True)  # The time at which `next_at` was worked out.
    last_at = models.BigIntegerField(null=True)
    last_job_id = models.BigIntegerField(null=True)
    # Why that job was discarded. If it is gone and this is empty, it succeeded.
    last_discard_reason = models.TextField(null=True)
    fault = models.TextField(null=True)  # Why its tick can't be enqueued. `next_at` is the retry.
    retired_at = models.BigIntegerField(null=True)  # When runners found it gone from the code.

    class Meta:
        db_table = "wf_schedules"
        verbose_name = _("schedule")
        verbose_name_plural = _("schedules")
        default_permissions = ("view", "change")
        constraints = [models.UniqueConstraint(fields=["scope", "name"], name="wf_schedules_name")]
        indexes = [
            models.Index(fields=["paused", "next_at"], name="wf_schedules_next"),
            models.Index(fields=["last_job_id"], name="wf_schedules_last_job"),
        ]

    def __str__(self) -> str:
        return str(self.name)
