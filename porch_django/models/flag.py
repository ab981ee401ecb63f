"""The flag's row. Every way that the ORM has of writing one reports what it changed."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, TypeVar

from django.db import connections, models, router
from django.db.models.functions import Lower
from django.db.models.signals import post_save, pre_save
from django.dispatch import Signal, receiver
from django.utils.translation import gettext_lazy as _

from porch_django.db import dialects
from porch_django.models.columns import NameField
from porch_django.values.flag_revision import Revision
from porch_django.values.flag_state import MAX_NAME, FlagState, clean_name, is_clean_name

_F = TypeVar("_F", bound="Flag")
_ROLLOUT = ("percent", "actors", "segments")

# Sent inside the writer's transaction, with `changes`, and `raw` for a fixture.
flags_written = Signal()


def flag_alias() -> str:
    return router.db_for_write(Flag)


class FlagNameField(NameField):
    """Folds names on their way into a row or a lookup."""

    def pre_save(self, model_instance: models.Model, add: bool) -> str:
        name = clean_name(getattr(model_instance, self.attname))
        setattr(model_instance, self.attname, name)
        return name

    def get_prep_value(self, value: Any) -> Any:
        value = super().get_prep_value(value)
        return value and value.strip().lower()


class FlagQuerySet(models.QuerySet[_F]):
    def revisions(self) -> dict[str, Revision]:
        rows: Any = self.values_list("name", "description", "on", "percent", "actors", "segments")
        return {
            name: Revision(FlagState.of(*columns), description or "")
            for name, description, *columns in rows
            if is_clean_name(name)
        }

    def update(self, **values: Any) -> int:
        if isinstance(values.get("name"), str):
            values["name"] = clean_name(values["name"])
        with tracking_changes(self.db, self.values_list("pk", flat=True)):
            return super().update(**values)

    def delete(self) -> tuple[int, dict[str, int]]:
        with tracking_changes(self.db, self.values_list("pk", flat=True)):
            return super().delete()

    # As on Django's own: templates can't call them, and the manager has no `delete`.
    update.alters_data = delete.alters_data = delete.queryset_only = True  # type: ignore[attr-defined]

    def bulk_create(self, objs: Iterable[_F], *args: Any, **kwargs: Any) -> list[_F]:
        rows = list(objs)
        with tracking_changes(self.db, [row.pk for row in rows], [row.name for row in rows]):
            return super().bulk_create(rows, *args, **kwargs)


class FlagManager(models.Manager["Flag"]):
    def get_queryset(self) -> FlagQuerySet["Flag"]:
        # Never a replica, whose lag would be kept in the map as the truth.
        return FlagQuerySet(self.model, using=self.db)

    @property
    def db(self) -> str:
        return self._db or flag_alias()


class Flag(models.Model):
    name = FlagNameField(_("name"), max_length=MAX_NAME, unique=True)
    on = models.SmallIntegerField(_("on"), default=0, db_default=0)
    percent = models.DecimalField(
        _("percentage"), max_digits=5, decimal_places=2, null=True, blank=True
    )
    # For both lists, NULL is no rollout, and an empty list is a rollout to nobody.
    actors = models.JSONField(_("actors"), null=True, blank=True)  # See `flag_actor.to_json`.
    segments = models.JSONField(_("segments"), null=True, blank=True)  # A list of names.
    description = models.TextField(_("description"), null=True, blank=True)

    objects: ClassVar[FlagManager] = FlagManager()

    class Meta:
        db_table = "wf_flags"
        verbose_name = _("flag")
        verbose_name_plural = _("flags")
        base_manager_name = "objects"
        constraints = [
            models.CheckConstraint(name="wf_flags_on_0_or_1", condition=models.Q(on__in=[0, 1])),
            models.CheckConstraint(
                name="wf_flags_percent_range", condition=models.Q(percent__gte=0, percent__lte=100)
            ),
            models.CheckConstraint(
                name="wf_flags_name_lower_case", condition=models.Q(name=Lower("name"))
            ),
        ]

    def __str__(self) -> str:
        return str(self.name)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Only here does a field that a fixture leaves out differ from one that it sets to null.
        self._omitted = [] if args else [name for name in _ROLLOUT if name not in kwargs]

    def save(self, *, using: str | None = None, **kwargs: Any) -> None:
        alias = using or flag_alias()
        with tracking_changes(alias, [self.pk], [self.name]):
            super().save(using=alias, **kwargs)

    def delete(self, using: Any = None, keep_parents: bool = False) -> tuple[int, dict[str, int]]:
        alias = using or flag_alias()
        with tracking_changes(alias, [self.pk]):
            return super().delete(alias, keep_parents)

    @property
    def state(self) -> FlagState:
        return FlagState.of(self.on, self.percent, self.actors, self.segments)

    @property
    def revision(self) -> Revision:
        return Revision(self.state, self.description or "")


def flag_transaction(alias: str) -> AbstractContextManager[None]:
    """A transaction that may read flags and then write them."""
    return dialects.of(connections[alias]).writing(Flag._meta.db_table)


def _lock_or_insert(rows: models.QuerySet[Flag], name: str) -> tuple[Flag, bool]:
    """The locked row, and whether it is a blank one that was made just now."""
    # Not `get_or_create`: on MySQL, those who lose the race to insert deadlock each other.
    # This locks the row whether it is new or not, and the token tells which.
    token = secrets.token_hex()
    new = Flag(name=name, description=token)
    dialects.of(connections[rows.db]).upsert(Flag, [new], key="name", changed=["name"])
    flag = rows.select_for_update().get(name=name)
    return flag, flag.description == token


def lock(alias: str, name: str) -> Flag | None:
    """The flag's row, if any. Nobody else can write or make it until `flag_transaction` ends."""
    rows: models.QuerySet[Flag] = models.QuerySet(Flag, using=alias)
    flag, made = _lock_or_insert(rows, name)
    if made:
        rows.filter(pk=flag.pk).delete()
    return None if made else flag


