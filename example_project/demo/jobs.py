import random
import time
from datetime import timedelta

from porch_django import steps
from porch_django.jobs import Concurrency, current, job


@job("ask_supplier", queue="suppliers", retry_on=ConnectionError)
def ask_supplier(product: str) -> None:
    """A flaky job: the pretend supplier is slow, and answers only the third call."""
    time.sleep(random.uniform(0.1, 0.8))
    if current().attempt < 3:
        raise ConnectionError(f"The supplier of {product} hung up.")


@job("restock", queue="suppliers")
def restock(product: str) -> None:
    """It holds no thread while it waits. Stop the demo at any point, and it goes on from there."""
    crates = steps.run("order crates", random.randint, 30, 50)
    steps.sleep("wait for the van", timedelta(minutes=1))
    steps.batch("unpack", (unpack.prepare(product=product, crate=n) for n in range(crates)))


@job("unpack", queue="warehouse", concurrency=Concurrency(2))
def unpack(product: str, crate: int) -> None:
    """Slow, and two at a time, so that there is time to watch its batch move."""
    time.sleep(random.uniform(1, 2))
