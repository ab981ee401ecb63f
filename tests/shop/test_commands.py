"""`runjobs` beside django-extensions' command of that name, and the shop's own checks."""

import pytest

ORDER = """
from example_project.shop import catalog, orders
orders.place(catalog.page().products[0], 1, "shopper@example.com")
"""
OLD_SLUGS = """
from django.core.management import call_command
call_command("migrate", "shop", "0002")
Product.objects.filter(slug="lantern").update(slug="Mug")
Product.objects.filter(slug="blanket").update(slug="Blanket")
call_command("migrate")
"""


@pytest.mark.parametrize("last", [None, 1], ids=["porch first", "porch last"])
def test_runjobs_runs_porchs_jobs_and_hourly_runs_django_extensions(shop, last):
    shop.run("shell", "-c", ORDER)
    hourly = shop.run("runjobs", "hourly", PORCH_LISTED_LAST=last)
    assert "Hourly job for example_project.shop" in hourly
    assert shop.receipts() == []

    output = shop.run("runjobs", "--once", PORCH_LISTED_LAST=last)
    assert "Hourly job" not in output
    assert "WARNINGS" not in output
    assert shop.receipts() == [1]
    [mail] = (shop.folder / "mail").iterdir()
    assert "To: shopper@example.com" in mail.read_text()


@pytest.mark.slow
def test_django_extensions_can_still_list_its_jobs(shop):
    assert "cache_cleanup" in shop.run("runjobs", "--list")


@pytest.mark.slow
def test_the_shop_has_no_warning_and_no_missing_migration(shop):
    assert "no issues" in shop.run("check", "--fail-level=WARNING", DJANGO_SETTINGS_MODULE=None)
    assert "No changes" in shop.run("makemigrations", "--check", "shop")


@pytest.mark.slow
def test_the_shops_own_tests_pass(new_shop):
    output = new_shop.run("test", "example_project", DJANGO_SETTINGS_MODULE=None)
    assert "\nOK\n" in output
    assert "Ran 0 tests" not in output


@pytest.mark.slow
def test_an_older_shops_slugs_are_put_in_lower_case_and_kept_apart(shop):
    shop.run("shell", "-c", OLD_SLUGS)
    assert shop.column("SELECT slug FROM shop_product WHERE id <= 3 ORDER BY id") == [
        "mug-1",
        "mug",
        "blanket",
    ]
