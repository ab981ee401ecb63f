import random
import time

from porch_django.jobs import current, job


@job("ask_supplier", queue="suppliers")
def ask_supplier(product: str) -> None:
    """A flaky job: the pretend supplier is slow, and answers only the third call."""
    time.sleep(random.uniform(0.1, 0.8))
    if current().attempt < 3:
        raise ConnectionError(f"The supplier of {product} hung up.")
