from django.db import transaction

from example_project.shop.jobs import confirm
from example_project.shop.models import Order, Product


def place(product: Product, quantity: int, email: str = "") -> Order:
    # One commit holds the order and its job, or neither. No crash can come between them.
    with transaction.atomic():
        order = Order.objects.create(
            product=product, quantity=quantity, email=email, total=product.price * quantity
        )
        confirm.enqueue(order_id=order.pk)
    return order
