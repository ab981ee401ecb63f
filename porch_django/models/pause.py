from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField, NowMs


class Pause(models.Model):
    """A queue is paused while it has a row here."""

    queue = NameField(_("queue"), max_length=190, unique=True)  # In lower case.
    paused_at = models.BigIntegerField(db_default=NowMs())

    class Meta:
        db_table = "wf_pauses"
        verbose_name = _("paused queue")
        verbose_name_plural = _("paused queues")
        default_permissions = ("change",)

    def __str__(self) -> str:
        return str(self.queue)


class Resumption(models.Model):
    """When a queue was last resumed. Until then, no runner is to blame for its jobs' wait."""

    queue = NameField(max_length=190, unique=True)  # In lower case.
    resumed_at = models.BigIntegerField()

    class Meta:
        db_table = "wf_resumptions"
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.queue)
