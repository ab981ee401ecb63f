"""Made-up shoppers and mishaps, so that the admin has something to show."""

import random
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.db import IntegrityError

from example_project.demo.jobs import ask_supplier, restock
from example_project.imports import jobs as imports
from example_project.imports import sheets
from example_project.imports.models import ProductImport
from example_project.shop import catalog, orders
from example_project.shop.models import Product
from porch_django import schedules

_ORDERS_PER_MISHAP = 15
_PRICE_LIST = Path(__file__).with_name("supplier.csv")
_RESTOCK_MINUTES = {"mug": 2, "lantern": 3}


def start() -> None:
    _make_stuck_job()
    if not ProductImport.objects.exists():
        imports.start(
            ProductImport(file_name=_PRICE_LIST.name), sheets.read(_PRICE_LIST.read_bytes())
        )
    for slug, minutes in _RESTOCK_MINUTES.items():
        every = timedelta(minutes=minutes)
        schedules.set(f"restock:{slug}", restock.prepare(product=slug), every=every)
    restock.enqueue(product="blanket")  # The first tick is minutes away.


def stop() -> None:
    """Schedules are stored, so they would go on in a demo that has no traffic."""
    for slug in _RESTOCK_MINUTES:
        schedules.delete(f"restock:{slug}")


def shop(turn: int) -> None:
    if products := catalog.page().products:
        product = random.choice(products)
        with suppress(IntegrityError):  # It was deleted a moment ago.
            orders.place(product, random.randint(1, 3), random.choice(["", "shopper@example.com"]))
        if turn % _ORDERS_PER_MISHAP == 0:
            ask_supplier.enqueue(product=product.slug)


def _make_stuck_job() -> None:
    """Order a product that has no weight, whose shipment fails until someone enters one."""
    swing, _ = Product.objects.update_or_create(
        slug="swing", defaults={"name": "Porch swing", "price": 340, "grams": None, "listed": False}
    )
    orders.place(swing, 1)
