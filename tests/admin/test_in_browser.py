import pytest
from django.db import connections

from porch_django.jobs import job
from porch_django.models import Job, Step
from porch_django.monitoring import counts
from tests.admin import rows
from tests.browser import chromium
from tests.waiting import wait_for

pytestmark = pytest.mark.browser


@pytest.fixture
def page(live_server, admin_client, monkeypatch):
    """The admin under a strict content security policy. A violation or script error fails."""
    # Playwright keeps an event loop in this thread, where the tests also use the ORM.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    cookie = {"name": "sessionid", "value": admin_client.session.session_key}
    problems = []

    def enforce(route):
        response = route.fetch(max_redirects=0)
        policy = {"content-security-policy": "default-src 'self'"}
        route.fulfill(response=response, headers=response.headers | policy)

    with chromium() as browser:
        page = browser.new_page(base_url=live_server.url)
        page.context.add_cookies([{**cookie, "url": live_server.url}])
        page.route("**/admin/porch/**", enforce)
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line))
        yield page
        page.context.close()
        connections.close_all()  # Those opened beside the event loop are not the thread's own.
    assert not problems


def test_find_a_stuck_job_read_its_error_retry_it_and_see_it_go(start_runner, page):
    outage, shipped = [True], []

    @job("ship", max_attempts=1)
    def ship(order_id):
        if outage:
            raise ConnectionError("the carrier is down")
        shipped.append(order_id)

    ref = ship.enqueue(order_id=42)
    start_runner()
    wait_for(Job.objects.filter(state="failed").exists)

    page.goto("/admin/")
    page.get_by_role("link", name="Overview").click()
    page.get_by_text("1 job is stuck.").wait_for()
    page.get_by_role("link", name="List stuck jobs").click()
    page.get_by_role("link", name=f"ship #{ref.id}").click()
    assert "ConnectionError: the carrier is down" in page.locator(".porch-block").inner_text()

    outage.clear()
    page.get_by_role("button", name="Retry").press("Enter")
    page.get_by_text("Retried 1 job.").wait_for()
    page.get_by_text("Nothing matches.").wait_for()
    wait_for(lambda: not Job.objects.exists())
    assert shipped == [42]


def test_the_overview_refreshes_keeps_focus_and_owns_up_when_it_cannot(page):
    rows.runner()
    page.clock.install()
    page.goto("/admin/porch/overview/")
    page.get_by_role("button", name="Pause: default").focus()
    rows.failed()
    page.clock.fast_forward(5000)
    page.get_by_text("1 job is stuck.").wait_for()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Resume: default").wait_for()

    page.wait_for_load_state()
    page.context.clear_cookies()
    page.clock.fast_forward(5000)
    assert "can't refresh" in page.get_by_role("alert").inner_text()


def test_the_overview_says_when_a_selection_holds_it_and_goes_on_after(page):
    rows.runner()
    page.clock.install()
    page.goto("/admin/porch/overview/")
    page.get_by_text("Nothing is stuck.").select_text()
    page.get_by_text("Not refreshing while text is selected.").wait_for()
    rows.failed()
    page.get_by_role("heading", name="Overview").select_text()
    page.get_by_text("Not refreshing while text is selected.").wait_for(state="hidden")
    page.clock.fast_forward(5000)
    page.get_by_text("1 job is stuck.").wait_for()


def test_a_double_click_is_sent_once_and_a_switch_keeps_its_place(page):
    for n in range(30):
        rows.waiting(queue=f"q{n:02}")
    page.goto("/admin/porch/overview/")
    button = page.get_by_role("button", name="Pause: q25")
    button.scroll_into_view_if_needed()
    top = button.bounding_box()["y"]
    refused = button.evaluate(
        """(button) => {
            const refused = [];
            addEventListener("submit", (event) => refused.push(event.defaultPrevented));
            button.click();
            button.click();
            return refused;
        }"""
    )
    assert refused == [False, True]
    page.locator("[aria-label='Resume: q25']:focus").wait_for()
    assert page.locator(":focus").bounding_box()["y"] == pytest.approx(top, abs=5)


