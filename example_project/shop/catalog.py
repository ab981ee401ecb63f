from typing import Any

from django.core.cache import cache
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from example_project.shop.models import Product

_KEY = "products"


def products() -> list[Product]:
    """For display only. An order reads its price from the database."""
    return cache.get_or_set(_KEY, _load) or []


def forget() -> None:
    cache.delete(_KEY)


@receiver([post_save, post_delete], sender=Product)
def _changed(**kwargs: Any) -> None:
    # After the commit: until then, another worker would load the old rows again.
    transaction.on_commit(forget)


def _load() -> list[Product]:
    return list(Product.objects.filter(listed=True))
