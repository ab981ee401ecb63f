from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.job import Job


class Stall(models.TextChoices):
    """How a runner whose heartbeat goes on can fail to work. It judges that itself."""

    LOOP = "loop", _("Its loop is not turning")
    UNCLAIMED = "unclaimed", _("It has a free thread, yet leaves due jobs unclaimed")
    TIMEOUTS = "timeouts", _("Every thread runs a job that is past its timeout")
    EVENT_LOOP = "event_loop", _("Its event loop is blocked while async jobs wait")


class Heartbeat(models.Model):
    """A runner's sign of life, and what it serves."""

    id = models.BigIntegerField(primary_key=True)  # Random: host names and pids get reused.
    host = models.CharField(_("host"), max_length=255)
    pid = models.BigIntegerField()
    threads = models.IntegerField(_("threads"))
    queues = models.JSONField(null=True)  # Lower-case names, or NULL for every queue.
    kinds = models.JSONField(default=dict)  # Each kind's timeout in milliseconds, or null.
    lease_ms = models.BigIntegerField()
    started_at = models.BigIntegerField()
    beat_at = models.BigIntegerField()
    stopping = models.BooleanField(default=False, db_default=False)
    progress = models.JSONField(null=True)  # [done, total] of running jobs, by `progress_key`.
    stall = models.TextField(null=True)  # Why it starts no jobs, as a `Stall`. NULL while it does.
    stall_detail = models.TextField(null=True)  # The error or the jobs behind that.

    class Meta:
        db_table = "wf_runners"
        verbose_name = _("runner")
        verbose_name_plural = _("runners")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"

    @staticmethod
    def progress_key(job_id: int, token: int | None) -> str:
        return f"{job_id}:{token}"

    def progress_of(self, job: Job) -> tuple[int, int | None] | None:
        found = (self.progress or {}).get(self.progress_key(job.pk, job.claim))
        return (found[0], found[1]) if found else None