def upsert(alias: str, name: str, columns: dict[str, Any]) -> Flag:
    """Change these columns, making the row if need be. Call it inside `flag_transaction`."""
    rows: models.QuerySet[Flag] = models.QuerySet(Flag, using=alias)
    flag, made = _lock_or_insert(rows, name)
    before = None if made else flag.revision
    columns = {"description": None, **columns} if made else columns
    rows.filter(pk=flag.pk).update(**columns)
    vars(flag).update(columns)
    flags_written.send(Flag, changes={name: (before, flag.revision)}, raw=False)
    return flag


class ChangeTracker:
    """The state of some rows before a write, to compare afterwards."""

    def __init__(self, alias: str, pks: Iterable[Any], names: Iterable[str]) -> None:
        self._alias = alias
        named = models.Q(name__in=[clean_name(name) for name in names])
        flags: FlagQuerySet[Flag] = FlagQuerySet(Flag, using=alias)
        self._rows = flags.filter(named | models.Q(pk__in=list(pks)))
        # Locked in order, but by id alone: MySQL runs out of memory when it sorts long JSON.
        list(self._rows.select_for_update().order_by("pk").values_list("pk"))
        self._before = self._rows.select_for_update().revisions()

    def report(self, *, raw: bool = False) -> None:
        before, after = self._before, self._rows.select_for_update().revisions()
        changes = {name: (before.get(name), after.get(name)) for name in before | after}
        if changes and self._alias == flag_alias():
            flags_written.send(Flag, changes=changes, raw=raw)


@contextmanager
def tracking_changes(alias: str, pks: Iterable[Any], names: Iterable[str] = ()) -> Iterator[None]:
    with flag_transaction(alias):
        tracker = ChangeTracker(alias, pks, names)
        yield
        tracker.report()


# Fixtures are saved without a call to `save()`.
@receiver(pre_save, sender=Flag)
def _before_fixture(instance: Flag, raw: bool, using: str, **kwargs: object) -> None:
    if raw:
        with flag_transaction(using):
            # A flag is its name. The fixture's id may be another flag's in this database.
            named = Flag.objects.using(using).filter(name=instance.name)
            instance.pk = named.values_list("pk", flat=True).first()
            vars(instance)["_tracker"] = ChangeTracker(using, [instance.pk], [instance.name])
            _keep_rollout(instance, named)


def _keep_rollout(loaded: Flag, stored: models.QuerySet[Flag]) -> None:
    """No rollout means everyone, which a fixture has to say with nulls, and not by silence."""
    if loaded._omitted and all(getattr(loaded, name) is None for name in _ROLLOUT):
        for columns in stored.select_for_update().values(*loaded._omitted):
            vars(loaded).update(columns)


@receiver(post_save, sender=Flag)
def _after_fixture(instance: Flag, raw: bool, using: str, **kwargs: object) -> None:
    if raw:
        with flag_transaction(using):
            vars(instance).pop("_tracker").report(raw=True)
