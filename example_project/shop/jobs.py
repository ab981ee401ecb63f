import logging
from datetime import timedelta

from django.db import OperationalError, transaction
from django.db.models import Count, Min, Sum
from django.utils import timezone

from example_project.shop import carrier
from example_project.shop.models import DailyReport, Order, Receipt, Shipment
from example_project.shop.tasks import email_receipt
from porch_django.jobs import GiveUp, Rate, current, job

logger = logging.getLogger(__name__)


@job("confirm", atomic=True)
def confirm(order_id: int) -> None:
    """With atomic=True, the receipt and the jobs that follow it are written exactly once."""
    order = Order.objects.filter(pk=order_id).first()
    if order is None:
        return  # It was deleted while this job waited, and no retry would bring it back.
    receipt = Receipt.objects.create(order=order)
    book_shipment.enqueue(order_id=order_id)
    if order.email:
        email_receipt.enqueue(order_id=order_id)
    transaction.on_commit(lambda: logger.info("Confirmed order %d: receipt %s.", order_id, receipt))


@job("shipment_failed")
def shipment_failed(order_id: int) -> None:
    """Follows a booking that has failed for good, even one whose process kept dying."""
    unshipped = Order.objects.filter(pk=order_id, shipment=None)
    unshipped.update(shipping_problem=str(current().cause))


@job(
    "book_shipment",
    queue="carrier",
    rate=Rate(2, per=1),
    timeout=30,
    retry_on=(OSError, OperationalError),  # Outages pass. A refusal would only be repeated.
    on_failure=shipment_failed,
)
def book_shipment(order_id: int) -> None:
    """The carrier allows two calls a second, however many runners we have.

    No transaction covers a call to another service, so this may run twice and is safe to repeat.
    """
    order = Order.objects.select_related("product").filter(pk=order_id).first()
    if order is None:
        return
    if order.product.grams is None:
        raise GiveUp(f"{order.product} has no weight. Enter one under Products, then retry.")
    code = carrier.book(idempotency_key=order.reference, grams=order.product.grams * order.quantity)
    Shipment.objects.get_or_create(order=order, defaults={"tracking_code": code})
    Order.objects.filter(pk=order_id).exclude(shipping_problem="").update(shipping_problem="")


@job("nightly_report", cron="15 2 * * *")
def nightly_report() -> None:
    """After downtime a schedule runs once, not once for each night. So this fills every gap."""
    today = timezone.localdate()
    reported = set(DailyReport.objects.values_list("day", flat=True))
    first_order = Order.objects.aggregate(at=Min("placed_at"))["at"] or timezone.now()
    opened = min(today - timedelta(days=1), timezone.localdate(first_order), *reported)
    days = {opened + timedelta(days=n) for n in range((today - opened).days)}
    for day in sorted(days - reported):
        sales = Order.objects.filter(placed_at__date=day).aggregate(
            orders=Count("pk"), revenue=Sum("total", default=0)
        )
        DailyReport.objects.get_or_create(day=day, defaults=sales)
