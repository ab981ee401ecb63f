"""Matching what an operator types to actors, whatever the project's user model is."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import quote
from uuid import UUID

from django.apps import apps
from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError

from porch_django.values.flag_actor import Listed, clean_entry
from porch_django.values.flag_state import check_actor_count

_SEPARATOR = re.compile(r"[\s,;]")
_OBJECT = re.compile(r"(\w+\.\w+):(.+)")


def as_word(entry: Listed) -> str:
    """As one word. The ORM can store the id "Acme 7", which must not come back as user 7."""
    return _SEPARATOR.sub(lambda separator: quote(separator[0]), str(entry))


def from_words(words: list[str], listed: Iterable[Listed]) -> list[Listed]:
    """The entries that these words mean. One that is listed already keeps its meaning."""
    check_actor_count(len(set(words)))
    known = defaultdict(list)
    for entry in listed:
        known[as_word(entry)].append(entry)
    users = _canonical_uuids([word for word in words if word not in known])
    entries: list[Listed] = []
    for word in words:
        entries += known.get(word) or [clean_entry(users.get(word) or _object(word) or word)]
    return list(dict.fromkeys(entries))


def find_object(typed: str) -> Any:
    """The row that a word such as "auth.group:7" names."""
    named = _object(typed)
    return named and type(named)._default_manager.filter(pk=named.pk).first()


def _object(word: str) -> Any:
    """An unsaved stand-in for "auth.group:7", or None if the word names no model."""
    if not (match := _OBJECT.fullmatch(word)):
        return None
    try:
        model = apps.get_model(match[1].lower())
        return model(pk=model._meta.pk.to_python(match[2]))
    except LookupError:
        return None
    except ValidationError:
        raise ValueError(f"{match[2]!r} can't be the id of a {match[1]}.") from None


def find_user(typed: str) -> Any:
    """By id first, since an id is what flags go by."""
    model: Any = get_user_model()
    misses = (ObjectDoesNotExist, model.MultipleObjectsReturned, ValidationError, ValueError)
    if typed and typed.isprintable():
        for field in ("pk", model.USERNAME_FIELD, f"{model.USERNAME_FIELD}__iexact"):
            with suppress(*misses):
                user = model._default_manager.get(**{field: typed})
                # MySQL would take "7up" for 7, and Python "007".
                if field != "pk" or str(user.pk) in {typed, _as_uuid(typed)}:
                    return user
    return None


def _canonical_uuids(ids: list[str]) -> dict[str, str]:
    """Users' UUIDs as flags compare them. Database tools show capitals, or no hyphens."""
    model: Any = get_user_model()
    odd = {typed: clean for typed in ids if (clean := _as_uuid(typed)) not in (None, typed)}
    if not odd or model._meta.pk.get_internal_type() != "UUIDField":
        return {}
    # Any other actor's id that looks like a UUID must stay as it is.
    users = {str(pk) for pk in model._default_manager.only("pk").in_bulk(odd.values())}
    return {typed: clean for typed, clean in odd.items() if clean and clean in users}


def user_listed_by_name(listed: Iterable[Listed]) -> Any:
    """A user whose name is among these ids, and whose id is not."""
    model: Any = get_user_model()
    ids = [entry if isinstance(entry, str) else entry.id for entry in listed]
    with suppress(ValidationError, ValueError):  # The name's field may not take any text.
        # The first few are enough to catch a pasted list of names.
        users = model._default_manager.filter(**{f"{model.USERNAME_FIELD}__in": ids[:100]})
        return next((user for user in users if str(user.pk) not in ids), None)
    return None


def _as_uuid(typed: str) -> str | None:
    with suppress(ValueError):
        return str(UUID(typed))
    return None
