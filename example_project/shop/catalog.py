from django.core.cache import cache

from example_project.shop.models import Product

# Each worker has its own cache and a delete would reach only one, so entries are short-lived.
_SECONDS = 30


def products() -> list[Product]:
    """For display only. An order reads its price from the database."""
    return cache.get_or_set("products", _load, _SECONDS) or []


def _load() -> list[Product]:
    return list(Product.objects.filter(listed=True))
