import pytest
from django.contrib.auth.models import User

from porch_django import flags
from porch_django.models import Flag
from tests.browser import chromium
from tests.flags.helpers import LIST

pytestmark = [pytest.mark.browser, pytest.mark.django_db(transaction=True)]

REFUSED = "changed after your page was loaded"
PAGE = f"{LIST}detail/?name=banner"


@pytest.fixture
def tab(live_server, admin_client, monkeypatch):
    """Open an address in a new tab."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop here.
    session = {"name": "sessionid", "value": admin_client.session.session_key}
    with chromium() as browser:
        context = browser.new_context(base_url=live_server.url)
        context.add_cookies([{**session, "url": live_server.url}])

        def open_tab(address):
            page = context.new_page()
            page.goto(address)
            return page

        yield open_tab


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).last.click()
    return page.locator("body").inner_text()


def form():
    return f"{LIST}{Flag.objects.get().pk}/change/"


def test_the_switch_works_from_the_keyboard_on_a_narrow_screen(tab):
    flags.set("a-long-name." * 8, False, percent=100)
    page = tab(LIST)
    page.set_viewport_size({"width": 360, "height": 700})
    with page.expect_navigation():
        page.get_by_role("switch").press("Space")
    assert page.get_by_role("switch").is_checked()
    assert page.locator(".flag-list").bounding_box()["width"] <= 360
    assert flags.is_on("a-long-name." * 8)


def test_two_tabs_do_not_undo_each_other(tab):
    Flag.objects.create(name="banner", on=1, percent=10, actors=["104"], description="One\nTwo")
    first, second = tab(form()), tab(form())
    first.get_by_label("Users").fill("104, 105")
    first.get_by_label("Description").fill("Three")
    press(first, "Save")
    second.get_by_label("Users").fill("104, 106")
    assert REFUSED in press(second, "Save")
    assert second.locator("[role=alert] ins").all_inner_texts() == ["Three", "105"]
    assert second.get_by_label("Users").input_value() == "104, 105, 106"
    assert "was changed" in press(second, "Save")
    assert Flag.objects.values_list("actors", "description").get() == (
        ["104", "105", "106"],
        "Three",
    )

    first, second, switch = tab(form()), tab(form()), tab(LIST)
    first.get_by_label("Percentage").fill("")
    press(first, "Save")
    second.get_by_label("Users").fill("")
    assert REFUSED in press(second, "Save")
    assert "On for nobody" in press(second, "Save")
    assert "is now off" in press(switch, "banner", "switch")

    restore, delete = tab(PAGE), tab(form().replace("change", "delete"))
    assert "was deleted" in press(delete, "Yes, delete")
    assert REFUSED in press(switch, "banner", "switch")
    assert REFUSED in press(restore, "Restore: on for 10% and 1 user")
    assert not Flag.objects.exists()


def test_going_back_to_a_form_does_not_undo_a_switch(tab):
    flags.set("banner", False)
    page = tab(form())
    page.get_by_label("On", exact=True).check()
    press(page, "Save")
    flags.set("banner", False)
    page.go_back(wait_until="load")
    press(page, "Save")
    assert not flags.is_on("banner")


def test_users_go_by_name_and_the_history_of_a_deleted_flag_shows_each_difference(tab):
    ada = User.objects.create(username="ada", email="ada@example.com")
    Flag.objects.create(name="banner", on=1, actors=list(range(1000, 1100)), description="Old")
    page = tab(form())
    users = page.get_by_label("Users")
    users.fill(users.input_value().replace("1077", "['Ada@example.com']"))
    page.get_by_label("Description").fill("New")
    label = f"ada (auth.user:{ada.pk})"
    press(page, "Save")
    page.goto(PAGE)
    assert label in page.locator(".flag-actors").text_content()
    press(page, "Delete", "link")
    press(page, "Yes, delete")
    press(page, "1 deleted flag", "link")
    press(page, "banner", "link")
    edit = page.locator(".flag-history tbody tr").nth(1)
    assert edit.locator("del").all_inner_texts() == ["Old", "1077"]
    assert edit.locator("ins").all_inner_texts() == ["New", label]
    with page.expect_navigation():
        edit.get_by_role("button").last.click()
    assert flags.is_on("banner", ada) and Flag.objects.get().description == "New"
