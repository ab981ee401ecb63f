"""What `steps.each` can go through, a page at a time, from a stored place."""

import hashlib
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from django.db.models import Manager, Model, QuerySet

from porch_django.support.internals import querysets

_PAGE = 500


class Place(NamedTuple):
    passed: int = 0  # Items that are done.
    mark: Any = None  # The last one's primary key, or the digest of a whole sequence.


Page = list[tuple[Any, Any]]  # Each item with its mark.


class Source(Protocol):
    def start(self, place: Place) -> int:
        """Returns how many items are left. Raises `ValueError` if the place isn't one of these."""

    def page(self, place: Place) -> Page:
        """The next items, or none at the end."""


def of(items: object) -> Source:
    if isinstance(items, QuerySet | Manager):
        return _Rows(items.all())
    if isinstance(items, Sequence):
        return _Items(items)
    raise ValueError(
        f"it can't go on from a place in a {type(items).__name__}. Pass a queryset or a list."
    )


class _Rows:
    def __init__(self, rows: QuerySet[Any, Any]) -> None:
        if querysets.is_sliced_or_combined(rows):
            raise ValueError("its queryset is sliced or combined. Narrow it with filter().")
        if querysets.has_order_besides_pk(rows):
            raise ValueError("it goes in primary-key order. Remove the queryset's own ordering.")
        if (pk_of := querysets.pk_reader(rows)) is None:
            raise ValueError("its rows have no primary key. Add 'pk' to the queryset's values.")
        self._rows, self._pk_of = rows.order_by("pk"), pk_of

    def start(self, place: Place) -> int:
        # Or a loop that adds rows to its own table would never end.
        last = self._rows.last()
        self._rows = (
            self._rows.none() if last is None else self._rows.filter(pk__lte=self._pk_of(last))
        )
        return self._after(place).count()

    def page(self, place: Place) -> Page:
        """A join can give one key several rows. They share a page, and only the last moves on."""
        rows = list(self._after(place)[:_PAGE])
        if len(rows) == _PAGE:
            last = self._pk_of(rows[-1])
            rows = [row for row in rows if self._pk_of(row) != last] or [
                *self._rows.filter(pk=last)
            ]
        page, mark = [], place.mark
        for pk, group in groupby(rows, self._pk_of):
            *others, final = group
            page += [*((row, mark) for row in others), (final, pk)]
            mark = pk
        return page

    def _after(self, place: Place) -> QuerySet[Any, Any]:
        return self._rows if place.mark is None else self._rows.filter(pk__gt=place.mark)


class _Items:
    def __init__(self, items: Sequence[Any]) -> None:
        # A copy, since the loop may change a list that it goes through.
        self._items = items if isinstance(items, range) else tuple(items)
        self._digest = ""

    def start(self, place: Place) -> int:
        digest = hashlib.blake2b(digest_size=16)
        for item in self._items:
            digest.update(ascii(_identity(item)).encode() + b"\n")
        self._digest = digest.hexdigest()
        if place.passed and place.mark != self._digest:
            raise ValueError(
                "its sequence differs from the one that it began with, so its place is lost. Pass "
                "a queryset, or fix the list in a step before it."
            )
        return len(self._items) - place.passed

    def page(self, place: Place) -> Page:
        return [(item, self._digest) for item in self._items[place.passed : place.passed + _PAGE]]


def _identity(item: object) -> object:
    """A row's repr is its `str`, which the loop may change and two rows may share."""
    if isinstance(item, Model):
        return item._meta.label, item.pk
    if isinstance(item, dict):
        return {key: _identity(value) for key, value in item.items()}
    if isinstance(item, set | frozenset):  # Each process has its own order.
        return sorted(ascii(_identity(member)) for member in item)
    return [*map(_identity, item)] if isinstance(item, list | tuple) else item
