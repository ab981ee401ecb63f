from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField


class KeptResult(models.Model):
    """How a job that keeps its result ended."""

    result_id = NameField(max_length=32, unique=True)
    kind = NameField(_("kind"), max_length=190)
    queue = NameField(_("queue"), max_length=190)
    priority = models.IntegerField(_("priority"))
    payload = models.TextField(_("payload"))
    meta = models.TextField(null=True)
    status = NameField(
        _("status"),
        max_length=16,
        choices=[
            ("succeeded", _("succeeded")),
            ("failed", _("failed")),
            ("discarded", _("discarded")),
        ],
    )
    value = models.TextField(null=True)  # JSON, in the payload's format.
    note = models.TextField(null=True)  # Why there is no value, or why the job was discarded.
    errors = models.TextField(null=True)
    attempts = models.IntegerField(_("attempts"))  # Runs that failed, as in `Job`.
    runner_id = models.BigIntegerField(null=True)
    enqueued_at = models.BigIntegerField()
    started_at = models.BigIntegerField(null=True)
    finished_at = models.BigIntegerField()

    class Meta:
        db_table = "wf_results"
        verbose_name = _("result")
        verbose_name_plural = _("results")
        default_permissions = ("view",)
        indexes = [models.Index(name="wf_results_finished_at", fields=["finished_at"])]

    def __str__(self) -> str:
        return f"{self.kind} {self.result_id}"
