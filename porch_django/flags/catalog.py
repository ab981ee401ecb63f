"""Flags as an operator sees them: rows and declarations together, in words."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from django.apps import apps
from django.utils.text import get_text_list
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from porch_django.flags import registry
from porch_django.flags.rules import Reason, Rule, bucket, judge
from porch_django.models.flag import Flag
from porch_django.values.flag_actor import ListedObject, identify, user_model
from porch_django.values.flag_state import FlagState, is_clean_name


@dataclass(frozen=True)
class Entry:
    name: str
    row: Flag | None

    @property
    def declared(self) -> bool:
        return self.name in registry.defaults

    @property
    def misnamed(self) -> bool:
        return not is_clean_name(self.name)

    @cached_property
    def state(self) -> FlagState:
        """The row's, or else the one that the default amounts to."""
        return self.row.state if self.row else FlagState(registry.answer_without_row(self.name))

    @property
    def on(self) -> bool:
        return bool(self.row.on) if self.row else self.state.on

    @property
    def description(self) -> str:
        return (self.row and self.row.description) or registry.descriptions.get(self.name, "")

    @property
    def summary(self) -> str:
        if self.row:
            return summarize(self.state)
        return _("on by default") if self.on else _("off by default")

    @property
    def unknown_segments(self) -> list[str]:
        return [name for name in self.state.segments if name not in registry.segments]

    @property
    def lists_bare_ids(self) -> bool:
        return any(isinstance(entry, str) for entry in self.state.actors)

    @property
    def opens_if_deleted(self) -> bool:
        """Whether the default would give it to someone whom the row denies."""
        return registry.answer_without_row(self.name) and (not self.on or self.state.narrowed)

    def explain(self, actor: object) -> tuple[bool, str]:
        """Whether it is on for this actor, and why."""
        verdict = judge(self.name, Rule(self.name, self.state) if self.row else None, actor)
        why = {
            Reason.NO_ROW: _("The flag is not set, so its default applies."),
            Reason.OFF: _("The flag is switched off, which wins over any rollout."),
            Reason.EVERYONE: _("The flag is on for everyone."),
            Reason.NO_ACTOR: _(
                "The flag has a rollout, so it is off where there is no user. "
                "With VisitorMiddleware, a percentage reaches its share of visitors."
            ),
            Reason.LISTED: _("They are listed."),
            Reason.WITHIN_PERCENT: _("They are within the percentage."),
            Reason.IN_SEGMENT: _("They are in the segment %s.") % verdict.segment,
            Reason.NO_MATCH: _("They are not listed, in a segment or within a percentage."),
        }[verdict.reason]
        if verdict.reason in {Reason.WITHIN_PERCENT, Reason.NO_MATCH}:
            share = Decimal(bucket(self.name, identify(actor)[1]) + 1) / 100
            why += " " + _("A rollout reaches them at %(share)s%%.") % {"share": share}
        return verdict.on, why


def entries() -> list[Entry]:
    rows = {row.name: row for row in Flag.objects.all()}
    return [Entry(name, rows.get(name)) for name in sorted({*rows, *registry.defaults})]


def entry(name: str) -> Entry:
    rows = Flag.objects.filter(name=name)  # MySQL ignores trailing spaces.
    return Entry(name, next((row for row in rows if row.name == name), None))


def summarize(state: FlagState | None) -> str:
    if state is None:
        return _("not set")
    if state.on:
        return _("on for %s") % _audience(state)
    return _("off (set up for %s)") % _audience(state) if state.narrowed else _("off")


def _audience(state: FlagState) -> str:
    if not state.narrowed:
        return _("everyone")
    parts = [f"{state.percent}%"] if state.percent else []
    models = Counter(e.model if isinstance(e, ListedObject) else user_model() for e in state.actors)
    parts += [_count_of(model, count) for model, count in models.items()]
    parts += [_("segment %s") % name for name in state.segments]
    return str(get_text_list([*parts], _("and"))) or _("nobody")


def _count_of(model: str, count: int) -> str:
    if model == user_model():
        return ngettext("%d user", "%d users", count) % count
    try:
        options = apps.get_model(model)._meta
    except (LookupError, ValueError):
        return f"{count} {model}"
    return f"{count} {options.verbose_name if count == 1 else options.verbose_name_plural}"
