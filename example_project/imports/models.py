from django.db import models


class ProductImport(models.Model):
    file_name = models.CharField(max_length=255)
    ignored_columns = models.JSONField(default=list)
    batch_id = models.CharField(max_length=32)
    uploaded_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.file_name)


class Outcome(models.TextChoices):
    PENDING = "pending"
    ADDED = "added"
    UPDATED = "updated"
    REFUSED = "refused"


class Row(models.Model):
    upload = models.ForeignKey(ProductImport, models.CASCADE)
    number = models.PositiveIntegerField()  # As a spreadsheet counts them.
    cells = models.JSONField()
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.PENDING)
    reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["upload", "number"], name="imports_row_once")
        ]

    def __str__(self) -> str:
        return f"Row {self.number}"

    def refuse(self, reason: str) -> None:
        self.outcome, self.reason = Outcome.REFUSED, reason
