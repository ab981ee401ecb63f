import re

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.admin.models import DELETION, LogEntry
from django.test import Client
from django.urls import reverse

from porch_django.admin.jobs import job_actions
from porch_django.jobs import job
from porch_django.models import Job, KeptResult, Pause, Resumption, Schedule
from porch_django.queue.lifecycle import actions
from tests.admin import rows

JOBS, OVERVIEW = "/admin/porch/job/", "/admin/porch/overview/"
SCHEDULES = "/admin/porch/schedule/"
JOB_ACTIONS = ["retry", "run_now", "cancel", "discard"]


def select(action, *jobs, **more):
    return {"action": action, "index": 0, "_selected_action": [job.pk for job in jobs], **more}


def confirm(client, address, question):
    form = question.content.decode().partition('class="porch-answer"')[2]
    fields = {}
    for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form):
        fields.setdefault(name, []).append(value)
    return client.post(address, fields)


def everything():
    models = [*apps.get_app_config("porch").get_models(), LogEntry]
    return {model: list(model.objects.order_by("pk").values()) for model in models}


def test_retry_resets_the_job_logs_it_and_returns_to_the_same_list(admin_client, admin_user):
    stuck = rows.failed(crashes=2)
    address = f"{JOBS}{stuck.pk}/change/?_changelist_filters=stuck%3Dyes"
    assert admin_client.post(address, {"action": "retry"}).url == f"{JOBS}?stuck=yes"
    assert Job.objects.values_list("state", "attempts", "crashes").get() == ("waiting", 0, 0)
    entry = LogEntry.objects.get()
    assert (entry.user, entry.get_edited_object()) == (admin_user, stuck)


def test_each_action_changes_only_the_selected_jobs_that_it_fits(admin_client):
    jobs, bystander = rows.one_of_each(), rows.failed()
    chosen = jobs["scheduled"], jobs["running"], jobs["failed"]

    def after(action):
        admin_client.post(JOBS, select(action, *chosen))
        rows_now = Job.objects.in_bulk()
        return [(j.state, j.not_before > 0, j.cancelled) for j in (rows_now[c.pk] for c in chosen)]

    scheduled, due = ("waiting", True, False), ("waiting", False, False)
    cancelled, failed = ("running", False, True), ("failed", False, False)
    assert after("cancel") == [scheduled, cancelled, failed]
    assert after("run_now") == [due, cancelled, failed]
    assert after("retry") == [due, cancelled, due]
    assert Job.objects.get(pk=bystander.pk).state == "failed"
    assert LogEntry.objects.count() == 3


def test_an_action_can_take_everything_that_matches(admin_client):
    first, *_ = (rows.failed(message="timeout") for _ in range(60))
    other = rows.failed()
    admin_client.post(f"{JOBS}?stuck=yes&q=timeout", select("retry", first, select_across=1))
    assert Job.objects.get(state="failed") == other
    assert "Retried 60 jobs. stuck=yes&q=timeout" in LogEntry.objects.get().change_message


def test_an_action_that_fits_no_job_says_why_and_logs_nothing(admin_client):
    answer = admin_client.post(JOBS, select("discard", rows.running(None)), follow=True)
    assert "Cancel a running one" in answer.content.decode()
    assert Job.objects.exists()
    assert not LogEntry.objects.exists()


def test_discard_asks_first_and_spares_jobs_enqueued_since(admin_client):
    first, _ = rows.waiting(), rows.waiting()
    question = admin_client.post(JOBS, select("discard", first, select_across=1))
    assert "deletes 2 jobs for good" in question.content.decode()
    assert Job.objects.count() == 2
    newcomer = rows.waiting()
    confirm(admin_client, JOBS, question)
    assert Job.objects.get() == newcomer
    assert LogEntry.objects.get().action_flag == DELETION


def test_discard_spares_an_older_job_that_failed_while_it_asked(admin_client):
    older, doomed = rows.waiting(), rows.failed()
    address = f"{JOBS}?state=failed"
    question = admin_client.post(address, select("discard", doomed, select_across=1))
    Job.objects.update(state="failed")
    confirm(admin_client, address, question)
    assert Job.objects.get() == older


def test_discard_spares_a_job_that_started_while_it_asked(admin_client):
    started, other = rows.waiting(), rows.waiting()
    question = admin_client.post(JOBS, select("discard", started, other))
    Job.objects.filter(pk=started.pk).update(state="running")
    confirm(admin_client, JOBS, question)
    assert Job.objects.get() == started


def test_one_job_is_discarded_from_its_page(admin_client):
    bystander, doomed = rows.failed(), rows.failed()
    address = f"{JOBS}{doomed.pk}/change/"
    confirm(admin_client, address, admin_client.post(address, {"action": "discard"}))
    assert Job.objects.get() == bystander


def test_the_overview_retries_one_group(admin_client):
    wanted, *_ = rows.failed(), rows.failed("sms"), rows.failed(queue="other")
    admin_client.post(OVERVIEW, {"action": "retry", "queue": "default", "kind": "mail"})
    assert Job.objects.get(state="waiting") == wanted


