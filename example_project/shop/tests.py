"""Run these with `python manage.py test example_project`. They need no runner."""

import socket
from datetime import timedelta
from decimal import Decimal
from unittest import mock
from uuid import uuid4

from django.contrib.auth.models import User
from django.core import mail
from django.core.cache import cache
from django.test import TestCase, override_settings
from django.utils import timezone

from example_project.shop import carrier, orders
from example_project.shop.jobs import book_shipment, confirm, nightly_report
from example_project.shop.models import DailyReport, Order, Product, Receipt, Shipment
from example_project.shop.tasks import email_receipt
from porch_django import flags
from porch_django.jobs import GiveUp, retry
from porch_django.models import Job
from porch_django.testing import drain, enqueued, override_flags


class ShopTestCase(TestCase):
    @classmethod
    def setUpTestData(cls):
        cls.mug = Product.objects.create(
            slug="mug", name="Mug", price=Decimal("12.50"), grams=300, staff_pick=True
        )

    def setUp(self):
        cache.clear()

    def check_out(self, **changes):
        form = {"product": "mug", "price-mug": "12.50", "quantity": 1, "token": uuid4()}
        return self.client.post("/", form | changes)


class OrderTests(ShopTestCase):
    def test_an_order_is_confirmed_by_its_job(self):
        page = self.check_out(quantity=2).url
        self.assertEqual(enqueued(confirm), [{"order_id": Order.objects.get().pk}])
        self.assertNotContains(self.client.get(page), "Receipt R-")
        drain()
        self.assertContains(self.client.get(page), f"Receipt {Receipt.objects.get()}")

    def test_the_receipt_is_mailed(self):
        orders.place(self.mug, 2, "shopper@example.com")
        drain()
        [message] = mail.outbox
        self.assertEqual(message.to, ["shopper@example.com"])
        self.assertIn("$25.00", message.body)

    def test_calls_to_the_carrier_are_spread_out(self):
        for _ in range(20):
            orders.place(self.mug, 1)
        drain()
        self.assertLess(Shipment.objects.count(), 20)
        drain(until=timezone.now() + timedelta(minutes=1))
        self.assertEqual(Shipment.objects.count(), 20)

    def test_a_product_without_a_weight_cannot_be_shipped(self):
        Product.objects.update(grams=None)
        orders.place(self.mug, 1)
        with self.assertLogs("porch_django"), self.assertRaisesMessage(GiveUp, "has no weight"):
            drain()

    def test_a_refused_booking_shows_as_a_delay_until_it_is_retried(self):
        order = orders.place(self.mug, 1)
        refusal = mock.patch.object(carrier, "book", side_effect=ValueError("No such street"))
        with refusal, self.assertLogs("porch_django"):
            drain(raise_errors=False)
        self.assertEqual(Order.objects.get().shipping_problem, "ValueError: No such street")
        self.assertContains(self.client.get(order.get_absolute_url()), "Shipment delayed")
        retry(Job.objects.get().pk)
        drain(until=timezone.now() + timedelta(minutes=1))
        self.assertContains(self.client.get(order.get_absolute_url()), "Shipment booked")
        self.assertEqual(Order.objects.get().shipping_problem, "")

    def test_a_booking_is_retried_when_the_carrier_is_out_of_reach(self):
        orders.place(self.mug, 1)
        errors = ConnectionError, TimeoutError, socket.gaierror
        outage = mock.patch.object(carrier, "book", side_effect=[*errors, "PARCEL-1"])
        with outage, self.assertLogs("porch_django"):
            drain(until=timezone.now() + timedelta(hours=1), raise_errors=False)
        self.assertEqual(Shipment.objects.get().tracking_code, "PARCEL-1")

    def test_an_outage_shows_as_a_delay_only_once_the_attempts_are_spent(self):
        orders.place(self.mug, 1)
        outage = mock.patch.object(carrier, "book", side_effect=ConnectionError("No route"))
        with outage, self.assertLogs("porch_django"):
            drain(until=timezone.now() + timedelta(minutes=1), raise_errors=False)
            self.assertEqual(Order.objects.get().shipping_problem, "")
            drain(until=timezone.now() + timedelta(days=1), raise_errors=False)
        self.assertEqual(Order.objects.get().shipping_problem, "ConnectionError: No route")

    def test_the_jobs_of_a_deleted_order_end(self):
        for handler in confirm, book_shipment, email_receipt:
            handler.enqueue(order_id=404)
        self.assertEqual(drain(), 3)
        self.assertFalse(Job.objects.exists())

    def test_the_nightly_report_sums_up_every_day_that_it_missed(self):
        for days_ago, quantity in (3, 2), (1, 4), (0, 1):
            order = orders.place(self.mug, quantity)
            order.placed_at -= timedelta(days=days_ago)
            order.save()
        nightly_report()
        nightly_report()
        reports = DailyReport.objects.order_by("day").values_list("orders", "revenue")
        self.assertEqual(list(reports), [(1, 25), (0, 0), (1, 50)])


