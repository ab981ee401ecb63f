"""An action takes the jobs that were meant, and no other."""

import io
import json

import pytest
from django.core.management import call_command

from porch_django.db import dialects
from porch_django.models import Job
from porch_django.queue.lifecycle import actions
from tests.admin import rows
from tests.admin.jobs.test_actions import JOBS, confirm, select

pytestmark = pytest.mark.django_db


def porch(*arguments):
    call_command("porch", *map(str, arguments), stdout=io.StringIO())


@pytest.fixture
def bystander():
    """A waiting job in the midst of 10,050 failed ones."""

    def fail_many():
        Job.objects.bulk_create(Job(kind="mail", payload="{}", state="failed") for _ in range(5025))

    fail_many()
    job = rows.waiting()
    fail_many()
    return job


def test_a_large_discard_spares_a_job_that_fails_while_it_asks(admin_client, bystander):
    address = f"{JOBS}?state=failed"
    question = admin_client.post(address, select("discard", bystander, select_across=1))
    assert "deletes 10,050 jobs" in question.content.decode()
    Job.objects.filter(pk=bystander.pk).update(state="failed")
    confirm(admin_client, address, question)
    assert list(Job.objects.all()) == [bystander]


def test_so_does_the_command(monkeypatch, bystander):
    fail = Job.objects.filter(pk=bystander.pk).update
    monkeypatch.setattr("builtins.input", lambda _: fail(state="failed") and "y")
    porch("discard", "--all")
    assert list(Job.objects.all()) == [bystander]


def test_discard_spares_a_ticked_job_that_was_retried_while_it_asked(admin_client):
    retried, other = rows.failed(), rows.failed()
    question = admin_client.post(JOBS, select("discard", retried, other))
    porch("retry", retried.pk)
    confirm(admin_client, JOBS, question)
    assert list(Job.objects.all()) == [retried]


def test_an_answer_to_no_question_discards_nothing(admin_client):
    job = rows.failed()
    answer = admin_client.post(JOBS, select("discard", job, asked=job.pk), follow=True)
    assert "Choose the jobs again" in answer.content.decode()
    assert Job.objects.exists()


@pytest.mark.parametrize(
    ("action", "before", "meanwhile"),
    [
        (actions.discard, {"state": "failed"}, {"state": "waiting"}),
        (actions.discard, {"state": "waiting", "not_before": 0}, {"not_before": 2**60}),
        (actions.retry, {"state": "failed"}, {"state": "waiting", "attempts": 1}),
        (actions.run_now, {"state": "waiting", "attempts": 0}, {"attempts": 1}),
        (actions.cancel, {"state": "running", "runner_id": 1}, {"runner_id": 2}),
    ],
)
def test_a_job_that_stops_matching_just_before_its_lock_is_spared(
    monkeypatch, action, before, meanwhile
):
    moved, _ = rows.waiting(**before), rows.waiting(**before)
    dialect = type(dialects.current())
    writing = dialect.writing

    def move_first(db):
        Job.objects.filter(pk=moved.pk).update(**meanwhile)
        return writing(db)

    monkeypatch.setattr(dialect, "writing", move_first)
    assert action(Job.objects.filter(**before)) == 1
    assert Job.objects.filter(pk=moved.pk, cancelled=False, **meanwhile).exists()


def test_discarding_by_an_argument_takes_only_that_value(admin_client):
    doomed = rows.failed(payload='{"n":7}')
    others = [{"n": 70}, {"n": 712}, {"n": 7.5}, {"N": 7}, {"n": 8, "in": {"n": 7}}, {"u": "?n=7"}]
    spared = [rows.failed(message="bad n=7", payload=json.dumps(one)) for one in others]
    address = f"{JOBS}?q=n%3D7"
    question = admin_client.post(address, select("discard", doomed, select_across=1))
    confirm(admin_client, address, question)
    assert list(Job.objects.order_by("pk")) == spared
    admin_client.post(address, select("retry", doomed, select_across=1))
    assert not Job.objects.filter(state="waiting").exists()