def test_pause_and_resume_set_a_state_and_log_each_change_once(admin_client):
    for action, paused in [("pause", ["mail"]), ("resume", [])]:
        for _ in range(2):
            admin_client.post(OVERVIEW, {"action": action, "queue": " Mail"})
            assert [pause.queue for pause in Pause.objects.all()] == paused
    assert LogEntry.objects.count() == 2


@pytest.mark.parametrize("action", ["pause", "resume", "retry"])
def test_a_bad_queue_name_gets_a_message(admin_client, action):
    answer = admin_client.post(OVERVIEW, {"action": action, "queue": "a b"}, follow=True)
    assert "is not a valid queue name" in answer.content.decode()


def test_a_schedule_can_be_run_now(admin_client):
    job("nightly", cron="@daily")(lambda: None)
    Schedule.objects.create(name="nightly", kind="nightly", cron="0 0 * * *", tz="UTC", next_at=5)
    admin_client.post(SCHEDULES, {"run_now": "nightly"})
    assert Schedule.objects.values_list("last_job_id", "next_at").get() == (Job.objects.get().pk, 5)
    assert LogEntry.objects.get().object_repr == "nightly"
    answer = admin_client.post(SCHEDULES, {"run_now": "gone"}, follow=True)
    assert "has been deleted, or is not in this code" in answer.content.decode()


@pytest.fixture
def attempts(db):
    """Every address of the job pages, with every form that could change something there."""
    job("nightly", cron="@daily")(lambda: None)
    jobs = rows.one_of_each()
    KeptResult.objects.create(id=jobs["failed"].pk, priority=0, attempts=0, **TIMES)
    Schedule.objects.create(id=jobs["failed"].pk, name="nightly", kind="nightly", next_at=5)
    sure = {
        "asked": job_actions.sign_listing(actions.listing(Job.objects.all(), actions.IDLE)),
        "post": "yes",
        "_selected_action": [job.pk for job in jobs.values()],
    }
    forms = [
        *({"action": action, **sure} for action in [*JOB_ACTIONS, "delete_selected"]),
        {"action": "retry", "index": 0, "select_across": 1, "queue": "default", "kind": "mail"},
        {"action": "pause", "queue": "default"},
        {"action": "resume", "queue": "imports"},
        {"run_now": "nightly"},
        {"_save": "1", "_saveasnew": "1", "kind": "edited", "payload": "{}", "state": "waiting"},
    ]
    addresses = [OVERVIEW, SCHEDULES]
    for model in (Job, KeptResult):
        for pattern in admin.site.get_model_admin(model).urls:
            if pattern.name:
                ids = [jobs["failed"].pk] * len(pattern.pattern.converters)
                addresses.append(reverse(f"admin:{pattern.name}", args=ids))
    addresses.append(f"{JOBS}{jobs['running'].pk}/change/")
    return [(address, form) for address in addresses for form in forms]


TIMES = {"enqueued_at": 1, "finished_at": 2}
VIEW = ["view_job", "view_schedule", "view_keptresult"]


@pytest.mark.once
def test_a_view_only_user_changes_nothing_by_any_route(staff, attempts):
    client, before = staff(*VIEW), everything()
    for address, form in attempts:
        assert client.post(address, form).status_code in (200, 302, 403)
    assert everything() == before


def test_a_view_only_user_is_offered_nothing(staff, attempts):
    client = staff(*VIEW)
    for address in [OVERVIEW, SCHEDULES, JOBS, attempts[-1][0]]:
        response = client.get(address)
        assert response.status_code == 200
        assert not re.search('name="(action|run_now)"', response.content.decode())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("permission", "changed", "deletes"),
    [
        ("change_job", {Job}, False),
        ("delete_job", {Job}, True),
        ("change_pause", {Pause, Resumption}, False),
        ("change_schedule", {Job, Schedule}, False),
    ],
)
@pytest.mark.once
def test_each_permission_opens_only_its_own_actions(staff, attempts, permission, changed, deletes):
    client, before = staff(*VIEW, permission), everything()
    for address, form in attempts:
        client.post(address, form)
    after = everything()
    assert {model for model in before if before[model] != after[model]} == {*changed, LogEntry}
    assert (len(after[Job]) < len(before[Job])) == deletes
    assert Job.objects.filter(cancelled=True).exists() == (permission == "change_job")
    assert not Job.objects.filter(kind="edited").exists()


@pytest.mark.once
def test_nothing_changes_without_a_post_and_its_csrf_token(admin_user, attempts, settings):
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "csrf" not in name]
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin_user)
    before = everything()
    for address, form in attempts:
        client.get(address, form)
        assert client.post(address, form).status_code == 403
    assert everything() == before


def test_staff_without_permission_see_nothing(staff, attempts):
    client = staff()
    assert {client.get(address).status_code for address in dict(attempts)} == {403}