class StorefrontTests(ShopTestCase):
    def test_the_banner_follows_its_flag(self):
        self.assertNotIn("X-Store-Banner", self.client.get("/"))
        with override_flags({"banner": True}):
            response = self.client.get("/")
        self.assertContains(response, response["X-Store-Banner"])

    def test_a_rollout_reaches_some_visitors_and_stays_with_them(self):
        visitors = [self.client_class() for _ in range(40)]
        for name, text in [("staff-picks", b"Staff pick"), ("banner", b"Free shipping")]:
            with self.subTest(name):
                flags.set(name, True, percent=50)
                first, second = ([text in v.get("/").content for v in visitors] for _ in range(2))
                self.assertEqual(set(first), {True, False})
                self.assertEqual(first, second)

    @override_settings(PORCH={"FLAG_REFRESH": None})
    def test_a_warm_storefront_makes_no_query(self):
        self.client.get("/")
        with self.assertNumQueries(0):
            self.assertContains(self.client.get("/"), "Mug")

    def test_a_bad_order_says_what_is_wrong(self):
        for changes, reason in [
            ({"email": "nowhere"}, "Enter a valid email address"),
            ({"quantity": ""}, "Quantity: This field is required"),
            ({"product": "hat"}, "not on sale"),
        ]:
            with self.subTest(reason):
                self.assertContains(self.check_out(**changes), reason, status_code=400)
        self.assertFalse(Order.objects.exists())

    def test_a_price_that_changed_with_no_signal_is_shown_before_it_is_billed(self):
        self.client.get("/")
        Product.objects.update(price=19)
        self.assertContains(self.check_out(), 'name="price-mug" value="19.00"', status_code=400)
        self.assertFalse(Order.objects.exists())

    def test_one_page_makes_a_second_order_only_for_other_choices(self):
        token = uuid4()
        first, again, other = (self.check_out(token=token, quantity=n).url for n in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertEqual(len(enqueued(confirm)), 2)

    def test_a_long_catalog_comes_in_pages(self):
        Product.objects.bulk_create(Product(slug=f"p{n}", name="P", price=1) for n in range(25))
        self.assertContains(self.client.get("/"), 'type="radio"', count=24)
        self.assertContains(self.client.get("/?page=2"), 'type="radio"', count=2)


class AdminTests(ShopTestCase):
    def setUp(self):
        self.client.force_login(User.objects.create_superuser("admin"))

    def test_an_order_cannot_be_added_without_its_job(self):
        self.assertEqual(self.client.get("/admin/shop/order/add/").status_code, 403)

    def test_a_price_cannot_be_negative(self):
        hat = {"slug": "hat", "name": "Hat", "price": "-5"}
        self.assertContains(self.client.post("/admin/shop/product/add/", hat), "or equal to 0")

    def test_two_slugs_cannot_differ_only_in_case(self):
        other = {"slug": "Mug", "name": "Other mug", "price": "5"}
        self.assertContains(self.client.post("/admin/shop/product/add/", other), "already exists")

    def test_an_order_keeps_what_was_agreed(self):
        order = orders.place(self.mug, 2)
        changes = {"product": self.mug.pk, "quantity": 5, "total": 25, "email": "new@example.com"}
        self.client.post(f"/admin/shop/order/{order.pk}/change/", changes)
        order.refresh_from_db()
        self.assertEqual((order.quantity, order.total, order.email), (2, 25, "new@example.com"))


@override_settings(SHOP_API_TOKEN="token")
class ApiTests(ShopTestCase):
    def post(self, path, body, token="token"):
        headers = {"Authorization": f"Bearer {token}"}
        return self.client.post(path, body, content_type="application/json", headers=headers)

    def test_an_order_leaves_a_pending_job(self):
        response = self.post("/orders", {"product": " Mug ", "quantity": "2"})
        self.assertEqual((response.status_code, response.json()["total"]), (201, "25.00"))
        jobs = self.client.get("/jobs", headers={"Authorization": "Bearer token"})
        self.assertEqual(jobs.json(), {"pending": 1})

    def test_every_route_needs_the_token(self):
        self.assertEqual(self.client.get("/jobs").status_code, 401)
        self.assertEqual(self.post("/orders", {"product": "mug"}, "wrong").status_code, 401)
        self.assertEqual(self.post("/flags/banner", {"on": True}, "").status_code, 401)

    def test_bad_input_gets_the_reason(self):
        for path, body, reason in [
            ("/orders", "{", "not JSON"),
            ("/orders", "[]", "JSON object"),
            ("/orders", {}, "product: This field is required"),
            ("/orders", {"product": "hat"}, "These are: mug"),
            ("/orders", {"product": "mug", "quantity": None}, "quantity: This field is required"),
            ("/orders", {"product": "mug", "quantity": 0}, "quantity:"),
            ("/orders", {"product": "mug", "qty": 2}, "no key 'qty'"),
            ("/flags/banner", {"on": "off"}, "true"),
            ("/flags/banner", {"on": True, "percent": 250}, "100"),
            ("/flags/two words", {"on": True}, "name"),
        ]:
            with self.subTest(path=path, body=body):
                self.assertContains(self.post(path, body), reason, status_code=400)
        self.assertEqual(enqueued(confirm), [])
