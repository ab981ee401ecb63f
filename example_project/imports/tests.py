from decimal import Decimal
from pathlib import Path
from unittest import mock

from django.contrib.auth.models import Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import TestCase
from django.test.utils import CaptureQueriesContext

from example_project.imports import jobs
from example_project.imports.forms import RowForm
from example_project.imports.models import ProductImport, Row
from example_project.shop.models import Product
from porch_django.jobs import Batch, BatchStatus, GiveUp
from porch_django.testing import drain

ADD = "/admin/imports/productimport/add/"


class PriceTests(TestCase):
    def form(self, price):
        return RowForm({"slug": "mug", "name": "Mug", "price": price})

    def test_a_price_is_read_as_it_was_meant(self):
        for price, spellings in {
            "14": ["14", "14.00", "14,0", "$14", "014"],
            "14.50": ["14.5", "14,50", "14.5000", "$ 14.50", "14,50 USD"],
            "0.50": ["0.5", "0,500", ".50", "$.5", ",50"],
            "1234.50": ["1234.5", "1,234.50", "1.234,50", "1 234,50", "1'234.50", "1,234.500"],
            "1234": ["1 234", "1,234.00", "1.234,00"],
        }.items():
            for text in spellings:
                with self.subTest(text):
                    form = self.form(text)
                    self.assertEqual(form.errors, {})
                    self.assertEqual(form.instance.price, Decimal(price))

    def test_a_doubtful_price_is_refused_with_the_cause(self):
        for cause, spellings in {
            "thousands or decimals": ["1,234", "1.234", "14.500", "$1,000", "001,500"],
            "amount of dollars": ["€14", "-14", "(14)", "14 50", "1,23.50", "1.234.50", "NaN", "."],
            "2 decimal places": ["0.125", "14.4999"],
            "Scientific notation": ["1.25E+03"],
            "6 digits": ["1,000,000"],
        }.items():
            for text in spellings:
                with self.subTest(text):
                    self.assertIn(cause, self.form(text).reason())


