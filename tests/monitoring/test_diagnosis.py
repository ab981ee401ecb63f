import itertools
from collections import Counter

import pytest

from porch_django.models import Job, Pause, Rollup
from porch_django.monitoring import counts, explanations, search, throughput, wording
from porch_django.monitoring.diagnosis import STUCK, Diagnosis, Status, all_jobs
from porch_django.queue.definitions import names
from tests.admin import rows
from tests.admin.rows import MINUTE

pytestmark = pytest.mark.django_db


def explanation(job, at=None):
    diagnosis = Diagnosis.take()
    if at is not None:
        diagnosis = Diagnosis(at, diagnosis.runners, diagnosis.paused)
    return explanations.Explanation.of(explanations.examined(all_jobs(), diagnosis).get(pk=job.pk))


def status(job, at=None):
    return explanation(job, at).status


def test_each_status_is_recognised_and_only_six_are_stuck():
    jobs = rows.one_of_each()
    jobs["interrupted"] = rows.running(rows.runner(), interruptions=3)
    assert {name: status(job) for name, job in jobs.items()} == {s.value: s for s in Status}
    stuck = all_jobs().filter(Diagnosis.take().is_stuck())
    causes = ["unserved", "abandoned", "interrupted", "overrun", "overdue", "failed"]
    assert set(stuck) == {jobs[cause] for cause in causes}


def test_a_job_is_overdue_only_after_stuck_after(configure):
    configure(STUCK_AFTER=60)
    start = rows.runner().beat_at
    job = rows.waiting(due_at=start)
    assert status(job, at=start + MINUTE) == "due"
    assert status(job, at=start + MINUTE + 1) == "overdue"


def test_lateness_counts_from_when_the_job_came_due():
    start = rows.runner().beat_at
    job = rows.waiting(due_at=start - 60 * MINUTE, not_before=start)
    assert status(job, at=start - 1) == "scheduled"
    assert status(job, at=start) == "due"
    assert status(job, at=start + 5 * MINUTE + 1) == "overdue"


def test_a_heartbeat_stops_only_after_its_own_lease():
    runner = rows.runner(lease_ms=1000)
    job = rows.running(runner)
    assert status(job, at=runner.beat_at + 1000) == "running"
    assert status(job, at=runner.beat_at + 1001) == "abandoned"


@pytest.mark.parametrize("runner_id", [None, -5])
def test_a_claim_by_a_runner_with_no_row_is_abandoned(runner_id):
    rows.runner()
    assert status(rows.running(None, runner_id=runner_id)) == "abandoned"


def test_the_timeout_is_that_of_the_jobs_own_runner():
    strict, patient = rows.runner(kinds={"mail": MINUTE}), rows.runner(kinds={"mail": 60 * MINUTE})
    late = rows.running(strict, since=2 * MINUTE)
    assert status(late) == "overrun"
    assert explanation(late).reason == "It has run for 2 min, past its timeout of 60 s."
    assert status(rows.running(patient, since=30 * MINUTE)) == "running"


def test_one_runner_must_serve_both_the_kind_and_the_queue():
    rows.runner(kinds={"mail": None}, queues=["a"])
    rows.runner(kinds={"sms": None}, queues=["b"])
    assert status(rows.waiting("mail", queue="A")) == "due"
    assert status(rows.waiting("mail", queue="b")) == "unserved"
    assert status(rows.waiting("Mail", queue="a")) == "unserved"


def test_a_stopping_runner_keeps_its_claims_and_serves_nothing():
    runner = rows.runner(stopping=True)
    assert status(rows.running(runner)) == "running"
    assert status(rows.waiting()) == "unserved"


def test_a_pause_excuses_waiting_jobs_in_any_case_but_not_failed_ones():
    Pause.objects.create(queue="imports")
    assert status(rows.waiting(queue="Imports", due_at=1)) == "paused"
    assert status(rows.failed(queue="imports")) == "failed"


def test_a_held_job_names_its_limit():
    assert "rate limit" in explanation(rows.one_of_each()["held"]).reason
    assert status(rows.waiting(limit_id=99)) == "held"


def test_a_held_job_that_no_runner_will_let_go_is_stuck():
    held = rows.waiting(limit_id=7)
    assert status(held) == "unserved"
    assert counts.take().stuck_count == 1
    rows.runner()
    assert status(held) == "held"


