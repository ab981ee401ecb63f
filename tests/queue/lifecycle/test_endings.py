import pytest

from porch_django.db import dialects
from porch_django.jobs import job, result
from porch_django.models import Job
from porch_django.queue import failures
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.failures import Failure
from porch_django.queue.lifecycle import actions, finish, recover
from porch_django.queue.lifecycle.claim import mark_alone
from porch_django.queue.lifecycle.recover import CRASH, Departure
from porch_django.testing import drain
from tests.queue.helpers import claim

pytestmark = pytest.mark.django_db

FAILURE = Failure.of(OSError("boom"))


@pytest.fixture
def work():
    return job("work", keep=True)(lambda: None)


def depart(departure, runner_id=1):
    db = dialects.current()
    return recover.release(db, runner_id, recover.claimed_by(db, runner_id), departure)


def stored(*fields):
    return Job.objects.values_list(*fields).get()


@pytest.mark.parametrize("ending", [Ending.SUCCEEDED, Ending.FAILED, Ending.SNOOZED])
@pytest.mark.parametrize("new_owner", [1, 2])
def test_an_outcome_is_refused_once_the_claim_has_passed_on(work, ending, new_owner, caplog):
    ref = work.enqueue()
    (old,) = claim()
    depart(CRASH)
    (new,) = claim(runner_id=new_owner)
    finish.record(dialects.current(), [Outcome(old, ending, failure=FAILURE, value="1")])
    assert stored("state", "claim", "attempts") == ("running", new.token, 0)
    assert result(ref.result_id).status == "running"
    assert f"Refused the late outcome of work #{ref.id}" in caplog.text


def test_outcomes_that_could_not_be_written_stay_in_the_list(work, monkeypatch):
    work.enqueue_many([{}, {}])
    done, broken = claim(2)
    outcomes = [Outcome(done, Ending.SUCCEEDED), Outcome(broken, Ending.FAILED, failure=FAILURE)]
    monkeypatch.setattr(finish, "lock", lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        finish.record(dialects.current(), outcomes)
    assert [outcome.claim for outcome in outcomes] == [broken]


def test_a_crash_spends_no_attempt_and_touches_no_other_runners_job(work):
    work.enqueue_many([{}, {}])
    claim(runner_id=1), claim(runner_id=2)
    assert depart(CRASH) == 1
    rows = Job.objects.order_by("pk").values_list("state", "attempts", "crashes")
    assert list(rows) == [("waiting", 0, 1), ("running", 0, 0)]


def test_only_two_deaths_while_alone_fail_a_job(work):
    work.enqueue()
    for alone in (False, False, False, True, False, True):
        assert stored("state") == ("waiting",)
        (held,) = claim()
        if alone:
            mark_alone(dialects.current(), held)
        depart(CRASH)
    assert stored("state", "attempts", "crashes") == ("failed", 0, 6)
    assert "while it ran alone" in failures.load(*stored("errors"))[0].message


@pytest.mark.parametrize(
    ("ending", "alone", "left"),
    [
        (Ending.SNOOZED, True, (0, 0)),
        (Ending.FAILED, True, (0, 0)),
        (Ending.UNSTARTED, True, (3, 1)),
        (Ending.SNOOZED, False, (3, 1)),
    ],
)
def test_only_a_run_survived_alone_clears_a_suspect(work, ending, alone, left):
    work.enqueue()
    Job.objects.update(crashes=3, crashes_alone=1)
    (held,) = claim()
    if alone:
        mark_alone(dialects.current(), held)
    finish.record(dialects.current(), [Outcome(held, ending, delay=1, failure=FAILURE)])
    assert stored("crashes", "crashes_alone") == left


def test_a_clean_departure_charges_only_the_job_that_timed_out(work):
    late, _ = work.enqueue(), work.enqueue()
    claim(2)
    depart(Departure(crashed=False, timed_out=[late.id]))
    rows = Job.objects.order_by("pk").values_list("state", "attempts", "crashes")
    assert list(rows) == [("waiting", 1, 0), ("waiting", 0, 0)]


def test_a_row_set_running_by_hand_can_be_recovered():
    Job.objects.create(kind="work", payload="{}", state="running")
    assert depart(CRASH, runner_id=0) == 1


@pytest.mark.parametrize("ending", [Ending.FAILED, Ending.SNOOZED, Ending.UNSTARTED, None])
def test_a_cancelled_job_never_runs_again(ending):
    job("work")(lambda: None).enqueue()
    (held,) = claim()
    actions.cancel(Job.objects.all())
    if ending:
        finish.record(dialects.current(), [Outcome(held, ending, delay=1, failure=FAILURE)])
    else:
        depart(CRASH)
    drain(raise_errors=False)
    assert stored("state", "cancelled") == ("failed", False)


@pytest.mark.parametrize(
    ("action", "states"),
    [
        (actions.retry, {"waiting", "failed"}),
        (actions.run_now, {"waiting"}),
        (actions.discard, {"waiting", "failed"}),
        (actions.cancel, {"running"}),
    ],
)
def test_each_action_changes_only_the_states_that_it_fits(action, states):
    for state in ("waiting", "running", "failed"):
        Job.objects.create(kind="k", payload="{}", state=state, not_before=2**50, attempts=2)
    before = list(Job.objects.values())
    assert action(Job.objects.all()) == len(states)
    after = list(Job.objects.values())
    assert {row["state"] for row in before if row not in after} == states


def test_retry_starts_afresh_and_keeps_the_errors():
    Job.objects.create(kind="k", payload="{}", state="failed", attempts=9, crashes=4, errors="[]")
    actions.retry(Job.objects.all())
    assert stored("state", "attempts", "crashes", "not_before", "errors") == (
        "waiting",
        0,
        0,
        0,
        "[]",
    )


def test_an_action_spares_a_job_that_a_runner_claimed_after_it_was_listed(work, monkeypatch):
    ids = [work.enqueue().id, work.enqueue().id]
    monkeypatch.setattr(actions, "listing", lambda *_: claim() and {"waiting": ids})
    assert actions.discard(Job.objects.all()) == 1
    assert stored("state") == ("running",)


def test_an_action_covers_more_jobs_than_one_statement_holds(work):
    work.enqueue_many([{}] * 1200)
    assert actions.discard(Job.objects.all()) == 1200
