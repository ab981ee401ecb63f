from collections.abc import Iterator

from django.db import models
from django.utils.translation import gettext_lazy as _

from porch_django.models.columns import NameField, NowMs
from porch_django.values.flag_actor import Listed
from porch_django.values.flag_revision import Revision, Stored, abridged, digest, digest_of, edited
from porch_django.values.flag_state import MAX_NAME, FlagState

MAX_AUTHOR = 255


class FlagChange(models.Model):
    """One line of a flag's history. It is tied to the name, so it outlives the flag's row."""

    name = NameField(_("name"), max_length=MAX_NAME)
    changed_at = models.BigIntegerField(db_default=NowMs())
    # Text, not a foreign key: the user may be deleted, or live in another database.
    changed_by = models.CharField(max_length=MAX_AUTHOR, default="", db_default="")
    # As `flag_revision` stores them, or NULL for no row.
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
        before = self.revisions()[0]
        return before.state if before else None

    @property
    def state_after(self) -> FlagState | None:
        after = self.revisions()[1]
        return after.state if after else None

    def revisions(
        self, previous: Revision | None = None
    ) -> tuple[Revision | None, Revision | None]:
        """Before and after. `previous`, how the line before this one ended, may save queries."""
        before = after = None
        if self.before:
            actors = None
            if reference := abridged(self.before):
                actors = previous.state.actors if previous else ()
                if digest(actors) != reference["digest"]:
                    actors = self._earlier_actors(reference["digest"])
            before = Revision.of(self.before, actors)
        if self.after:
            edit = abridged(self.after)
            actors = edited(before.state.actors, [edit]) if before and edit else None
            after = Revision.of(self.after, actors)
        return before, after

    def _earlier_actors(self, wanted: str) -> tuple[Listed, ...]:
        """The list with this digest, from the last line that holds it whole and those since."""
        edits: list[Stored] = []
        for line in self._earlier_lines():
            # A fixture can put another database's lines in between.
            if line.after and digest_of(line.after) == wanted:
                whole = line.after
                if edit := abridged(line.after):
                    edits.append(edit)
                    whole = line.before
                if not abridged(whole):
                    return edited(Revision.of(whole).state.actors, reversed(edits))
                wanted = digest_of(whole)
        raise LookupError(f"{self} builds on earlier lines of history, which have been deleted.")

    def _earlier_lines(self) -> Iterator["FlagChange"]:
        """Newest first. Sorted by id alone: MySQL runs out of memory when it sorts long JSON."""
        lines = FlagChange.objects.using(self._state.db)
        earlier = lines.filter(name=self.name).order_by("-pk").values_list("pk", flat=True)
        last, size = self.pk, 2
        while ids := list(earlier.filter(pk__lt=last)[:size]):
            found = lines.in_bulk(ids)
            yield from (found[pk] for pk in ids if pk in found)
            last, size = ids[-1], min(size * 4, 500)
