"""Who changed which flag, when, and from what to what."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.db.models import Max, QuerySet

from porch_django.models.flag import flag_alias
from porch_django.models.flag_change import MAX_AUTHOR, FlagChange
from porch_django.values.flag_revision import Changes, is_long, store_after, store_before

_author: ContextVar[str] = ContextVar("porch_flag_author", default="")


@contextmanager
def credited_to(author: object) -> Iterator[None]:
    """Put the changes made in this block down to a user, or to any text."""
    text = "" if author is None else str(author)[:MAX_AUTHOR]
    token = _author.set("".join(c if c.isprintable() else " " for c in text))
    try:
        yield
    finally:
        _author.reset(token)


def record(changes: Changes) -> None:
    long = [name for name, (before, _) in changes.items() if is_long(before)]
    last = entries().order_by().in_bulk([pk for name in long if (pk := last_id(name))])
    previous = {line.name: (line.before, line.after) for line in last.values()}
    entries().bulk_create(
        FlagChange(
            name=name,
            changed_by=_author.get(),
            before=before and store_before(before, previous.get(name, (None, None))),
            after=after and store_after(before, after),
        )
        for name, (before, after) in changes.items()
    )


def entries() -> QuerySet[FlagChange]:
    """Newest first."""
    return FlagChange.objects.using(flag_alias()).order_by("-pk")


def ids(name: str) -> QuerySet[FlagChange, int]:
    """Of one flag's lines, newest first."""
    return entries().filter(name=name).values_list("pk", flat=True)


def last_id(name: str) -> int | None:
    return ids(name).first()


def names() -> set[str]:
    """Of every flag that has a history, deleted ones too."""
    return set(entries().order_by().values_list("name", flat=True).distinct())


def line_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None


def in_full(lines: Iterable[int]) -> list[FlagChange]:
    """These lines, in this order. MySQL runs out of memory when it sorts their JSON itself."""
    wanted = list(lines)
    found = entries().order_by().in_bulk(wanted)
    return [found[pk] for pk in wanted if pk in found]


def latest(names: Iterable[str]) -> dict[str, FlagChange]:
    groups = entries().filter(name__in=names).order_by().values("name").annotate(last=Max("pk"))
    found = entries().filter(pk__in=[group["last"] for group in groups])
    return {change.name: change for change in found.defer("before", "after")}
