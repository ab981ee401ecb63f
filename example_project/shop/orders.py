from uuid import UUID, uuid4

from django.db import transaction

from example_project.shop.jobs import confirm
from example_project.shop.models import Order, Product


def place(product: Product, quantity: int, email: str = "", reference: UUID | None = None) -> Order:
    """A second call with the same reference returns the first one's order."""
    total = product.price * quantity
    # One commit holds the order and its job, or neither. No crash can come between them.
    with transaction.atomic():
        order, is_new = Order.objects.get_or_create(
            reference=reference or uuid4(),
            defaults={"product": product, "quantity": quantity, "email": email, "total": total},
        )
        if is_new:
            confirm.enqueue(order_id=order.pk)
    return order
