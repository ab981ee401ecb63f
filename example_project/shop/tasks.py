"""Django's own task API. Nothing here names porch: the TASKS setting does."""

from django.core.mail import send_mail

from example_project.shop.models import Receipt

try:
    from django.tasks import task
except ImportError:  # Before Django 6.0.
    from django_tasks import task  # type: ignore[assignment, import-not-found, no-redef, unused-ignore]


@task(queue_name="mail")
def email_receipt(order_id: int) -> None:
    receipt = Receipt.objects.select_related("order__product").filter(order_id=order_id).first()
    if receipt is None:
        return  # Its order was deleted.
    order = receipt.order
    send_mail(
        subject=f"Your receipt {receipt}",
        message=f"Thank you for ordering {order.quantity} x {order.product}: ${order.total}.",
        from_email=None,
        recipient_list=[order.email],
    )
