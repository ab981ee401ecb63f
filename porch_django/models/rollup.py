from django.db import models

from porch_django.models.columns import NameField


class Rollup(models.Model):
    """One kind's runs in one minute. Success deletes a job's row, so this is its only trace."""

    minute = models.BigIntegerField()  # When the minute began.
    kind = NameField(max_length=190)
    succeeded = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)  # Attempts, whether or not a retry followed.
    total_seconds = models.FloatField(default=0)
    longest_seconds = models.FloatField(default=0)

    class Meta:
        db_table = "wf_rollups"
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="wf_rollups_once", fields=["minute", "kind"])]

    def __str__(self) -> str:
        return f"{self.kind} at {self.minute}"


class RunTotal(models.Model):
    """All of one kind's runs. It is never pruned, so that the counters made from it never fall."""

    kind = NameField(max_length=190)
    succeeded = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    total_seconds = models.FloatField(default=0)

    class Meta:
        db_table = "wf_run_totals"
        default_permissions = ()
        constraints = [models.UniqueConstraint(name="wf_run_totals_once", fields=["kind"])]

    def __str__(self) -> str:
        return f"Runs of {self.kind}"
