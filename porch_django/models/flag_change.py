from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField, NowMs
from porch_django.values.flag_state import MAX_NAME, FlagState

MAX_AUTHOR = 255


class FlagChange(models.Model):
    """One line of a flag's history. It is tied to the name, so it outlives the flag's row."""

    name = NameField(_("name"), max_length=MAX_NAME)
    changed_at = models.BigIntegerField(db_default=NowMs())
    # Text, not a foreign key: the user may be deleted, or live in another database.
    changed_by = models.CharField(max_length=MAX_AUTHOR, default="", db_default="")
    # `FlagState.columns()`, or NULL for no row.
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)

    class Meta:
        db_table = "wf_flag_changes"
        verbose_name = _("flag change")
        verbose_name_plural = _("flag changes")
        default_permissions = ()
        indexes = [models.Index(name="wf_flag_changes_name", fields=["name", "id"])]

    def __str__(self) -> str:
        return f"{self.name} #{self.pk}"

    @property
    def state_before(self) -> FlagState | None:
        return FlagState.of(**self.before) if self.before else None

    @property
    def state_after(self) -> FlagState | None:
        return FlagState.of(**self.after) if self.after else None
