"""The flag's form, which takes values as people type and paste them."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from porch_django.admin.flags import actors
from porch_django.flags import registry
from porch_django.models.flag import Flag
from porch_django.support import lists
from porch_django.values.flag_actor import to_json
from porch_django.values.flag_revision import difference
from porch_django.values.flag_state import clean_name, clean_percent, clean_segments

_ROLLOUT = ("percent", "actors", "segments")


class Parsed(forms.CharField):
    """Text that one of the flags' own cleaners turns into a column's value."""

    def __init__(self, parse: Callable[[str], Any], **kwargs: Any) -> None:
        super().__init__(**{"required": False, "show_hidden_initial": True, **kwargs})
        self._parse = parse

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(actors.as_word, value)) if isinstance(value, tuple) else value

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        try:
            return self._parse(text) if text else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return bool(self.to_python(data) != initial)
        except forms.ValidationError:
            return True


class FlagForm(forms.ModelForm):  # type: ignore[type-arg]
    """Each field carries the value that it was shown with, to tell what this person changed."""

    name = Parsed(clean_name, label=_("Name"), required=True, show_hidden_initial=False)
    description = forms.CharField(
        label=_("Description"),
        required=False,
        show_hidden_initial=True,
        widget=forms.Textarea({"rows": 2, "class": "vLargeTextField"}),
    )
    on = forms.BooleanField(
        label=_("On"),
        required=False,
        show_hidden_initial=True,
        help_text=_("Off wins over everything below."),
    )
    percent = Parsed(
        clean_percent, label=_("Percentage"), help_text=_("From 0 to 100, such as 12.5.")
    )
    actors = Parsed(
        lists.split,
        label=_("Users"),
        widget=forms.Textarea({"rows": 3, "class": "vLargeTextField"}),
        help_text=_(
            "Usernames, emails or ids, separated by commas, spaces or new lines. A bare id matches "
            "any actor that has it. To match one kind only, name its model, as in auth.group:7."
        ),
    )
    segments = Parsed(
        clean_segments, label=_("Segments"), widget=forms.TextInput({"class": "vTextField"})
    )

    class Meta:
        model = Flag
        fields = ["name", "description", "on", "percent", "actors", "segments"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.unmatched: list[str] = []  # New words in `actors` that name no user.
        state = self.instance.state
        if self.instance.pk:
            # Three empty fields would read as "everyone".
            percent = 0 if state.emptied else state.percent
            self.initial.update(percent=percent, actors=state.actors, segments=state.segments)
            self.initial["on"] = state.on
        else:
            self.initial["on"] = registry.answer_without_row(self.initial.get("name", ""))
        if field := self.fields.get("segments"):
            field.help_text = gettext("Registered in code: %s.") % _registered()

    def clean_on(self) -> int:
        return int(self.cleaned_data["on"])

    def clean_percent(self) -> Decimal | None:
        percent: Decimal | None = self.cleaned_data["percent"]
        # Clearing it takes people out of the rollout. None would lift the limit.
        return Decimal(0) if percent is None and "percent" in self.changed_data else percent

    def clean_actors(self) -> list[Any] | None:
        if (words := self._list("actors")) is None:
            return None
        try:
            entries, self.unmatched = actors.from_text(" ".join(words), self.instance.state.actors)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        return list(map(to_json, entries))

    def clean_segments(self) -> list[str] | None:
        names = self._list("segments")
        # One that has lost its code may stay, or nothing else about the flag could be saved.
        known = {*registry.segments, *self.instance.state.segments}
        if unknown := [name for name in names or () if name not in known]:
            raise forms.ValidationError(
                gettext("There is no segment %(name)s. Registered in code: %(known)s."),
                params={"name": unknown[0], "known": _registered()},
            )
        return names

    def _list(self, field: str) -> list[str] | None:
        """None if it was left blank. A field that was cleared gives [], which matches nobody."""
        words: list[str] | None = self.cleaned_data[field]
        return [] if words is None and field in self.changed_data else words


def edits(data: QueryDict) -> set[str]:
    """The fields that this person changed, whatever has become of the flag."""
    return set(FlagForm(data).changed_data) - {"name"}


def carried_over(data: QueryDict, flag: Flag | None, *, whole: bool) -> QueryDict:
    """A stale form's edits, made again on the flag as it is now. `whole` keeps every field."""
    fresh, edited, result = FlagForm(instance=flag), edits(data), data.copy()
    for name in ("description", "on", *_ROLLOUT):
        field, value = fresh[name], fresh[name].value()
        typed, shown = data.get(name, ""), data.get(field.html_initial_name, "")
        result[field.html_initial_name] = now = "" if value is None else str(value)
        if whole:
            continue
        if name not in edited:
            result[name] = now
        elif name in {"actors", "segments"}:
            result[name] = _merged(lists.split(now), lists.split(shown), typed)
    # On a new row, a rollout that was cleared would read as none at all, and so as everyone.
    if whole and edited & {*_ROLLOUT} and not any(data.get(n, "").strip() for n in _ROLLOUT):
        result["percent"] = "0"
    return result


def _merged(now: list[str], shown: list[str], typed: str) -> str:
    added, removed = difference(shown, actors.words(typed, set(shown)))
    return ", ".join(dict.fromkeys([*difference(removed, now)[0], *added]))


def _registered() -> str:
    return ", ".join(sorted(registry.segments)) or gettext("none")
