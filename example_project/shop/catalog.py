from typing import Any, NamedTuple, cast

from django.core.cache import cache
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from example_project.shop.models import Product

PER_PAGE = 24
_KEY = "front-page"


class Page(NamedTuple):
    products: list[Product]
    number: int
    last: int


def page(number: str = "1") -> Page:
    """For display only. An order checks its price against the database."""
    if number == "1":
        return cast(Page, cache.get_or_set(_KEY, lambda: _load(number)))
    return _load(number)


def forget() -> None:
    cache.delete(_KEY)


@receiver([post_save, post_delete], sender=Product)
def forget_on_commit(**kwargs: Any) -> None:
    # After the commit: until then, another worker would load the old rows again.
    transaction.on_commit(forget)


def _load(number: str) -> Page:
    found = Paginator(Product.objects.filter(listed=True), PER_PAGE).get_page(number)
    return Page(list(found), found.number, found.paginator.num_pages)
