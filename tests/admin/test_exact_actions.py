"""An action takes the jobs that were meant, and no other."""

import io
import json

import pytest
from django.core.management import call_command

from porch_django.admin import filters
from porch_django.db import dialects
from porch_django.models import Job
from porch_django.queue.lifecycle import actions
from tests.admin import rows
from tests.admin.test_actions import JOBS, confirm, select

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


@pytest.mark.parametrize(
    ("typed", "wanted", "near"),
    [
        ("v=ab", "ab", ["abc", "AB", "ab c"]),
        ('v="7"', "7", [7, "70"]),
        ('v="Zoë Müller",', "Zoë Müller", ["Zoë", "Zoë Müller-Lee"]),
        ("v=Zoe\u0308", "Zoë", ["Zoëy"]),
        (r'v="a \"b\""', 'a "b"', ["a b"]),
        ("v=true, v=true", True, ["true story", 1]),
        ("v=", "", ["a", None]),
    ],
)
def test_name_and_value_are_exact(listed, typed, wanted, near):
    found, *_ = (rows.waiting(payload=json.dumps({"v": its})) for its in [wanted, *near])
    assert listed(q=typed) == {found.pk}


@pytest.mark.parametrize("typed", ["n = 7", "n =7"])
def test_spaces_around_the_equals_sign_keep_it_exact(listed, typed):
    found, _ = (rows.failed(payload=json.dumps({"n": n}), message="x = f(y=7)") for n in (7, 70))
    assert listed(q=typed) == {found.pk}


@pytest.mark.parametrize(
    ("typed", "hidden"), [("2019", "it\u2019s"), ("tuple", {"$porch": "tuple", "value": []})]
)
def test_a_word_does_not_match_how_a_value_is_stored(listed, typed, hidden):
    found, _ = (rows.waiting(payload=json.dumps({"v": its})) for its in (typed, hidden))
    assert listed(q=typed) == {found.pk}


def test_an_error_with_a_combining_accent_is_found_as_pasted(listed):
    failed = rows.failed(message="no file Zoe\u0308.txt")
    assert listed(q="Zoe\u0308.txt") == {failed.pk}


def test_in_quotes_name_and_value_are_text(listed):
    failed = rows.failed(message="got status=500 back")
    assert listed(q='"status=500"') == {failed.pk}


def test_a_search_with_too_many_matches_says_where_it_stopped(listed, read, monkeypatch):
    monkeypatch.setattr(filters, "MOST_FOUND", 2)
    _, *new = (rows.failed().pk for _ in range(3))
    assert listed(q="route", depth="all") == set(new)
    assert "stopped at the newest 2 matches" in read("job/", q="route", depth="all")
