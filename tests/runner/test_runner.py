import asyncio
import threading
import time

import pytest
from django.db import connection, transaction

from porch_django.db import dialects
from porch_django.jobs import Snooze, current, enqueue, job
from porch_django.models import Heartbeat, Job, Rollup
from porch_django.queue import failures
from porch_django.queue.definitions import discovery
from porch_django.queue.lifecycle import actions
from tests.app.models import Note
from tests.waiting import wait_for


def emptied():
    return wait_for(lambda: not Job.objects.exists(), what="the table to empty")


def failed():
    return wait_for(Job.objects.filter(state="failed").first)


@pytest.fixture
def note():
    @job("note", atomic=True)
    def note(text=""):
        Note.objects.create(text=text)

    return note


def test_jobs_from_before_the_start_run_with_no_poke(note, start_runner):
    note.enqueue_many({"text": str(n)} for n in range(300))
    start_runner()
    emptied()
    assert sorted(int(n.text) for n in Note.objects.all()) == list(range(300))


def test_a_commit_wakes_an_idle_runner(note, start_runner):
    start_runner()
    for count in (1, 2, 3):
        with transaction.atomic():
            note.enqueue()
        emptied()
        assert Note.objects.count() == count


def test_the_sweep_finds_a_plain_sql_insert(note, start_runner, configure):
    configure(POLL_INTERVAL=0.05)
    start_runner()
    wait_for(Heartbeat.objects.exists)
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO wf_jobs (kind, payload, attempts, not_before) "
            """VALUES ('note', '{"text": "sql"}', 0, 0)"""
        )
    emptied()
    assert Note.objects.get().text == "sql"


def test_the_timer_starts_a_delayed_job_and_its_retry_but_not_early(start_runner):
    starts = []

    @job(backoff=0.2)
    def flaky():
        starts.append(dialects.current().now())
        if current().attempt == 1:
            raise OSError("once")

    start_runner()
    flaky.using(delay=3600).enqueue()
    enqueued_at = dialects.current().now()
    flaky.using(delay=0.2).enqueue()
    wait_for(lambda: len(starts) == 2)
    assert starts[0] >= enqueued_at + 200
    assert starts[1] >= starts[0] + 200


