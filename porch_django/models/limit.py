from django.db import models

from porch_django.models.columns import NameField


class Limit(models.Model):
    """One key of one handler's concurrency or rate limit. Runners lock the row to decide a start.

    It counts no slots. Those are the running jobs that name it, so none can leak.
    """

    id = models.BigIntegerField(primary_key=True)  # A hash of the kind, the rule and the key.
    kind = NameField(max_length=190)
    rule = NameField(max_length=16)  # "concurrency" or "rate".
    next_start = models.BigIntegerField(default=0, db_default=0)
    # When to look at the jobs that it holds. NULL while it holds none.
    review_at = models.BigIntegerField(null=True)

    class Meta:
        db_table = "wf_limits"
        default_permissions = ()
        indexes = [models.Index(name="wf_limits_review_at", fields=["review_at"])]

    def __str__(self) -> str:
        return f"{self.rule} of {self.kind}"
