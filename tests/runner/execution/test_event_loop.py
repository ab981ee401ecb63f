import asyncio
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, connections, transaction

from porch_django import signals
from porch_django.jobs import current, job, result
from porch_django.models import Heartbeat, Job
from porch_django.queue.lifecycle import actions
from porch_django.runner.config import RunnerConfig
from porch_django.testing import drain
from tests.app.models import Note
from tests.faults.site import let_pass
from tests.runner.helpers import SETTING, last_error, settled, sql
from tests.waiting import wait_for

either_way = pytest.mark.parametrize("async_jobs", [None, 20])


async def until(event):
    while not event.is_set():
        await asyncio.sleep(0.005)


@pytest.fixture
def url():
    class Hello(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hello) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("home", ["threads", "async_jobs", "drain"])
def test_jobs_share_an_http_client_and_a_semaphore(start_runner, url, home):
    client = pytest.importorskip("httpx").AsyncClient(trust_env=False)
    one_at_a_time, statuses = asyncio.Semaphore(1), []

    @job("fetch", max_attempts=1)
    async def fetch():
        async with one_at_a_time:
            statuses.append((await client.get(url)).status_code)

    fetch.enqueue_many([{}] * 6)
    if home == "drain":
        drain()
    else:
        start_runner(async_jobs=6 if home == "async_jobs" else None)
    settled()
    assert statuses == [204] * 6


@pytest.mark.parametrize(("async_jobs", "at_once"), [(None, 2), (600, 600)])
def test_how_many_run_at_once(start_runner, gate, async_jobs, at_once):
    started, threads_before = [], threading.active_count()

    @job("wait")
    async def wait():
        started.append(await Note.objects.acount())
        await until(gate)

    wait.enqueue_many([{}] * (at_once + 5))
    start_runner(threads=2, async_jobs=async_jobs)
    wait_for(lambda: len(started) == at_once)
    assert Job.objects.filter(state="running").count() == at_once
    assert threading.active_count() - threads_before < 15
    gate.set()
    settled()


def test_jobs_that_were_claimed_ahead_wait_for_a_place(start_runner, gate):
    started = []

    @job("wait")
    async def wait(n):
        started.append(n)
        if n >= 100:
            await until(gate)

    wait.enqueue_many({"n": n} for n in range(120))
    start_runner(async_jobs=5)
    running = Job.objects.filter(state="running")
    wait_for(lambda: len(started) >= 105 and Job.objects.count() == 20 and running.count() == 5)
    assert sorted(started) == [*range(105)]
    gate.set()
    settled()


def test_the_budget_is_raised_to_fit_unless_it_was_set(configure):
    assert [RunnerConfig.of(async_jobs=n).budget for n in (None, 10, 1000)] == [500, 500, 2004]
    configure(BUDGET=50, ASYNC_JOBS="1000")
    assert (RunnerConfig.of().budget, RunnerConfig.of().async_jobs) == (50, 1000)


@pytest.mark.parametrize("full", ["threads", "loop"])
def test_threads_and_the_loop_do_not_wait_for_each_other(start_runner, gate, full):
    async def awaits(wait):
        await (until(gate) if wait else asyncio.sleep(0))

    handlers = [job("sync")(lambda wait: wait and gate.wait()), job("async")(awaits)]
    slow, quick = handlers if full == "threads" else handlers[::-1]
    with transaction.atomic():
        slow.enqueue_many([{"wait": True}] * 30)
        quick.enqueue_many([{"wait": False}] * 30)
    start_runner(threads=2, async_jobs=2)
    wait_for(lambda: not Job.objects.filter(kind=quick.kind).exists())
    quick.enqueue(wait=False)
    wait_for(lambda: not Job.objects.filter(kind=quick.kind).exists())
    assert Job.objects.filter(state="running").count() == 2


async def with_a_cursor(pause):
    rows = []
    async for note in Note.objects.order_by("pk").aiterator(chunk_size=1):
        rows.append(note.text)
        await pause()
    return rows


async def with_a_setting(pause):
    await sync_to_async(sql)(SETTING[0])
    await pause()
    return await sync_to_async(sql)(SETTING[1])


async def with_a_transaction(pause):
    block = transaction.atomic()
    await sync_to_async(block.__enter__)()
    await pause()
    inside = await sync_to_async(lambda: connection.in_atomic_block)()
    await sync_to_async(block.__exit__)(None, None, None)
    return inside


@pytest.mark.parametrize("use", [with_a_cursor, with_a_setting, with_a_transaction])
def test_a_job_keeps_its_connection_only_while_it_has_state_there(start_runner, gate, use):
    Note.objects.bulk_create([Note(text="a"), Note(text="b")])
    paused, own, others, values = threading.Event(), [], [], []
    wrapper = sync_to_async(lambda: connections["default"])

    async def pause():
        own.append(await wrapper())
        paused.set()
        await until(gate)

    @job("holder", max_attempts=1)
    async def holder():
        values.append(await use(pause))

    @job("other", max_attempts=1)
    async def other():
        await Note.objects.acount()
        others.append(await wrapper())

    holder.enqueue()
    start_runner(threads=2, async_jobs=20)
    wait_for(paused.is_set)
    if use is with_a_transaction and connection.vendor == "sqlite":
        gate.set()  # It has the only write lock.
        settled()
    other.enqueue_many([{}] * 10)
    wait_for(lambda: len(others) == 10)
    assert gate.is_set() or own[0] not in others
    gate.set()
    settled()
    assert len(set(own)) == 1
    assert values[0] in (["a", "b"], True, [(77,)], [("a",)], (("a",),))


