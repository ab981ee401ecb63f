"""What an actor is: who a flag is checked for, and how a flag lists them."""

import re
import reprlib
from dataclasses import dataclass
from types import NoneType
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Model, QuerySet
from django.utils.functional import LazyObject

from porch_django.support import lists, tenants

MAX_ACTOR_ID = 190

_NO_PK = object()
_ID_TYPES = (int, str, UUID)
_UNSTABLE_TEXT = (QuerySet, set, frozenset)  # Their str() differs by time or by process.
_ADDRESS = re.compile(r" at 0x[0-9A-Fa-f]+>")

# Types whose every instance is an actor. It grows as `check_actor` meets them.
actor_types: set[type] = set(_ID_TYPES)


@dataclass(frozen=True, slots=True)
class ListedObject:
    """An entry that matches only an object of its own model."""

    model: str
    id: str
    schema: str = ""  # Where each of django-tenants' tenants has its own rows: whose it is.

    def __str__(self) -> str:
        return f"{self.model}:{self.id}" + (self.schema and f"@{self.schema}")


Listed = ListedObject | str  # Text is a bare id, which matches any actor that has it.


def identify(given: Any) -> tuple[Any, str]:
    """The actor that `given` stands for, and its id. The id is empty where there is no actor."""
    key = getattr(given, "pk", _NO_PK)
    if key is _NO_PK:
        if is_request(given):
            return identify(getattr(given, "user", None))
        key = given
    if type(key) in _ID_TYPES:
        return given, str(key)
    # isinstance() sees through a lazy None. False comes from `user.is_authenticated and user`.
    if isinstance(key, NoneType | bool):
        return given, ""
    if callable(key) or isinstance(key, _UNSTABLE_TEXT) or _ADDRESS.search(text := str(key)):
        raise TypeError(
            f"A {given.__class__.__name__} can't be an actor, because it has no lasting id. "
            "Pass a user, a request, an object with a pk, or an id."
        )
    return given, text


def check_actor(given: object) -> None:
    """Refuse what `identify` would, but without loading a lazy user."""
    kind = type(given)
    if issubclass(kind, LazyObject) or hasattr(kind, "pk") or is_request(given):
        actor_types.add(kind)
    else:
        identify(given)


def is_request(given: object) -> bool:
    # Not isinstance(): Django REST framework's request only wraps an HttpRequest.
    return hasattr(given, "META")


def user_model() -> str:
    return str(settings.AUTH_USER_MODEL).lower()


def model_of(actor: Any) -> str | None:
    """None for a bare id."""
    if isinstance(actor, Model):
        return _id_owner(actor._meta.concrete_model)
    if not hasattr(actor, "pk"):
        return None
    if hasattr(actor, "is_authenticated"):  # A user that a token describes, with no row loaded.
        return user_model()
    return f"{actor.__class__.__module__}.{actor.__class__.__qualname__}"


def _id_owner(model: Any) -> str:
    """The model whose ids this one has: a child table shares those of its parent."""
    label: str = model._meta.label_lower
    link = model._meta.pk.remote_field
    if link and link.parent_link and label != user_model():
        return _id_owner(link.model._meta.concrete_model)
    return label


def clean_entry(given: object) -> Listed:
    """How a flag lists this actor. An entry read from a flag stays as it is."""
    entry = _stored_object(given) or given
    if isinstance(entry, ListedObject):
        return entry
    actor, key = identify(entry)
    key = key.strip()
    if not (len(key) <= MAX_ACTOR_ID and lists.split(key) == [key] and key.isprintable()):
        raise ValueError(
            f"{reprlib.repr(given)} can't be listed as an actor. Use a saved object, or an id "
            f"of 1 to {MAX_ACTOR_ID} printable characters with no space, comma or semicolon."
        )
    model = model_of(actor)
    return ListedObject(model, key, _schema_of(model)) if model else key


def _schema_of(model: str) -> str:
    app_label = model.rpartition(".")[0]
    if not (tenants.in_use() and tenants.is_per_tenant(app_label)):
        return ""
    schema = tenants.current_schema()
    if schema == tenants.public_schema() and not tenants.is_shared(app_label):
        raise ValueError(f"Each tenant has its own {model} rows. List one while in its schema.")
    return schema


def to_json(entry: Listed) -> Any:
    if isinstance(entry, str):
        return entry
    # Not "auth.user:7", which is a valid bare id.
    stored = {"model": entry.model, "id": entry.id}
    return {**stored, "schema": entry.schema} if entry.schema else stored


def from_json(stored: Any) -> Listed:
    return _stored_object(stored) or str(stored)


def _stored_object(stored: Any) -> ListedObject | None:
    if type(stored) is dict and stored.keys() - {"schema"} == {"model", "id"}:
        return ListedObject(str(stored["model"]), str(stored["id"]), str(stored.get("schema", "")))
    return None