def test_one_thread_runs_a_queue_by_priority_then_id_across_kinds(start_runner):
    order = []
    handlers = [job(f"kind{n}")(lambda key: order.append(tuple(key))) for n in range(3)]
    with transaction.atomic():
        for n in range(150):
            priority = n * 7 % 3
            handlers[n // 20 % 3].using(priority=priority).enqueue([-priority, n])
    start_runner(threads=1)
    emptied()
    assert len(order) == 150
    assert order == sorted(order)


def test_slow_jobs_are_left_for_other_runners(start_runner, gate):
    started = []

    @job
    def slow():
        started.append(1)
        gate.wait()

    slow.enqueue_many([{}] * 10)
    start_runner(threads=2)
    wait_for(lambda: len(started) == 2)
    start_runner(threads=3)
    wait_for(lambda: len(started) == 5)
    assert Job.objects.filter(state="running").count() == 5


def test_the_budget_caps_claims_and_what_cannot_start_goes_back(start_runner, gate):
    @job
    def usually_quick(wait):
        if wait:
            gate.wait()

    usually_quick.enqueue_many({"wait": n >= 50} for n in range(150))
    start_runner(threads=1, budget=20)
    running = Job.objects.filter(state="running")

    def settled():
        claimed = running.count()
        assert claimed <= 20
        return claimed == 1 and Job.objects.count() == 100

    wait_for(settled)
    assert not Job.objects.exclude(attempts=0, crashes=0).exists()


def test_a_runner_serves_only_its_queues_however_they_are_typed(note, start_runner):
    for queue in ("other", "Mail", "default"):
        note.using(queue=queue).enqueue(queue)
    start_runner(queues=" mail, DEFAULT,")
    wait_for(lambda: Note.objects.count() == 2)
    assert Job.objects.get().queue == "other"


def test_an_unknown_kind_waits_and_is_logged_once(note, start_runner, caplog):
    enqueue("from.the.future", priority=9)
    start_runner()
    for count in (1, 2):
        note.enqueue()
        wait_for(lambda count=count: Note.objects.count() == count)
    waiting = Job.objects.get(kind="from.the.future")
    assert (waiting.state, waiting.attempts) == ("waiting", 0)
    assert caplog.text.count("from.the.future") == 1


def test_a_paused_queue_starts_nothing_until_it_is_resumed(note, start_runner):
    actions.pause("MAIL")
    note.using(queue="mail").enqueue("mail")
    note.enqueue("default")
    start_runner()
    wait_for(Note.objects.exists)
    assert Job.objects.get(queue="mail").state == "waiting"
    actions.resume("mail")
    emptied()


def test_async_handlers_overlap_and_can_use_the_orm(start_runner):
    both = threading.Barrier(2)

    @job
    async def meet():
        await asyncio.to_thread(both.wait, 20)
        await Note.objects.acreate(text=current().kind)

    meet.enqueue_many([{}, {}])
    start_runner()
    emptied()
    assert Note.objects.filter(text=meet.kind).count() == 2


async def sleep_for_ever():
    await asyncio.sleep(600)


def poll_for_ever():
    current().progress(3, 10)
    while not current().cancelled:
        time.sleep(0.005)


@pytest.mark.parametrize("function", [sleep_for_ever, poll_for_ever])
def test_a_timeout_stops_the_handler_and_fails_the_attempt(start_runner, function):
    job(timeout=0.05, max_attempts=1)(function).enqueue()
    start_runner()
    assert "past its timeout of 0.05 s" in failures.load(failed().errors)[0].message


@pytest.mark.parametrize("function", [sleep_for_ever, poll_for_ever])
def test_a_cancelled_job_stops_and_is_not_retried(start_runner, configure, function):
    configure(LEASE=2)
    job(function).enqueue()
    start_runner()
    wait_for(Job.objects.filter(state="running").exists)
    assert actions.cancel(Job.objects.all()) == 1
    assert failures.load(failed().errors)[0].error.endswith("Cancelled")


def test_progress_is_stored(start_runner, configure):
    configure(LEASE=2)
    job(poll_for_ever).enqueue()
    start_runner()
    runner = wait_for(Heartbeat.objects.filter(progress__isnull=False).first)
    progress = runner.progress_of(Job.objects.get())
    actions.cancel(Job.objects.all())
    assert progress == (3, 10)


def test_a_job_that_outlasts_stop_keeps_its_claim_and_is_recorded(start_runner, gate):
    started = threading.Event()
    job("slow")(lambda: started.set() or gate.wait()).enqueue()
    runner = start_runner()
    wait_for(started.is_set)
    assert runner.stop(0) is False
    assert Job.objects.get().state == "running"
    gate.set()
    emptied()


def test_a_clean_stop_leaves_only_the_tally(start_runner, run_dir):
    @job(max_attempts=1)
    def mixed(how):
        if how == "fail":
            raise OSError
        if how == "snooze":
            raise Snooze(600)

    mixed.enqueue_many({"how": how} for how in ("ok", "ok", "fail", "snooze"))
    runner = start_runner()
    wait_for(lambda: Job.objects.count() == 2 and Job.objects.filter(not_before__gt=0).exists())
    failed()
    assert runner.stop() is True
    wait_for(lambda: not Heartbeat.objects.exists() and not list(run_dir.iterdir()))
    rollups = Rollup.objects.all()
    assert (sum(r.succeeded for r in rollups), sum(r.failed for r in rollups)) == (2, 1)


def test_a_stopped_runner_starts_again(note, start_runner):
    runner = start_runner()
    runner.stop()
    note.enqueue()
    runner.start()
    emptied()


def test_a_runner_names_the_tasks_modules_that_were_passed_over(start_runner, caplog, monkeypatch):
    monkeypatch.setitem(discovery.passed_over, "mailer.tasks", "huey")
    start_runner()
    assert caplog.text.count("mailer.tasks: it needs huey") == 1
