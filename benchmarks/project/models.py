from django.db import models


class Row(models.Model):
    """What jobs and floors insert: a plain table, as wide as the four columns that make a job."""

    name = models.CharField(max_length=190, default="row")
    text = models.TextField(default='{"n":12345}')
    number = models.IntegerField()
    stamp = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"{self.name} {self.number}"
