from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField, NowMs

MAX_NAME_LENGTH = 190


class StepType(models.TextChoices):
    CALL = "call", _("call")  # `run` and `atomic` alike, so that a deploy can swap them.
    EACH = "each", _("loop")
    SLEEP = "sleep", _("sleep")
    BATCH = "batch", _("batch")


class Step(models.Model):
    """A step that a job has done or begun. Change one only through the job's `Journal`."""

    # No foreign key, which would make the deletion of every job look here.
    job_id = models.BigIntegerField()
    name = models.TextField(_("name"))
    # Of the name, as MySQL would take two names that differ by a last space for one.
    digest = NameField(max_length=32)
    type = NameField(max_length=16, choices=StepType.choices)
    done = models.BooleanField(default=False)
    # In the payload's format: what a call returned, a loop's place, when a sleep ends, or a batch.
    value = models.TextField()
    stored_at = models.BigIntegerField(db_default=NowMs())

    class Meta:
        db_table = "wf_steps"
        verbose_name = _("step")
        verbose_name_plural = _("steps")
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="wf_steps_name", fields=["job_id", "digest"])]

    def __str__(self) -> str:
        return self.name
