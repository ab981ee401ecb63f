"""The demo, as a person meets it."""

import os
import shutil

import pytest

pytestmark = pytest.mark.browser


@pytest.fixture
def page(shop):
    if not (os.environ.get("CI") or shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright  # noqa: PLC0415 (not in the test extra)

    shop.demo()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_context(base_url=shop.url).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("response", lambda r: "/static/" in r.url and r.status >= 400 and errors.append(r))
        yield page
        browser.close()
    assert errors == []


def log_in(page, shop, path):
    page.goto(path)
    page.get_by_label("Username").fill(shop.login[0])
    page.get_by_label("Password:").fill(shop.login[1])
    page.get_by_role("button", name="Log in").click()


def test_the_admins_switch_changes_the_shop(page, shop):
    storefront = page.context.new_page()
    log_in(page, shop, "/admin/porch/flag/")
    for on in (True, False):
        page.get_by_role("switch", name="banner", checked=not on).click()
        page.get_by_role("switch", name="banner", checked=on).wait_for()
        storefront.goto("/")
        assert storefront.get_by_text("Free shipping").is_visible() == on


def test_a_shopper_watches_the_confirmation_arrive(page, shop):
    shop.run("porch", "pause", "default", DJANGO_SETTINGS_MODULE=None)
    page.goto("/")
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