def test_a_suspect_is_said_to_run_alone():
    assert "alone" not in explanation(rows.waiting(crashes=1)).reason
    assert "caught in 2 crashes, so it runs alone" in explanation(rows.waiting(crashes=2)).reason


@pytest.mark.parametrize("with_runners", [True, False])
def test_the_overview_counts_exactly_what_the_lists_show(with_runners):
    now, runner_ids = rows.now(), [None, -1]
    if with_runners:
        Pause.objects.create(queue="b")
        runner_ids += [
            rows.runner(kinds={"mail": MINUTE}).pk,
            rows.runner(kinds={"sms": None}, queues=["a"]).pk,
            rows.runner(kinds={"sms": None}, silent_for=20 * MINUTE).pk,
        ]
    times = [now - 20 * MINUTE, now - 2 * MINUTE]
    columns = {
        "kind": ["mail", "sms"],
        "queue": ["a", "A", "b", "c"],
        "state": ["waiting", "running", "failed"],
        "not_before": [0, *times, now + 20 * MINUTE],
        "limit_id": [0, 7],
        "runner_id": runner_ids,
        "interruptions": [None, 3],
    }
    Job.objects.bulk_create(
        Job(payload="{}", due_at=at, started_at=at, **dict(zip(columns, values, strict=True)))
        for *values, at in itertools.product(*columns.values(), times)
    )
    found = counts.take()
    matching = {s: all_jobs().filter(q) for s, q in found.diagnosis.conditions().items()}

    every_match = sorted(job.pk for jobs in matching.values() for job in jobs)
    assert every_match == sorted(Job.objects.values_list("pk", flat=True))
    for cause in STUCK:
        listed = Counter((job.queue.lower(), job.kind) for job in matching[cause])
        assert found.stuck.get(cause, Counter()) == listed
        assert listed or not with_runners
    assert found.stuck_count == all_jobs().filter(found.diagnosis.is_stuck()).count()
    for stage in ("due", "scheduled", "held", "running", "failed"):
        jobs = all_jobs().filter(found.diagnosis.stages()[stage])
        listed = Counter(job.queue.lower() for job in jobs)
        assert Counter({queue.name: queue.jobs[stage] for queue in found.queues}) == listed


def test_the_longest_wait_is_that_of_the_oldest_due_job():
    jobs = rows.one_of_each()
    jobs["held"].delete()
    found = counts.take()
    assert found.queue("default").longest_wait_ms == found.diagnosis.now - jobs["overdue"].due_at


def test_history_adds_up_minutes_and_kinds():
    now = 1000 * throughput.DAY_MS + 10 * MINUTE
    for ago, kind, seconds in [(0, "a", 8), (0, "b", 1), (59, "a", 4), (60, "a", 0)]:
        counts = {"succeeded": 3, "failed": 1, "total_seconds": seconds, "longest_seconds": seconds}
        Rollup.objects.create(minute=now - ago * MINUTE, kind=kind, **counts)
    hour = throughput.periods(now, throughput.HOUR_MS, 60)
    assert [period.succeeded for period in hour] == [3, *[0] * 58, 6]
    assert sum(period.failed for period in throughput.periods(now, throughput.DAY_MS, 48)) == 4
    assert throughput.kinds(0)[0] == throughput.KindTimes("a", 9, 3, mean_ms=1000, longest_ms=8000)


@pytest.mark.parametrize(
    ("offset", "text"),
    [
        (4 * MINUTE + 59_000, "in 4 min"),
        (-90_000, "90 s ago"),
        (-5, "a moment ago"),
        (-47 * 60 * MINUTE, "47 h ago"),
        (1500 * 24 * 60 * MINUTE, "in 1,500 days"),
    ],
)
def test_times_read_as_words(offset, text):
    assert wording.relative(10**12 + offset, 10**12) == text


@pytest.mark.parametrize("name", ["shop.tasks.send", "shop.tasks.größe_大"])
def test_a_task_is_shown_and_found_by_its_own_name(name):
    row = Job.objects.create(kind=names.task_kind(name), payload="{}")
    assert wording.name_of(row.kind) == name
    assert Job.objects.filter(search.of_kind(f" {name} ", Job.objects.all())).get() == row
