"""Run in a process of its own, since one process can have only one user model."""

import re

from django.contrib.admin.models import LogEntry
from django.test import TestCase
from django.urls import set_script_prefix

from porch_django.jobs import job
from tests.admin import rows
from tests.admin.project.models import Operator


class Tour(TestCase):
    def setUp(self):
        # A real server does both, and the test client neither.
        set_script_prefix("/shop/")
        self.client.defaults["SCRIPT_NAME"] = "/shop"
        self.operator = Operator.objects.create(email="ada@example.com", is_superuser=True)
        self.client.force_login(self.operator)
        self.jobs = rows.one_of_each()

    def test_every_link_keeps_the_prefix_and_opens(self):
        rows.result()
        seen, ahead = set(), {"/ops/"}
        while ahead:
            seen.add(address := ahead.pop())
            response = self.client.get(address)
            assert response.status_code == 200, address
            links = set(re.findall(r'(?:href|src|action)="(/[^"?]*)', response.content.decode()))
            assert all(link.startswith("/shop") for link in links), address
            ahead |= {link.removeprefix("/shop") for link in links if "/ops/porch/" in link} - seen
        assert f"/ops/porch/job/{self.jobs['failed'].pk}/change/" in seen

    def test_each_change_is_logged_under_the_user_and_returns_under_the_prefix(self):
        job("nightly", cron="@daily")(lambda: None)
        for address, form in [
            (f"job/{self.jobs['failed'].pk}/change/", {"action": "retry"}),
            ("job/", {"action": "cancel", "_selected_action": self.jobs["running"].pk}),
            ("overview/", {"action": "pause", "queue": "mail"}),
            ("schedule/", {"run_now": "nightly"}),
        ]:
            answer = self.client.post(f"/ops/porch/{address}", form)
            assert answer.url.startswith("/shop/ops/porch/")
        assert [entry.user for entry in LogEntry.objects.all()] == [self.operator] * 4
        self.assertContains(self.client.get("/ops/"), f"mail #{self.jobs['failed'].pk}")
