"""Matching what an operator types to the project's users, whatever its user model is."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, ValidationError


def find(typed: str) -> Any:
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


def respell(ids: list[str]) -> list[str]:
    """Write users' UUIDs as flags compare them. Database tools show capitals, or no hyphens."""
    model: Any = get_user_model()
    odd = {typed: clean for typed in ids if (clean := _as_uuid(typed)) not in (None, typed)}
    if not odd or model._meta.pk.get_internal_type() != "UUIDField":
        return ids
    # Any other actor's id that looks like a UUID must stay as it is.
    users = {str(pk) for pk in model._default_manager.only("pk").in_bulk(odd.values())}
    return list(dict.fromkeys(str(odd[key]) if odd.get(key) in users else key for key in ids))


def named_in(ids: list[str]) -> Any:
    """A user whose name is among these ids, and whose id is not."""
    model: Any = get_user_model()
    with suppress(ValidationError, ValueError):  # The name's field may not take any text.
        # The first few are enough to catch a pasted list of names.
        users = model._default_manager.filter(**{f"{model.USERNAME_FIELD}__in": ids[:100]})
        return next((user for user in users if str(user.pk) not in ids), None)
    return None


def _as_uuid(typed: str) -> str | None:
    with suppress(ValueError):
        return str(UUID(typed))
    return None
