"""The flag's form, which takes values as people type and paste them."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from porch_django.admin.flags import actors
from porch_django.flags import registry
from porch_django.models.flag import Flag
from porch_django.support import lists
from porch_django.values.flag_actor import to_json
from porch_django.values.flag_state import clean_name, clean_percent, clean_segments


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
            "Separated by commas, spaces or new lines. A bare id, such as 7, matches any actor "
            "with that id. To match one kind only, name its model, as in auth.group:7."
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
        if (words := self._edited_list("actors")) is None:
            return None
        try:
            return list(map(to_json, actors.from_words(words, self.instance.state.actors)))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def clean_segments(self) -> list[str] | None:
        names = self._edited_list("segments")
        # One that has lost its code may stay, or nothing else about the flag could be saved.
        known = {*registry.segments, *self.instance.state.segments}
        if unknown := [name for name in names or () if name not in known]:
            raise forms.ValidationError(
                gettext("There is no segment %(name)s. Registered in code: %(known)s."),
                params={"name": unknown[0], "known": _registered()},
            )
        return names

    def _edited_list(self, field: str) -> list[str] | None:
        """The stored words, with this person's additions and removals.

        So a form that was left open doesn't bring back an actor whom someone else has removed.
        """
        words: list[str] | None = self.cleaned_data[field]
        if words is None and field not in self.changed_data:
            return None  # Left blank. A field that was cleared gives [], which matches nobody.
        if not self.instance.pk:
            return words or []
        typed = dict.fromkeys(words or ())
        stored = [actors.as_word(entry) for entry in getattr(self.instance.state, field)]
        shown = set(lists.split(self.data.get(self[field].html_initial_name, " ".join(stored))))
        kept = [word for word in stored if word in typed or word not in shown]
        return list(dict.fromkeys([*kept, *(word for word in typed if word not in shown)]))


def _registered() -> str:
    return ", ".join(sorted(registry.segments)) or gettext("none")
