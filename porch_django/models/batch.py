from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField, NowMs


class BatchState(models.TextChoices):
    RUNNING = "running", _("running")
    SUCCEEDED = "succeeded", _("succeeded")
    FAILED = "failed", _("failed")
    DISCARDED = "discarded", _("discarded")


class Batch(models.Model):
    """Change one only through `porch_django.queue.batches`. While it runs, nothing writes to it."""

    id = NameField(primary_key=True, max_length=32)
    name = models.CharField(_("name"), max_length=255)
    state = NameField(_("state"), max_length=16, choices=BatchState.choices, default="running")
    scope = NameField(max_length=63, null=True)  # The django-tenants schema that created it.
    created_at = models.BigIntegerField(db_default=NowMs())
    ended_at = models.BigIntegerField(null=True)
    # Each holds its callback, as JSON, until that is enqueued or can no longer be.
    on_success = models.TextField(null=True)
    on_failure = models.TextField(null=True)
    # The batch is kept while any of these jobs has a row, since each may ask for its status.
    success_job_id = models.BigIntegerField(null=True)
    failure_job_id = models.BigIntegerField(null=True)
    waiter_id = models.BigIntegerField(null=True)  # Made due whenever the batch ends.

    JOB_FIELDS = ("success_job_id", "failure_job_id", "waiter_id")

    class Meta:
        db_table = "wf_batches"
        verbose_name = _("batch")
        verbose_name_plural = _("batches")
        default_permissions = ("view", "change", "delete")
        indexes = [
            models.Index(name="wf_batches_state", fields=["state", "id"]),
            models.Index(name="wf_batches_ended_at", fields=["ended_at"]),
        ]

    def __str__(self) -> str:
        return self.name


class BatchCount(models.Model):
    """Members that one transaction added or discarded. A batch's figures are the sums.

    A counter on the batch's row would make those transactions wait for each other.
    """

    batch_id = NameField(max_length=32)
    added = models.BigIntegerField(default=0)
    discarded = models.BigIntegerField(default=0)

    class Meta:
        db_table = "wf_batch_counts"
        default_permissions = ()
        indexes = [models.Index(name="wf_batch_counts_batch", fields=["batch_id"])]

    def __str__(self) -> str:
        return f"+{self.added} -{self.discarded}"
