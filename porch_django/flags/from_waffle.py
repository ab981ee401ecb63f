"""Copying django-waffle's switches and flags. Where porch can't do the same, it gives less."""

import re
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import waffle
from django.conf import settings
from django.contrib.auth import get_user_model
from django.utils.text import slugify

from porch_django.flags import catalog, changes
from porch_django.models.flag import flag_alias, flag_transaction, lock
from porch_django.values.flag_revision import Revision
from porch_django.values.flag_state import MAX_NAME, FlagState, clean_actors, is_clean_name

# Each of these fields is a segment. The prefix keeps them apart from a project's own "staff".
_ROLES = {"superusers": "is_superuser", "staff": "is_staff", "authenticated": "is_authenticated"}
_SETTINGS = {
    "WAFFLE_FLAG_DEFAULT": "declare each flag that has no row with default=True",
    "WAFFLE_SWITCH_DEFAULT": "declare each switch that has no row with default=True",
    "WAFFLE_OVERRIDE": "porch takes no answer from a query string",
}


@dataclass(slots=True)
class Copy:
    """What one of waffle's rows becomes."""

    kind: str
    source: str
    columns: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    segments: dict[str, str] = field(default_factory=dict)  # To a test of `user`, in Python.
    name: str = ""

    @property
    def state(self) -> FlagState:
        return Revision.of(self.columns).state


def plan() -> list[Copy]:
    switches = waffle.get_waffle_switch_model().objects.order_by("name")
    flags = waffle.get_waffle_flag_model().objects.order_by("name")
    copies = [*map(_switch, switches), *map(_flag, flags)]
    _name(copies)
    return copies


def left_behind() -> list[str]:
    """What waffle has besides switches and flags."""
    samples = waffle.get_waffle_sample_model().objects.order_by("name")
    return [
        *(
            f"sample {sample.name!r}: skipped. Make a flag at {sample.percent}%, "
            "and check it with uuid4() as the actor."
            for sample in samples
        ),
        *(f"{key} is set: {fix}." for key, fix in _SETTINGS.items() if getattr(settings, key, 0)),
    ]


def store(copy: Copy, by: str, *, dry_run: bool) -> FlagState | None:
    """Make the flag, unless it has a row. Then return that row's state."""
    if dry_run:
        row = catalog.entry(copy.name).row
    else:
        with flag_transaction(flag_alias()):
            if not (row := lock(flag_alias(), copy.name)):
                changes.write(copy.name, copy.columns, by)
    return row.state if row else None


def _switch(switch: Any) -> Copy:
    copy = Copy("switch", switch.name, {"on": int(switch.active), "description": switch.note})
    _close_if_customised(copy, switch)
    return copy


def _flag(flag: Any) -> Copy:
    columns = {"on": int(flag.everyone is not False), "description": flag.note}
    copy = Copy("flag", flag.name, columns)
    if not flag.everyone:
        _add_rollout(copy, flag)
    _close_if_customised(copy, flag)
    return copy


def _add_rollout(copy: Copy, flag: Any) -> None:
    for role, attribute in _ROLES.items():
        if getattr(flag, role):
            copy.segments[f"waffle.{role}"] = f'getattr(user, "{attribute}", False)'
    for group in flag.groups.order_by("pk") if hasattr(flag, "groups") else ():
        test = f'hasattr(user, "groups") and user.groups.filter(pk={group.pk!r}).exists()'
        copy.segments[f"waffle.group-{group.pk}"] = f"{test}  # {group.name!r}"
    # Even an empty list: with no rules, waffle gives a flag to nobody, and porch to everyone.
    copy.columns["segments"] = list(copy.segments)
    if hasattr(flag, "users"):
        ids = flag.users.order_by("pk").values_list("pk", flat=True)
        try:
            copy.columns["actors"] = clean_actors(get_user_model()(pk=pk) for pk in ids) or None
        except ValueError as error:
            copy.notes.append(f"Its users are left out. {error}")
    if flag.percent and flag.percent > 0:
        copy.columns["percent"] = flag.percent
        copy.notes.append(
            f"Its {flag.percent}% are other people than before. "
            "Visitors are among them only with VisitorMiddleware."
        )
    if flag.languages.strip():
        copy.notes.append(
            f"Its languages ({flag.languages}) are left out, since a segment sees only the user."
        )
    if flag.testing:
        copy.notes.append("Testing mode is left out: porch takes no answer from a query string.")


def _close_if_customised(copy: Copy, row: Any) -> None:
    """A project's own model may deny what the columns grant."""
    for model in type(row).__mro__:
        if model.__module__ != "waffle.models" and any("is_active" in n for n in vars(model)):
            copy.columns["on"] = 0
            copy.notes.append(
                f"It is switched off, because {model.__name__} has rules of its own. "
                "Write them as segments, and then switch it on."
            )
            return


def _name(copies: list[Copy]) -> None:
    """Of two that code would ask for by one name, neither gets it, or it would answer for both."""
    asked_for = Counter(copy.source.strip().lower() for copy in copies)
    taken = set(asked_for)
    for copy in copies:
        folded = copy.source.strip().lower()
        if is_clean_name(folded) and asked_for[folded] == 1:
            copy.name = folded
            continue
        stem = folded if is_clean_name(folded) else slugify(re.sub(r"[/\\.:]", " ", folded))
        mark = sha256(f"{copy.kind}:{copy.source}".encode()).hexdigest()[:8]
        choices = [stem, f"{stem}.{copy.kind}", f"{stem[: MAX_NAME - 20]}.{copy.kind}-{mark}"]
        usable = choices if stem else [f"{copy.kind}-{mark}"]
        copy.name = next(name for name in usable if is_clean_name(name) and name not in taken)
        taken.add(copy.name)
        why = "another has the same name" if is_clean_name(folded) else "its name is not valid here"
        copy.notes.insert(0, f"It is renamed, because {why}. Check it as {copy.name!r}.")
