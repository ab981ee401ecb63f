import pytest

pytestmark = pytest.mark.browser


def test_an_import_that_is_killed_midway_adds_each_product_once(shop, page, tmp_path):
    rows = [f"item-{n};{'Hold here' if n == 110 else 'Item'};{n},50" for n in range(200)]
    lines = ["Spring list;;", "", "Slug;Name;Price", *rows, "<b>swing</b>;Swing;1.250"]
    (tmp_path / "spring.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    (shop.folder / "hold").touch()
    shop.gunicorn("--threads=4")  # Chromium opens spare connections, which tie up sync workers.
    shop.log_in(page, "/admin/imports/productimport/add/")
    page.get_by_label("File:").set_input_files(tmp_path / "spring.csv")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("0 of 9 jobs done").wait_for()
    page.evaluate("window.neverReloaded = true")

    runner = shop.manage("runjobs", "--threads=1")
    runner.wait_for_log("Holding a product")
    page.get_by_text("4 of 9 jobs done").wait_for()
    runner.close()
    prices = "SELECT price FROM shop_product WHERE slug LIKE 'item-%' ORDER BY price"
    assert len(shop.column(prices)) == 100

    (shop.folder / "hold").unlink()
    shop.manage("runjobs")
    page.get_by_role("heading", name="Finished").wait_for()
    assert shop.column(prices) == [n + 0.5 for n in range(200)]
    assert page.get_by_role("status").inner_text() == "200 added, 0 updated, 1 refused."
    number, slug, why = page.locator("#progress td").all_inner_texts()
    assert (number, slug) == ("204", "<b>swing</b>")
    assert "could mark thousands or decimals" in why
    assert page.evaluate("window.neverReloaded")
    page.get_by_text("Its batch of jobs").click()
    page.get_by_text("9 of 9 succeeded").wait_for()
