import shutil

import pytest

from porch_django import flags

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True)]


def test_the_switch_works_from_the_keyboard_on_a_narrow_screen(live_server, admin_client):
    from playwright.sync_api import expect, sync_playwright  # noqa: PLC0415 (only in the dev extra)

    flags.set("a-long-name." * 8, False, percent=100)
    session = {"name": "sessionid", "value": admin_client.session.session_key}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.context.add_cookies([{**session, "url": live_server.url}])
        page.goto(f"{live_server.url}/admin/porch/flag/")
        page.get_by_role("switch").press("Space")
        expect(page.get_by_role("switch")).to_be_checked()
        assert page.locator(".flag-list").bounding_box()["width"] <= 360
    assert flags.is_on("a-long-name." * 8)
