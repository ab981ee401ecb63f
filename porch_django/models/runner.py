from django.db import models
from django.utils.translation import gettext_lazy as _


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

    class Meta:
        db_table = "wf_runners"
        verbose_name = _("runner")
        verbose_name_plural = _("runners")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"
