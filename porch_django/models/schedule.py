from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField


class Schedule(models.Model):
    """Where a cron schedule stands. The runner that moves `next_at` enqueues the tick."""

    kind = NameField(_("kind"), max_length=190, unique=True)
    cron = models.TextField()
    tz = models.CharField(_("time zone"), max_length=100)
    next_at = models.BigIntegerField()
    last_at = models.BigIntegerField(null=True)
    last_job_id = models.BigIntegerField(null=True)
    fault = models.TextField(null=True)  # Why the tick that is due can't be enqueued.
    retired_at = models.BigIntegerField(null=True)  # When runners found it gone from the code.

    class Meta:
        db_table = "wf_schedules"
        verbose_name = _("schedule")
        verbose_name_plural = _("schedules")
        default_permissions = ("view", "change")

    def __str__(self) -> str:
        return str(self.kind)