def test_a_press_after_the_login_has_expired_leads_back_to_the_page(page):
    failed = rows.failed()
    page.goto(address := f"/admin/porch/job/{failed.pk}/change/")
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Retry").click()
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("password")
    page.get_by_role("button", name="Log in").click()
    page.get_by_text("“Retry” was not carried out. Your login had expired").wait_for()
    assert page.url.endswith(address)
    assert Job.objects.get().state == "failed"


def test_a_whole_traceback_can_be_pasted_into_the_search(page):
    frames = '  File "shop/größe.py", line 10, in send\n    post(order="a b", n=1)\n' * 100
    wanted, _ = (rows.failed(errors=rows.errors("x", f"{frames}OSError: {n}")) for n in (71, 72))
    page.goto(f"/admin/porch/job/{wanted.pk}/change/")
    page.locator(".porch-block").select_text()
    page.keyboard.press("Control+C")
    page.goto("/admin/porch/job/")
    page.locator("#searchbar").press("Control+V")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator(".porch-name").all_inner_texts() == [f"mail #{wanted.pk}"]
    assert len(page.locator(".porch-name").get_attribute("href")) < 4000  # gunicorn's limit


def test_counts_that_the_overview_opened_without_follow_at_once(page, monkeypatch):
    monkeypatch.setattr(counts, "MANY_SCHEDULED", 1)
    rows.many(2, not_before=2**60)
    rows.failed()
    page.clock.install(time=0)
    page.clock.pause_at(60)
    assert "…</a>" in page.goto("/admin/porch/overview/").text()
    page.clock.run_for(1)
    page.get_by_role("link", name="2", exact=True).wait_for()


def test_no_page_is_wider_than_a_phone(page):
    rows.one_of_each()
    long = rows.failed(
        "shop." + "very_long_name_" * 10, "x" * 300, payload=f'{{"a": "{"y" * 300}"}}'
    )
    kept = rows.result(kind=long.kind, payload=long.payload)
    job(long.kind, cron="@daily", tz="America/Argentina/Buenos_Aires")(lambda: None)
    Job.objects.filter(pk=long.pk).update(has_steps=True)
    Step.objects.create(job_id=long.pk, name=long.kind, type="call", value=long.payload)
    details = f"job/{long.pk}/change/", f"keptresult/{kept.pk}/change/"
    page.set_viewport_size({"width": 375, "height": 700})
    for address in ("overview/", "job/", "schedule/", "keptresult/", *details):
        page.goto(f"/admin/porch/{address}")
        for box in page.locator("html, .porch-scroll, .results").all():
            assert box.evaluate("box => box.scrollWidth <= box.clientWidth"), address


@pytest.fixture
def press(page):
    def by_keyboard(role, name):
        target = page.get_by_role(role, name=name)
        target.wait_for()
        for _ in range(100):
            page.keyboard.press("Tab")
            if target.evaluate("element => element.matches(':focus-visible')"):
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab never reaches {name}.")

    return by_keyboard


def test_a_schedule_is_paused_and_resumed_by_keyboard_alone(page, press):
    job("nightly", cron="@daily")(lambda: None)
    page.goto("/admin/porch/schedule/")
    press("button", "Pause: nightly")
    page.locator("[name=resume]:focus").wait_for()
    page.keyboard.press("Enter")
    page.get_by_text("Resumed nightly.").wait_for()


def test_a_job_is_found_and_discarded_by_keyboard_alone(page, press):
    html = "<img src=x onerror=alert(1)>"
    doomed = rows.failed(message=html)
    page.goto("/admin/porch/overview/")
    press("link", "List stuck jobs")
    press("link", f"mail #{doomed.pk}")
    page.locator(".porch-verdict").get_by_text(html).wait_for()
    press("button", "Discard")
    press("button", "Yes, discard")
    page.get_by_text("Discarded 1 job.").wait_for()
    assert not Job.objects.exists()
