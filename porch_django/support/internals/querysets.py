"""What a queryset will yield, which only its private parts tell."""

from collections.abc import Callable
from operator import attrgetter, itemgetter
from typing import Any

from django.db.models import query


def is_sliced_or_combined(rows: Any) -> bool:
    return bool(rows.query.is_sliced or rows.query.combinator)


def has_order_besides_pk(rows: Any) -> bool:
    """The model's default ordering doesn't count."""
    own = rows.query
    by_pk = all(isinstance(name, str) and name in _pk_names(rows) for name in own.order_by)
    return bool(own.extra_order_by or own.distinct_fields or not (by_pk and own.standard_ordering))


def pk_reader(rows: Any) -> Callable[[Any], Any] | None:
    """A function from one of the queryset's rows to its primary key, if the rows have that."""
    if rows._fields is None:
        return attrgetter("pk")
    fields = [*(rows._fields or (*rows.query.extra_select, *rows.query.values_select))]
    if (name := next((name for name in fields if name in _pk_names(rows)), None)) is None:
        return None
    if issubclass(rows._iterable_class, query.FlatValuesListIterable):
        return lambda row: row
    by_name = issubclass(rows._iterable_class, query.ValuesIterable)
    return itemgetter(name if by_name else fields.index(name))


def _pk_names(rows: Any) -> set[str]:
    pk, names = rows.model._meta.pk, {"pk"}
    while pk:  # A child model's key is its parent's too.
        names |= {pk.name, pk.attname}
        pk = pk.target_field if pk.remote_field and pk.remote_field.parent_link else None
    return names
