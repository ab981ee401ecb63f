import time

from django.db import models


class Order(models.Model):
    """A business write. It commits with its job, so these rows are all the work that is owed."""

    name = models.TextField(unique=True)
    sort = models.TextField()
    began = models.FloatField()

    def __str__(self) -> str:
        return self.name


class Effect(models.Model):
    """What a job has done for an order."""

    order = models.TextField(db_index=True)
    what = models.TextField()
    at = models.FloatField(default=time.time)

    def __str__(self) -> str:
        return f"{self.order}: {self.what}"
