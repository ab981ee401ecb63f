"""What users with few permissions meet, on every page that a link leads them to."""

import re
from html import unescape
from urllib.parse import urljoin

import pytest
from django.apps import apps
from django.contrib.admin.models import LogEntry

from porch_django import flags, steps
from porch_django.jobs import job
from porch_django.models import Batch, Flag, FlagChange, Job
from porch_django.testing import drain
from tests.admin import rows

MODELS = ["job", "schedule", "keptresult", "batch", "flag"]


@pytest.fixture
def everything(db):
    member = job("member", cron="@daily", keep=True, max_attempts=1)(lambda: 1 / 0)
    job("parent")(lambda: steps.batch("all", [member.prepare()])).enqueue()
    drain(raise_errors=False)
    rows.running(rows.runner(kinds={}))
    flags.set("beta", True)


def crawl(client):
    """Each of porch's pages that links lead to, by address."""
    pages, ahead = {}, ["/admin/"]
    for address in ahead:
        response = client.get(address, follow=True)
        assert response.status_code == 200, address
        pages[address] = response.text
        for link in re.findall(r'<a [^>]*href="([^"#]+)', response.text):
            link = urljoin(address, unescape(link))
            seen = {one.partition("?")[0] for one in ahead}
            if link.startswith("/admin/porch/") and link.partition("?")[0] not in seen:
                ahead.append(link)
    return pages


@pytest.mark.parametrize("model", MODELS)
def test_no_link_leads_to_a_refusal(staff, everything, model):
    assert f"/admin/porch/{model}/" in crawl(staff(f"view_{model}"))
    if model != "keptresult":
        assert f"/admin/porch/{model}/" in crawl(staff(f"change_{model}"))


def test_a_viewer_is_offered_no_change_and_can_force_none(staff, everything):
    def stored():
        return [list(one.objects.values()) for one in apps.get_app_config("porch").get_models()]

    viewer, before = staff(*(f"view_{model}" for model in MODELS)), stored()
    pages = crawl(viewer)
    assert f"/admin/porch/batch/{Batch.objects.get().pk}/change/" in pages
    for address, page in pages.items():
        assert not re.search(r'<button[^>]* name="|name="action"', page), address
    fields = {"queue": "default", "kind": "member", "name": "beta", "on": "0", "post": "yes"}
    fields |= {"change": FlagChange.objects.get().pk, "side": "after", "asked": "yes"}
    fields |= {"_selected_action": list(Job.objects.values_list("pk", flat=True))}
    unlinked = [
        "switch",
        "restore",
        "add",
        *(f"{Flag.objects.get().pk}/{v}" for v in ("change", "delete")),
    ]
    for address in [*pages, *(f"/admin/porch/flag/{one}/" for one in unlinked)]:
        for action in ("retry", "run_now", "cancel", "discard", "pause", "resume"):
            answer = viewer.post(address, {**fields, "action": action, action: "member"})
            assert answer.status_code < 500
    assert stored() == before
    assert not LogEntry.objects.exists()