class ImportTests(TestCase):
    def setUp(self):
        self.staff = User.objects.create_user("staff", is_staff=True)
        needed = ["add_productimport", "add_product", "change_product"]
        self.staff.user_permissions.set(Permission.objects.filter(codename__in=needed))
        self.client.force_login(self.staff)

    def upload(self, content):
        data = content.encode() if isinstance(content, str) else content
        return self.client.post(ADD, {"file": SimpleUploadedFile("products.csv", data)})

    def summary(self, content):
        page = self.upload(content).url
        drain()
        return self.client.get(page)

    def test_the_sample_is_imported(self):
        page = self.summary((Path(__file__).parent / "sample.csv").read_bytes())
        self.assertContains(page, "5 added, 0 updated, 0 refused.")
        self.assertContains(page, "Finished")

    def test_files_as_spreadsheets_save_them_give_the_same_product(self):
        for content in [
            "\ufeffslug,name,price\r\ncafe,Café,14.50\r\n",
            'slug,name,price\rcafe,Café,"14,50"',
            "sep=;\nPrices, spring;;\n\nPRICE; Name ;Slug\n;;\n14,50;Café;Cafe\n \n",
            "slug\tname\tprice\t\ncafe\tCafé\t14,50\xa0\t\n",
            "slug\tname\tprice\r\ncafe\tCafé\t14,50\r\n".encode("utf-16"),
        ]:
            with self.subTest(content):
                Product.objects.all().delete()
                self.assertContains(self.summary(content), "1 added, 0 updated, 0 refused.")
                product = Product.objects.values_list("slug", "name", "price").get()
                self.assertEqual(product, ("cafe", "Café", Decimal("14.50")))

    def test_a_known_product_keeps_what_the_row_leaves_out(self):
        Product.objects.create(slug="mug", name="Mug", price=1, grams=300, blurb="Blue.")
        page = self.summary("slug,name,price,grams,colour\nMUG,Big mug,2,,red")
        self.assertContains(page, "0 added, 1 updated")
        self.assertContains(page, "ignored: colour")
        product = Product.objects.values_list("name", "price", "grams", "blurb").get()
        self.assertEqual(product, ("Big mug", 2, 300, "Blue."))

    def test_more_rows_take_no_more_queries(self):
        def queries(count, price):
            rows = (f"item-{count}-{n},Item,{price}" for n in range(count))
            self.upload("\n".join(["slug,name,price", *rows]))
            with CaptureQueriesContext(connection) as captured:
                jobs.import_rows(ProductImport.objects.latest("pk").pk, 1, count + 1)
            return len(captured)

        for price in (1, 2):  # Added, and then updated.
            self.assertEqual(queries(50, price), queries(2, price))
            self.assertEqual(Product.objects.filter(price=price).count(), 52)

    def test_a_bad_row_is_refused_alone(self):
        rows = [
            ("good,Good,1,250 g,", ""),
            ("good,Good,1,250 g,", ""),
            ("shifted,Shifted,14,50,,", "don't line up"),
            ("shifted,Shifted,14,50,250", "don't line up"),
            ("short,Short,14,50", "don't line up"),
            ("twice,Twice,1,,", "Rows 7 and 8 differ"),
            ("Twice,Twice,2,,", "Rows 7 and 8 differ"),
            ("free,Free,,,", "The price is empty"),
            ("light,Light,1,2.5,", "whole number"),
            ("heavy,Heavy,1,2 kg,", "a number of grams"),
            (f"long,{'o' * 81},1,,", "at most 80 characters"),
        ]
        page = self.summary("\n".join(["slug,name,price,grams,", *(r for r, _ in rows)]))
        self.assertContains(page, "1 added, 1 updated, 9 refused.")
        self.assertEqual(Product.objects.get().grams, 250)
        for row, (_, cause) in zip(Row.objects.order_by("number"), rows, strict=True):
            self.assertIn(cause, row.reason)

    def test_a_bad_file_is_refused_whole(self):
        header = "slug,name,price\n"
        for cause, content in [
            ("CSV UTF-8", f"{header}cafe,Café,1".encode("cp1252")),
            ("CSV UTF-8", f"{header}mug,Mug,1".encode("utf-16-le")),
            ("No column is named “price”", "slug;name;cost\nmug;Mug;1"),
            ("More than one column is named “price”", "slug,name,price,Price\nmug,Mug,1,2"),
            ("quotes in row 3", f'{header}mug,Mug,1\nhat,"Hat,2\ncap,Cap,3'),
            ("no products", header),
            ("more than 20,000 rows", header + "mug,Mug,1\n" * 20_001),
            ("over 5 MB", header + " " * 5 * 2**20),
        ]:
            with self.subTest(cause):
                self.assertContains(self.upload(content), cause)
        self.assertFalse(ProductImport.objects.exists())

    def test_an_import_whose_job_failed_says_so_and_can_go_on(self):
        page = self.upload("slug,name,price\nmug,Mug,1").url
        with (
            mock.patch.object(jobs, "_import", side_effect=GiveUp),
            self.assertLogs("porch_django"),
        ):
            drain(raise_errors=False)
        self.assertContains(self.client.get(page), "Stopped")
        Batch.get(ProductImport.objects.get().batch_id).retry()
        drain()
        self.assertContains(self.client.get(page), "Finished")

    def test_a_discarded_import_counts_on_until_its_running_jobs_end(self):
        page = self.upload("slug,name,price\nmug,Mug,1").url
        stopping = BatchStatus("discarded", 1, pending=1, succeeded=0, failed=0, discarded=0)
        with mock.patch.object(Batch, "status", return_value=stopping):
            self.assertContains(self.client.get(page), "<h2 data-pending>Stopped")
        Batch.get(ProductImport.objects.get().batch_id).discard()
        self.assertContains(self.client.get(page), "<h2>Stopped")

    def test_it_takes_permission_to_change_products(self):
        self.staff.user_permissions.remove(Permission.objects.get(codename="change_product"))
        self.assertEqual(self.upload("slug,name,price\nmug,Mug,1").status_code, 403)
