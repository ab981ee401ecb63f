from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField, NowMs, SparseIndex, StoredAs


class State(models.TextChoices):
    WAITING = "waiting", _("waiting")
    RUNNING = "running", _("running")
    FAILED = "failed", _("failed")


class Job(models.Model):
    """An unfinished job. Change one only through `porch_django.queue.lifecycle`."""

    kind = NameField(_("kind"), max_length=190)
    payload = models.TextField(_("payload"))
    attempts = models.IntegerField(_("attempts"), default=0, db_default=0)
    not_before = models.BigIntegerField(default=0, db_default=0)
    state = NameField(
        _("state"), max_length=16, choices=State.choices, default="waiting", db_default="waiting"
    )
    queue = NameField(_("queue"), max_length=190, default="default", db_default="default")
    priority = models.IntegerField(_("priority"), default=0, db_default=0)
    enqueued_at = models.BigIntegerField(db_default=NowMs())
    # `not_before` drops to 0 when the job comes due. This keeps the time, to tell how late it is.
    due_at = models.BigIntegerField(db_default=NowMs())
    unique_key = NameField(max_length=32, null=True)
    result_id = NameField(max_length=32, null=True)
    # The `Limit` that a waiting job is held by, or whose slot a running job fills. 0 is none.
    limit_id = models.BigIntegerField(default=0, db_default=0)
    meta = models.TextField(null=True)  # What middleware stored, in the payload's format.
    cause = models.TextField(null=True)  # In an `on_failure` job, the failure, in a JSON list.
    timeout_ms = models.BigIntegerField(null=True)  # Ahead of the handler's.
    expires_at = models.BigIntegerField(null=True)  # Cleared once an attempt has begun.
    errors = models.TextField(null=True)  # A JSON list of the latest failures.
    crashes = models.IntegerField(_("crashes"), default=0, db_default=0)
    crashes_alone = models.IntegerField(default=0, db_default=0)
    interruptions = models.IntegerField(null=True)  # Runs that a clean stop has cut short.
    started_at = models.BigIntegerField(null=True)
    batch_id = NameField(max_length=32, null=True)  # The batch that it is a member of,
    callback_of = NameField(max_length=32, null=True)  # or whose end enqueued it.
    has_steps = models.BooleanField(null=True)  # So that other jobs never look in `wf_steps`.

    # These describe the present claim and are cleared when it ends.
    runner_id = models.BigIntegerField(null=True)
    claim = models.BigIntegerField(null=True)
    alone = models.BooleanField(default=False, db_default=False)
    # Stays until the job has failed for good, so a waiting job can have it.
    cancelled = models.BooleanField(default=False, db_default=False)
    discard_reason = models.TextField(null=True)  # It is to go when it stops.

    class Meta:
        db_table = "wf_jobs"
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        default_permissions = ("view", "change", "delete")
        indexes = [
            # A claim matches the first five by equality, so it never passes over a row that it
            # can't run. `due_at` lets the admin's figures come from the index alone.
            models.Index(
                name="wf_jobs_claim",
                fields=[
                    *("state", "limit_id", "not_before", "queue", "kind"),
                    *("-priority", "id", "due_at"),
                ],
            ),
            SparseIndex(name="wf_jobs_unique_key", fields=["unique_key"]),
            SparseIndex(name="wf_jobs_result_id", fields=["result_id"]),
            SparseIndex(name="wf_jobs_expires_at", fields=["expires_at"]),
            SparseIndex(name="wf_jobs_batch", fields=["batch_id", "state"]),
            # MySQL also gets `wf_jobs_names`, from the first migration.
        ]
        constraints = [
            models.CheckConstraint(
                name="wf_jobs_known_state",
                # Not IN, for which SQLite builds a table at every write.
                condition=models.Q(state="waiting")
                | models.Q(state="running")
                | models.Q(state="failed"),
            ),
            models.CheckConstraint(
                name="wf_jobs_not_negative", condition=models.Q(not_before__gte=0, attempts__gte=0)
            ),
            models.CheckConstraint(
                name="wf_jobs_names_are_text", condition=StoredAs("text", "kind", "queue")
            ),
            models.CheckConstraint(
                name="wf_jobs_numbers_are_integers",
                condition=StoredAs("integer", "attempts", "not_before", "priority", "crashes"),
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} #{self.pk}"
