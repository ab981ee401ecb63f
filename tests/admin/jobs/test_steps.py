import re
from datetime import timedelta

import pytest

from porch_django import steps
from porch_django.admin.jobs import job_steps
from porch_django.jobs import job
from porch_django.models import Job
from porch_django.monitoring import counts
from porch_django.queue.lifecycle import actions
from porch_django.testing import drain
from tests.admin import rows

HTML = "<img src=x>"


def text(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page).split())


@pytest.fixture
def page_of(read):
    return lambda ref, **query: read(f"job/{ref.id}/change/", **query)


def test_a_sleeping_job_shows_its_steps_and_is_not_stuck(read, page_of):
    @job("fulfil")
    def fulfil(password):
        steps.run("charge", lambda: {"id": "ch_1", "api_key": "sk_live_1", "echo": password})
        steps.run("get token", lambda: "tok_2")
        steps.run(f"{HTML} {password}", lambda: HTML)
        for _ in steps.each("lines", [1, 2, 3]):
            pass
        steps.sleep("cool off", timedelta(days=3, hours=1))

    ref = fulfil.enqueue("hunter2!")
    drain()
    page = page_of(ref)
    for shown in (page, read("job/")):
        assert "Sleeping It sleeps at its step “cool off”, and goes on in 3 days." in text(shown)
    assert all(one in text(page) for one in ("ch_1", "3 items done", "It ends in 3 days"))
    assert not any(one in page for one in ("sk_live_1", "tok_2", "hunter2!", HTML, "Run now"))
    assert counts.take().stuck_count == 0

    Job.objects.update(attempts=1, not_before=rows.now() + 5 * rows.MINUTE)
    assert "Attempt 2 runs in 4 min" in page_of(ref)


def test_a_sensitive_job_shows_no_steps_value(page_of):
    @job("diagnose", sensitive=True)
    def diagnose():
        steps.run("look", lambda: "measles")
        steps.sleep("rest", 60)

    ref = diagnose.enqueue()
    drain()
    assert "look" in (page := page_of(ref))
    assert "measles" not in page


def test_many_steps_have_pages_and_a_long_value_has_its_own(page_of, monkeypatch):
    monkeypatch.setattr(job_steps, "STEPS_A_PAGE", 2)

    @job("long")
    def long():
        steps.run("first", lambda: "x" * 20_000 + "the end")
        steps.run("second", int)
        steps.sleep("third", 60)

    ref = long.enqueue()
    drain()
    assert "second" not in page_of(ref)
    step = re.search(r"\?step=(\d+)", first := page_of(ref, steps=1))[1]
    assert "xxx" not in first
    assert "the end" in page_of(ref, step=step)


def test_a_job_that_waits_for_a_batch_leads_to_the_members_that_hold_it_up(read, listed, page_of):
    label = job("label", queue="print")(lambda: None)
    parcel = job("parcel")(lambda: steps.batch("labels", [label.prepare()]) and None)
    order = job("order")(lambda: steps.batch("parcels", [parcel.prepare()]) and None)
    ref = order.enqueue()
    actions.pause("print")
    drain()
    inner, member = Job.objects.get(kind="parcel"), Job.objects.get(kind="label")
    assert "Waiting for a batch" in (page := page_of(ref))
    assert "days" not in text(page) + text(read("job/"))
    assert f"label #{member.pk} Paused" in text(page)
    assert f"Member of order #{ref.id}: parcels" in text(read(f"job/{inner.pk}/change/"))

    actions.resume("print")
    assert f"?batch={member.batch_id}&amp;stuck=yes" in page_of(ref)
    assert listed(batch=member.batch_id, stuck="yes") == {member.pk}
    assert listed(batch="\0") == set()

    rows.runner(kinds={"label": None})
    assert "can’t go on" not in page_of(ref)  # noqa: RUF001
