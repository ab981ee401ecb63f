"""Made-up shoppers and mishaps, so that the admin has something to show."""

import random

from example_project.demo.jobs import ask_supplier
from example_project.shop import catalog, orders
from example_project.shop.models import Product

_ORDERS_PER_MISHAP = 15


def make_stuck_job() -> None:
    """Order a product that has no weight, whose shipment fails until someone enters one."""
    swing, _ = Product.objects.update_or_create(
        slug="swing", defaults={"name": "Porch swing", "price": 340, "grams": None, "listed": False}
    )
    orders.place(swing, 1)


def shop(turn: int) -> None:
    if products := catalog.products():
        product = random.choice(products)
        orders.place(product, random.randint(1, 3), random.choice(["", "shopper@example.com"]))
        if turn % _ORDERS_PER_MISHAP == 0:
            ask_supplier.enqueue(product=product.slug)
