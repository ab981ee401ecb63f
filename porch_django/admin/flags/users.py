"""Finding users by id, name or email, whatever the project's user model is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from django.contrib.auth import get_user_model
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.db.models import CharField, TextField, UUIDField
from django.db.models.functions import Lower

from porch_django.support import tenants
from porch_django.values.flag_actor import Listed, user_model

_PER_QUERY = 500


def by_id(words: Iterable[str]) -> dict[str, Any]:
    model: Any = get_user_model()
    values = _values(model._meta.pk, words)
    found = {user.pk: user for user in _having(model._default_manager, "pk", values.values())}
    return {word: found[value] for word, value in values.items() if value in found}


def meant_by(words: Iterable[str]) -> dict[str, list[Any]]:
    """All the users who have each word as their id, name or email."""
    model: Any = get_user_model()
    words = [word for word in dict.fromkeys(words) if word and word.isprintable()]
    ids, names = by_id(words), _by_field(model.USERNAME_FIELD, words)
    emails = {}
    if (email := model.get_email_field_name()) != model.USERNAME_FIELD:
        emails = _by_field(email, [word for word in words if "@" in word])
    found = {}
    for word in words:
        named = names.get(word, [])
        # "Ada" and "ada" can be two accounts.
        named = [user for user in named if str(user.get_username()) == word] or named
        users = [*([ids[word]] if word in ids else []), *named, *emails.get(word, [])]
        found[word] = list(dict.fromkeys(users))
    return found


def names_of(entries: Iterable[Listed]) -> dict[Listed, str]:
    """Of those entries that match a user."""
    schemas = {"", tenants.current_schema() if tenants.in_use() else ""}
    ids = {
        entry: entry if isinstance(entry, str) else entry.id
        for entry in entries
        if isinstance(entry, str) or (entry.model == user_model() and entry.schema in schemas)
    }
    users = by_id(ids.values())
    return {
        entry: str(users[key].get_username())
        for entry, key in ids.items()
        if key in users and str(users[key].pk) == key
    }


def _by_field(name: str, words: list[str]) -> dict[str, list[Any]]:
    """Whatever the case."""
    model: Any = get_user_model()
    try:
        field = model._meta.get_field(name)
    except FieldDoesNotExist:
        return {}
    values = _values(field, words)
    users = {*_having(model._default_manager, name, values.values())}
    if isinstance(field, CharField | TextField):
        # This reads the whole table, so a list of plain numbers is spared it.
        folded = model._default_manager.alias(porch_folded=Lower(name))
        users.update(
            _having(folded, "porch_folded", {w.lower() for w in values if not w.isdigit()})
        )
    having = defaultdict(list)
    for user in sorted(users, key=lambda user: user.pk):
        having[str(getattr(user, field.attname)).lower()].append(user)
    return {word: having[str(value).lower()] for word, value in values.items()}


def _values(field: Any, words: Iterable[str]) -> dict[str, Any]:
    """The words that this column could hold, as its values."""
    while field.is_relation:
        field = field.target_field
    values = {}
    for word in words:
        with suppress(ValidationError, ValueError):
            value = field.to_python(word)
            if not isinstance(value, str):
                field.run_validators(value)  # A number may be too large for the database.
            # Python takes "007" for 7. But tools do show UUIDs in capitals, or with no hyphens.
            if word.isprintable() and (str(value) == word or isinstance(field, UUIDField)):
                values[word] = value
    return values


def _having(users: Any, column: str, values: Iterable[Any]) -> Iterator[Any]:
    wanted = list(values)
    for start in range(0, len(wanted), _PER_QUERY):
        yield from users.filter(**{f"{column}__in": wanted[start : start + _PER_QUERY]})
