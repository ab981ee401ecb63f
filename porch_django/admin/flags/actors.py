"""Between a flag's list of actors and the words that an operator types and reads."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any
from urllib.parse import quote

from django.apps import apps
from django.core.exceptions import ValidationError
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from porch_django.admin.flags import users
from porch_django.support import lists
from porch_django.values.flag_actor import Listed, clean_entry, user_model
from porch_django.values.flag_state import check_actor_count

BARE = "id:"  # Before a word that is not to be looked up.

_SEPARATOR = re.compile(r"[\s,;]")
_OBJECT = re.compile(r"(\w+\.\w+):(.+)")
# What comes along with a list that is copied from a shell, a query, a chat or a spreadsheet.
_WRAPPING = "[](){}'\"`\u2018\u2019\u201c\u201d\ufeff\u200b"
_REPR = re.compile(r"^<QuerySet$|^\[?UUID(?=\()|(?<=\])>$")


def as_word(entry: Listed) -> str:
    """As one word. The ORM can store the id "Acme 7", which must not come back as user 7."""
    return _SEPARATOR.sub(lambda separator: quote(separator[0]), str(entry))


def words(text: str, known: Container[str] = ()) -> list[str]:
    """Without brackets and quotes, unless they are part of a `known` word."""
    found = (w if w in known else _REPR.sub("", w).strip(_WRAPPING) for w in lists.split(text))
    return [word for word in dict.fromkeys(found) if word]


def from_text(text: str, listed: Iterable[Listed]) -> tuple[list[Listed], list[str]]:
    """The entries that are meant, and the new words that may be meant as users but match none.

    A word that is listed already keeps its meaning.
    """
    known = defaultdict(list)
    for entry in listed:
        known[as_word(entry)].append(entry)
    typed = words(text, known)
    check_actor_count(len(typed))
    stated = {word: known.get(word) or _stated(word) for word in typed}
    matches = users.meant_by(word for word in typed if not stated[word])
    entries = [e for w in typed for e in stated[w] or [_looked_up(w, matches.get(w, []))]]
    return list(dict.fromkeys(entries)), [word for word in matches if not matches[word]]


def _stated(word: str) -> list[Listed]:
    actor = word.removeprefix(BARE) if word.startswith(BARE) else _object(word)
    return [] if actor is None else [clean_entry(actor)]


def _looked_up(word: str, found: list[Any]) -> Listed:
    if user := only(word, found):
        # An id stays bare, and so matches an actor of any model, as it does in code.
        is_id = str(user.pk).replace("-", "") == word.lower().replace("-", "")
        return clean_entry(str(user.pk) if is_id else user)
    entry = clean_entry(word)
    if word.startswith("<") and "@" in word:
        # The words of "Ada King <ada@example.com>" could be other people's usernames.
        raise ValueError(_("Give %s with no name before it, and no angle brackets.") % word)
    if "@" in word:
        message = _("No user has the address %(word)s. If it is an actor's id, write id:%(word)s.")
        raise ValueError(message % {"word": word})
    return entry


def only(word: str, found: list[Any]) -> Any:
    """The one user who was found, if any."""
    if len(found) > 1:
        choices = ", ".join(f"{user_model()}:{u.pk} ({u.get_username()})" for u in found[:5])
        message = _("%(word)s could be any of %(count)d users. Write one of these: %(choices)s.")
        raise ValueError(message % {"word": word, "count": len(found), "choices": choices})
    return found[0] if found else None


def labels(entries: Iterable[Listed]) -> dict[Listed, str]:
    """Users by name, and anything else as it is listed."""
    entries = list(entries)
    names = users.names_of(entries)
    return {e: f"{names[e]} ({e})" if e in names else str(e) for e in entries}


def unmatched_warning(unmatched: list[str]) -> str:
    message = _(
        "No user has the id or name %s. Each is listed as a plain id, "
        "which matches only an actor that has that id."
    )
    return message % Truncator(", ".join(unmatched)).chars(200)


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
