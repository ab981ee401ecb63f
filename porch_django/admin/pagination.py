"""Django's paginator, with each page's rows found by their ids.

The times given are MariaDB's at a million jobs, from `benchmarks/admin_pages.py`.
"""

from functools import cached_property
from typing import Any

from django.core.paginator import Paginator

FEW_ROWS = 50_000


class NewestFirstPaginator(Paginator):  # type: ignore[type-arg]
    object_list: Any

    @cached_property
    def _few_ids(self) -> list[int] | None:
        """Every matching id, or None if there are many.

        Asked for the newest, a database reads the table backwards in the hope of matching early.
        For a rare kind that takes 1.8 s. Asked for no order, it reads an index.
        """
        ids = self.object_list.order_by().values_list("pk", flat=True)[: FEW_ROWS + 1]
        return sorted(ids, reverse=True) if len(ids) <= FEW_ROWS else None

    @cached_property
    def count(self) -> int:
        return super().count if self._few_ids is None else len(self._few_ids)

    def validate_number(self, number: Any) -> int:
        """A page past the end shows the last, since a list shrinks while a person reads it."""
        return min(max(int(number), 1), self.num_pages)

    def ids_on(self, number: int) -> list[int]:
        start, stop = (number - 1) * self.per_page, min(number * self.per_page, self.count)
        if self._few_ids is not None:
            return self._few_ids[start:stop]
        ids = self.object_list.values_list("pk", flat=True)
        if start > self.count // 2:  # Skipping to the last page takes 1.6 s, so start at that end.
            return list(ids.order_by("pk")[self.count - stop : self.count - start])
        return list(ids.order_by("-pk")[start:stop])
