"""Shoppers and staff, in Chromium, against two gunicorn workers."""

from concurrent.futures import ThreadPoolExecutor
from urllib.request import Request, urlopen

import pytest

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def shop(shared_shop):
    """Each test has a product of its own, and leaves no runner running."""
    shared_shop.gunicorn("--threads=4")  # Chromium's spare connections would tie up sync workers.
    return shared_shop


@pytest.fixture
def staff(page):
    """Another tab of the same browser."""
    return page.context.new_page()


def place_order(page, product=None):
    if product:
        page.get_by_text(product, exact=True).click()
    page.get_by_role("button", name="Place order").click()


def totals(shop, slug):
    product = f"SELECT id FROM shop_product WHERE slug = '{slug}'"
    return shop.column(f"SELECT total FROM shop_order WHERE product_id = ({product})")


def test_nobody_is_billed_a_price_that_they_did_not_see(shop, page, staff):
    shop.log_in(staff, "/admin/shop/product/2/change/")
    assert all("$14.00" in text for text in shop.ask_until_both_workers_answer())
    page.goto(shop.url)
    staff.get_by_label("Price").fill("19")
    staff.get_by_role("button", name="Save", exact=True).click()
    staff.get_by_text("was changed successfully").wait_for()
    assert all("$19.00" in text for text in shop.ask_until_both_workers_answer())

    place_order(page, "Enamel mug")
    assert "now costs $19.00" in page.get_by_role("alert").inner_text()
    assert totals(shop, "mug") == []
    place_order(page)
    page.get_by_text("Thank you").wait_for()
    assert totals(shop, "mug") == [19]


def test_a_form_that_is_sent_many_times_at_once_makes_one_order(shop, page):
    page.goto(shop.url)
    page.get_by_text("Wool blanket").click()
    body = page.evaluate("new URLSearchParams(new FormData(document.forms[0])).toString()")
    cookies = "; ".join(f"{c['name']}={c['value']}" for c in page.context.cookies())

    def send(_):
        with urlopen(Request(shop.url, body.encode(), {"Cookie": cookies}), timeout=60) as response:
            return response.url

    with ThreadPoolExecutor(8) as pool:
        [address] = set(pool.map(send, range(8)))
    page.get_by_role("button", name="Place order").dblclick()
    page.wait_for_url(address)
    assert totals(shop, "blanket") == [89]

    page.get_by_text("Back to the shop").click()
    place_order(page, "Wool blanket")
    page.get_by_text("Thank you").wait_for()
    assert totals(shop, "blanket") == [89, 89]


def test_an_empty_quantity_gets_a_message(shop, page):
    page.goto(shop.url)
    page.get_by_label("Quantity").fill("")
    assert page.get_by_label("Quantity").evaluate("input => input.validity.valueMissing")
    page.evaluate("document.forms[0].noValidate = true")
    place_order(page, "Clay planter")
    assert page.get_by_role("alert").inner_text() == "Quantity: This field is required."
    assert page.get_by_label("Quantity").input_value() == ""
    assert shop.request("/orders", {"product": "planter", "quantity": None}).status == 400
    assert totals(shop, "planter") == []


def test_the_page_of_a_deleted_order_says_so_and_its_job_ends(shop, page, staff):
    shop.log_in(staff, "/admin/")
    page.goto(shop.url)
    place_order(page, "Brass chimes")
    page.get_by_text("Waiting for a runner").wait_for()
    [order] = shop.column("SELECT max(id) FROM shop_order")
    staff.goto(f"{shop.url}/admin/shop/order/{order}/delete/")
    staff.get_by_role("button", name="Yes").click()
    page.get_by_text("There is no such order").wait_for()
    shop.run("runjobs", "--once")
    assert shop.column("SELECT id FROM wf_jobs WHERE kind = 'confirm'") == []


