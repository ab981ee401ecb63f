"""The demo, as a person meets it."""

import pytest

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def shop(shared_shop):
    shared_shop.demo()
    return shared_shop


def test_the_admins_switch_changes_the_shop(page, shop):
    storefront = page.context.new_page()
    shop.log_in(page, "/admin/porch/flag/")
    for on in (True, False):
        page.get_by_role("switch", name="banner", checked=not on).click()
        page.get_by_role("switch", name="banner", checked=on).wait_for()
        storefront.goto(shop.url)
        assert storefront.get_by_text("Free shipping").is_visible() == on


def test_a_shopper_watches_the_confirmation_arrive(page, shop):
    shop.run("porch", "pause", "default", DJANGO_SETTINGS_MODULE=None)
    page.goto(shop.url)
    page.get_by_text("Wool blanket").click()
    page.get_by_label("Quantity").fill("2")
    page.get_by_role("button", name="Place order").click()
    page.get_by_text("Waiting for a runner").wait_for()
    assert page.get_by_text("$178.00").is_visible()

    page.evaluate("window.neverReloaded = true")
    shop.run("porch", "resume", "default", DJANGO_SETTINGS_MODULE=None)
    page.get_by_text("Receipt R-00001").wait_for()
    page.get_by_text("Tracking code").wait_for()
    assert page.evaluate("window.neverReloaded")
