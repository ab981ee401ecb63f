"""`runjobs` beside django-extensions' command of that name, and the shop's own checks."""

import pytest

ORDER = """
from example_project.shop import catalog, orders
orders.place(catalog.products()[0], 1, "shopper@example.com")
"""


def test_runjobs_runs_porchs_jobs_and_hourly_runs_django_extensions(shop):
    shop.run("shell", "-c", ORDER)
    assert "Hourly job for example_project.shop" in shop.run("runjobs", "hourly")
    assert shop.receipts() == []

    assert "Hourly job" not in shop.run("runjobs", "--once")
    assert shop.receipts() == [1]
    [mail] = (shop.folder / "mail").iterdir()
    assert "To: shopper@example.com" in mail.read_text()


def test_listed_second_a_check_names_the_fix_and_porch_run_still_works(shop):
    shop.run("shell", "-c", ORDER)
    output = shop.run("porch", "run", "--once", PORCH_LISTED_LAST=1)
    assert "porch.W003" in output
    assert "List 'porch_django' before 'django_extensions'" in output
    assert shop.receipts() == [1]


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