def test_a_product_with_no_weight_or_picture_is_shown_truthfully(shop, page):
    shop.log_in(page, "/admin/shop/product/add/")
    for label, text in {"Slug:": "Hat", "Name:": "Straw hat", "Price:": "20"}.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Save", exact=True).click()
    page.get_by_text("was added successfully").wait_for()
    page.goto(f"{shop.url}/?page=99")  # The last, however many products were imported.
    place_order(page, "Straw hat")
    page.get_by_text("Thank you").wait_for()
    page.wait_for_function("document.querySelector('.picture use').getBBox().width > 0")
    assert page.evaluate("document.getAnimations().length") == 1

    runner = shop.manage("runjobs")
    page.get_by_text("Shipment delayed").wait_for()
    runner.stop()
    assert page.evaluate("document.getAnimations().length") == 0


@pytest.mark.parametrize("width", [1280, 375])
def test_the_checkout_bar_stays_still_and_names_the_product_and_total(shop, page, width):
    page.set_viewport_size({"width": width, "height": 600})
    page.goto(shop.url)
    page.get_by_label("Quantity").fill("3")
    page.get_by_label("Email").focus()
    page.evaluate("scrollTo(0, 0)")
    page.keyboard.type("me@example.com")
    assert page.evaluate("scrollY") == 0
    assert page.get_by_role("status").inner_text() == "3 × Storm lantern: $114.00"  # noqa: RUF001

    page.get_by_role("radio").first.focus()
    for _ in range(5):
        page.keyboard.press("ArrowDown")
        radio, bar = (page.locator(each).bounding_box() for each in (":focus", ".checkout"))
        assert 0 <= radio["y"] < bar["y"] - radio["height"]
    assert page.get_by_role("status").inner_text().endswith("Cedar birdhouse: $93.00")


def test_errors_are_shop_pages_with_a_way_back(shop, page, staff):
    page.goto(shop.url)
    shop.log_in(staff, "/admin/")
    place_order(page, "Cedar birdhouse")
    page.get_by_text("Nothing was ordered").wait_for()
    assert totals(shop, "birdhouse") == []

    for path in (f"/orders/{'0' * 8}-0000-0000-0000-{'0' * 12}/", "/orders/7/"):
        assert page.goto(shop.url + path).status == 404
        page.get_by_text("Back to the shop").click()
        page.get_by_role("button", name="Place order").wait_for()


def test_an_import_that_is_killed_midway_adds_each_product_once(shop, page, tmp_path):
    rows = [f"item-{n};{'Hold here' if n == 210 else 'Item'};{n},50" for n in range(300)]
    lines = ["Spring list;;", "", "Slug;Name;Price", *rows, "<b>swing</b>;Swing;1.250"]
    (tmp_path / "spring.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    (shop.folder / "hold").touch()
    shop.log_in(page, "/admin/imports/productimport/add/")
    page.get_by_label("File:").set_input_files(tmp_path / "spring.csv")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("0 of 4 jobs done").wait_for()
    page.evaluate("window.neverReloaded = true")

    runner = shop.manage("runjobs", "--threads=1", "--queues=imports")
    runner.wait_for_log("Holding a product")
    page.get_by_text("2 of 4 jobs done").wait_for()
    runner.close()
    prices = "SELECT price FROM shop_product WHERE slug LIKE 'item-%' ORDER BY price"
    assert len(shop.column(prices)) == 200

    (shop.folder / "hold").unlink()
    runner = shop.manage("runjobs", "--queues=imports")
    page.get_by_role("heading", name="Finished").wait_for()
    runner.stop()
    assert shop.column(prices) == [n + 0.5 for n in range(300)]
    assert page.get_by_role("status").inner_text() == "300 added, 0 updated, 1 refused."
    number, slug, why = page.locator("#progress td").all_inner_texts()
    assert (number, slug) == ("304", "<b>swing</b>")
    assert "could mark thousands or decimals" in why
    assert page.evaluate("window.neverReloaded")
    page.get_by_text("Its batch of jobs").click()
    page.get_by_text("4 of 4 succeeded").wait_for()