@either_way
def test_a_transaction_left_open_fails_the_job(start_runner, async_jobs):
    @job("leak", max_attempts=1)
    async def leak():
        await sync_to_async(transaction.atomic().__enter__)()
        await Note.objects.acreate()

    leak.enqueue()
    start_runner(async_jobs=async_jobs)
    assert "left a transaction open" in last_error()
    assert not Note.objects.exists()


def test_jobs_share_no_connection_through_to_thread(start_runner):
    seen = []

    @job("thread")
    async def thread():
        seen.append(await asyncio.to_thread(sql, SETTING[1]))
        await asyncio.to_thread(sql, SETTING[0])

    thread.enqueue_many([{}] * 3)
    start_runner(threads=1)
    settled()
    assert seen == [sql(SETTING[1])] * 3


@either_way
def test_a_timed_out_job_ends_only_when_its_sync_call_has(start_runner, gate, async_jobs):
    cancelled = threading.Event()

    @job("slow", timeout=0.2, max_attempts=1)
    async def slow():
        try:
            await sync_to_async(gate.wait)()
        finally:
            cancelled.set()

    slow.enqueue()
    job("quick")(lambda: None).using(delay=0.3).enqueue()
    start_runner(async_jobs=async_jobs)
    wait_for(lambda: cancelled.is_set() and Job.objects.count() == 1)
    assert Job.objects.get().state == "running"
    gate.set()
    assert "past its timeout of 0.2 s" in last_error()


def test_progress_cancelling_results_and_signals_work_on_the_loop(start_runner, configure):
    configure(LEASE=2)
    heard = []

    def receiver(signal, job, **kwargs):
        heard.append((signal, job.id, Note.objects.count()))

    @job("count", keep=True)
    async def count(n):
        current().progress(n, 9)
        await asyncio.sleep(600 * n)
        return current().id

    refs = [count.enqueue(n) for n in range(3)]
    for signal in (signals.job_started, signals.job_succeeded, signals.job_failed):
        signal.connect(receiver, sender=count)
    start_runner(async_jobs=5)
    wait_for(lambda: len(getattr(Heartbeat.objects.first(), "progress", None) or ()) == 2)
    runner = Heartbeat.objects.get()
    assert [runner.progress_of(row) for row in Job.objects.order_by("pk")] == [(1, 9), (2, 9)]
    actions.cancel(Job.objects.all())
    settled()
    assert result(refs[0]).value == refs[0].id
    assert str(result(refs[1]).errors[0]).startswith("Cancelled")
    assert [signal for signal, pk, _ in heard if pk == refs[0].id] == [
        signals.job_started,
        signals.job_succeeded,
    ]
    assert [signal for signal, _, _ in heard].count(signals.job_failed) == 2


def test_a_task_that_outlives_its_handler_keeps_no_thread(start_runner):
    async def keep_querying():
        while True:
            await sync_to_async(sql)(SETTING[0])

    @job("fan-out", max_attempts=1)
    async def fan_out():
        # When one fails, `gather` leaves the others running.
        await asyncio.gather(keep_querying(), keep_querying(), sync_to_async(int)("x"))

    @job("next", max_attempts=1)
    async def later():
        await Note.objects.acreate()

    fan_out.enqueue_many([{}] * 5)
    later.enqueue()
    start_runner(threads=1, async_jobs=1)
    wait_for(Note.objects.exists, 10)


@either_way
def test_a_call_that_would_wait_for_its_own_thread_fails(start_runner, async_jobs):
    @job("nested", max_attempts=1)
    async def nested():
        await sync_to_async(lambda: asyncio.run(Note.objects.acount()))()

    nested.enqueue()
    start_runner(async_jobs=async_jobs)
    assert "its own thread" in last_error()


def test_a_stop_waits_for_async_jobs(start_runner, gate):
    started = threading.Event()

    @job("wait")
    async def wait():
        started.set()
        await until(gate)
        await Note.objects.acreate()

    wait.enqueue()
    runner = start_runner(async_jobs=5)
    wait_for(started.is_set)
    assert runner.stop(0) is False
    gate.set()
    assert runner.stop(20) is True
    assert (Note.objects.count(), Job.objects.count()) == (1, 0)


@either_way
@pytest.mark.parametrize("how", ["exit", "stop"])
def test_a_job_cannot_end_the_loop_for_the_others(start_runner, async_jobs, how):
    async def end():
        sys.exit(3) if how == "exit" else asyncio.get_running_loop().stop()

    @job("rude", max_attempts=1)
    async def rude():
        await asyncio.create_task(end())

    @job("next")
    async def later():
        await Note.objects.acreate()

    rude.enqueue()
    start_runner(async_jobs=async_jobs)
    settled()
    later.enqueue()
    wait_for(Note.objects.exists)


@pytest.mark.slow
@either_way
def test_a_job_that_blocks_the_loop_is_named_and_holds_up_nothing_else(
    start_runner, configure, gate, caplog, async_jobs
):
    configure(LEASE=1)
    starts = []

    async def in_a_task():
        starts.append(1)
        gate.wait()

    @job("blocker")
    async def blocker():
        await asyncio.create_task(in_a_task())

    ref = blocker.enqueue()
    start_runner(async_jobs=async_jobs)
    wait_for(lambda: starts)
    start_runner(queues="other")
    let_pass(3)
    job("sync")(lambda: Note.objects.create()).enqueue()
    wait_for(Note.objects.exists)
    wait_for(lambda: f"blocker #{ref.id} is blocking the event loop" in caplog.text)
    assert Job.objects.values_list("state", "crashes").get(pk=ref.id) == ("running", 0)
    gate.set()
    settled()
    assert (starts, caplog.text.count("is blocking")) == ([1], 1)
