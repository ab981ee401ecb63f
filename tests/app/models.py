from django.db import models


class Note(models.Model):
    """A business write, for tests to count."""

    text = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.text
