"""Opens every page and presses every button. With SCREENSHOTS=folder it saves how each looks."""

import os
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.staticfiles.testing import StaticLiveServerTestCase
from playwright.sync_api import expect

from porch_django import flags, steps
from porch_django.jobs import job
from porch_django.models import Flag, Job, Pause, Schedule
from porch_django.testing import drain
from tests.admin import rows
from tests.browser import chromium


def job_that_waits_for_a_batch():
    label = job("label", queue="labels", max_attempts=1)(lambda: 1 / 0)
    stranded = job("stranded", queue="imports")(lambda: None)

    @job("fulfil")
    def fulfil():
        steps.run("charge", lambda: {"id": "ch_1", "api_key": "sk_1"})
        steps.batch("labels", [label.prepare(), stranded.prepare()])

    Pause.objects.create(queue="imports")
    ref = fulfil.enqueue()
    drain(raise_errors=False)
    return ref


class Tour(StaticLiveServerTestCase):
    def setUp(self):
        self.waiter = job_that_waits_for_a_batch()  # Before Playwright starts its event loop.
        self.client.force_login(User.objects.create(is_staff=True, is_superuser=True, username="a"))
        browser = self.enterContext(chromium())
        scheme = os.environ.get("COLOR_SCHEME", "light")
        self.page = browser.new_page(base_url=self.live_server_url, color_scheme=scheme)
        session = {"name": "sessionid", "value": self.client.session.session_key}
        self.page.context.add_cookies([{**session, "url": self.live_server_url}])
        self.problems = []
        self.page.on("pageerror", lambda error: self.problems.append((self.page.url, error)))
        self.page.on("response", lambda got: got.status >= 500 and self.problems.append(got.url))

    def open(self, address, name=None):
        assert self.page.goto(f"/admin/porch/{address}").ok, address
        if name:
            self.look(name)

    def look(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{settings.THEME}-{name}.png"), full_page=True)

    def press(self, name, then, role="button"):
        with self.page.expect_navigation():
            self.page.get_by_role(role, name=name, exact=True).first.click()
        self.see(then)

    def see(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def act_on(self, row, action, then):
        self.open("job/")
        self.page.locator(f"input.action-select[value='{row.pk}']").check()
        self.page.locator("select[name=action]").select_option(action, force=True)
        with self.page.expect_navigation():
            self.page.locator("button[name=index]").first.click()
        self.see(then)

    def test_every_page_and_action(self):
        self.jobs = rows.one_of_each()
        for part in (
            self.overview,
            self.job_list,
            self.job_page,
            self.schedules,
            self.batches,
            self.flags,
        ):
            part()
        self.open(f"keptresult/{rows.result(value='[1, 2]').pk}/change/", "result")
        self.see("[1, 2]")
        self.open("keptresult/", "results")
        self.open("")
        assert not self.problems, self.problems

    def overview(self):
        rows.rollup("mail")
        self.open("overview/", "overview")
        self.press("Pause: default", "is paused")
        self.press("Resume: default", "is running")
        self.press("Retry: mail, default", "Retried 1 job")
        assert Pause.objects.count() == 1

    def job_list(self):
        doomed = rows.failed(payload='{"order_id": 7}')
        self.open("job/", "jobs")
        self.act_on(rows.failed(), "retry", "Retried 1 job")
        self.act_on(self.jobs["scheduled"], "run_now", "Made 1 job due now")
        self.act_on(self.jobs["running"], "cancel", "Asked 1 job to stop")
        self.act_on(doomed, "discard", "This deletes 1 job")
        self.look("discard")
        self.press("Yes, discard", "Discarded 1 job")
        rows.many(60, kind="bulk", state="failed")
        self.page.locator("input[name=q]").last.fill("bulk")
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")
        self.page.locator("#action-toggle").check()
        self.page.get_by_text("Select all 60").click()
        self.page.locator("select[name=action]").select_option("retry", force=True)
        self.page.locator("button[name=index]").first.click()
        self.see("Retried 60 jobs")

    def job_page(self):
        failed = rows.failed(payload='{"order_id": 7, "api_key": "hunter2!"}')
        self.open(f"job/{failed.pk}/change/", "job")
        self.see(f"mail #{failed.pk}")
        self.press("Retry", "Retried 1 job")
        self.open(f"job/{rows.waiting(not_before=rows.now() + rows.MINUTE).pk}/change/")
        self.press("Run now", "Made 1 job due now")
        self.open(f"job/{self.jobs['overrun'].pk}/change/")
        self.press("Cancel job", "Asked 1 job to stop")
        self.open(f"job/{failed.pk}/change/")
        self.press("Discard", "This deletes 1 job")
        self.press("Yes, discard", "Discarded 1 job")
        assert not Job.objects.filter(pk=failed.pk).exists()

    def schedules(self):
        job("nightly", cron="@daily")(lambda: None)
        self.open("schedule/")
        self.press("Run now: nightly", "Enqueued nightly")
        self.look("schedules")
        self.press("Run now: nightly", "has not finished")
        self.look("run-again")
        self.press("Yes, run it", "Enqueued nightly")
        self.press("Pause: nightly", "Paused nightly")
        self.press("Resume: nightly", "Resumed nightly")
        assert Job.objects.filter(kind="nightly").count() == 2
        assert not Schedule.objects.get().paused

    def batches(self):
        ref = self.waiter
        self.open(f"job/{ref.id}/change/", "steps")
        self.press(f"fulfil #{ref.id}: labels", "1 failed", role="link")
        self.look("batch")
        self.press("Retry failed members", "Retried 1 failed member")
        self.press("Discard batch", "This discards")
        self.press("Yes, discard", "Discarded the batch")
        self.open("batch/", "batches")

    def flags(self):
        flags.set("banner", False)
        self.open("flag/", "flags")
        self.press("banner", "is now on", role="switch")
        self.open("flag/detail/?name=banner", "flag")
        with self.page.expect_navigation():
            self.page.locator(".flag-restore").last.click()
        self.see("is now off")
        self.open("flag/add/", "flag-form")
        self.page.locator("#id_name").fill("beta")
        self.page.locator("[name=_save]").locator("visible=true").first.click()
        self.see("was added")
        self.open(f"flag/{Flag.objects.get(name='beta').pk}/change/")
        self.page.get_by_text("Rollout", exact=True).first.click()  # A tab, under django-jazzmin.
        self.page.locator("#id_percent").fill("10")
        self.page.locator("[name=_save]").locator("visible=true").first.click()
        self.see("was changed")
        self.open(f"flag/{Flag.objects.get(name='beta', percent=10).pk}/delete/")
        self.page.locator("form:has([name=post]) [type=submit]").first.click()
        self.see("was deleted")
