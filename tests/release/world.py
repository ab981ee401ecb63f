"""What the manual's examples take for granted: a small shop, and the services that it calls.

Names from porch, Django or Python don't belong here. A page has to import those.
"""

from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

from django.contrib.admin import AdminSite
from django.contrib.auth.models import User
from django.db import connection, models
from django.test import RequestFactory

from porch_django.jobs import job


class Row(models.Model):
    class Meta:
        abstract = True
        app_label = "shop"

    def __str__(self):
        return str(self.pk)


class Order(Row):
    email = models.EmailField()
    is_paid = models.BooleanField(default=True)
    problem = models.TextField()


class Line(Row):
    order = models.ForeignKey(Order, models.CASCADE)


class Receipt(Row):
    order = models.ForeignKey(Order, models.CASCADE)


class Product(Row):
    pass


class Album(Row):
    owner = models.ForeignKey(User, models.CASCADE)
    batch_id = models.CharField(max_length=32, default="0" * 32)


class Photo(Row):
    album = models.ForeignKey(Album, models.CASCADE, related_name="photos")


class Folder(Row):
    parent = models.ForeignKey("self", models.CASCADE, null=True)


def service(*calls, mock=Mock):
    return SimpleNamespace(**{call: mock(return_value="done") for call in calls})


# No example may reach the network.
MODULES = {"httpx": SimpleNamespace(AsyncClient=lambda: service("post", mock=AsyncMock))}


def build():
    """Makes the tables, with a row in each, and returns the names that a page may use."""
    tables = Row.__subclasses__()
    with connection.schema_editor() as editor:
        for table in tables:
            editor.create_model(table)
    request = RequestFactory().get("/")
    request.user = user = User.objects.create(username="reader")
    order, album = Order.objects.create(), Album.objects.create(owner=user)
    Line.objects.create(order=order)
    Photo.objects.create(album=album)

    @job("shop.confirm")
    def confirm(order_id):
        Receipt.objects.create(order_id=order_id)

    def place_order():
        order = Order.objects.create()
        confirm.enqueue(order.pk)
        return order

    return {table.__name__: table for table in tables} | {
        "request": request,
        "user": user,
        "testers": [user],
        "customer": SimpleNamespace(pk=7, tz="Europe/Paris"),
        "order": order,
        "album": album,
        "confirm": confirm,
        "place_order": place_order,
        "import_products": Mock(),
        "record_payment": Mock(return_value=None),
        "MyAdminSite": AdminSite,
        "SENTRY_DSN": None,
        "carrier": SimpleNamespace(book=Mock(return_value=SimpleNamespace(status_code=200))),
        "mail": service("send", "ask"),
        "payments": service("charge"),
        "warehouse": service("export", "pick"),
        "remote": service("sign_in", "push", mock=AsyncMock),
    }
