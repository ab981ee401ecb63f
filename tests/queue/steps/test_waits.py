import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest

from porch_django import steps
from porch_django.db import dialects
from porch_django.jobs import Batch, Concurrency, GiveUp, job, retry
from porch_django.models import Batch as BatchRow
from porch_django.models import Job, Step
from porch_django.queue.attempts import current_attempt
from porch_django.queue.lifecycle import actions, finish
from porch_django.testing import drain
from tests.queue import helpers
from tests.queue.steps.helpers import drain_for, enqueue, notes, write

pytestmark = pytest.mark.django_db


async def task_group(*coroutines):
    async with asyncio.TaskGroup() as group:
        for coroutine in coroutines:
            group.create_task(coroutine)


class TestSleep:
    def test_it_goes_on_at_the_time_fixed_at_first_and_spends_no_attempt(self):
        durations = [timedelta(days=3), timedelta(days=30), 0]

        def handler():
            steps.run("before", write, "before")
            with suppress(Exception):
                steps.sleep("cool off", durations.pop(0))
            write("after")

        enqueue(handler, max_attempts=1)
        drain()
        actions.run_now(Job.objects.all())
        assert (drain_for(days=2), notes()) == (1, ["before"])
        assert (drain_for(days=3, minutes=1), notes()) == (1, ["before", "after"])

    def test_until_a_moment_that_has_passed_when_it_wakes(self):
        left = [timedelta(hours=1), timedelta(seconds=-1)]

        def handler():
            steps.sleep("until", left.pop(0))
            steps.sleep("late", -5)
            write("after")

        enqueue(handler, max_attempts=1)
        assert (drain_for(hours=2), notes()) == (2, ["after"])

    def test_it_frees_a_concurrency_slot(self):
        @job("nap", concurrency=Concurrency(1))
        def nap():
            write("began")
            steps.sleep("nap", 60)

        nap.enqueue(), nap.enqueue()
        assert (drain(), notes()) == (2, ["began"] * 2)

    @pytest.mark.parametrize("next_step", [False, True])
    def test_a_bare_except_cant_skip_it(self, next_step):
        def handler():
            with suppress(BaseException):
                steps.sleep("nap", 60)
            if next_step:
                steps.run("after", write, "after")

        enqueue(handler)
        drain()
        assert (Job.objects.get().attempts, notes()) == (0, [])
        drain_for(minutes=2)
        assert not Job.objects.exists()

    def test_in_a_task_group(self):
        async def handler():
            async with asyncio.TaskGroup() as group:
                group.create_task(steps.asleep("short", 60))
                group.create_task(steps.asleep("long", 600))
            await steps.arun("after", write, "after")

        enqueue(handler, max_attempts=1)
        drain_for(minutes=9)
        assert (Job.objects.get().state, notes()) == ("waiting", [])
        drain_for(hours=1)
        assert notes() == ["after"]

    @pytest.mark.parametrize("together", [asyncio.gather, task_group])
    def test_it_cuts_short_no_call_that_runs_beside_it(self, together):
        calls = []

        async def outlast_the_sleep():
            calls.append("began")
            while not current_attempt.get().journal.suspension:
                await asyncio.sleep(0)
            await asyncio.sleep(0.01)

        async def chain():
            await steps.arun("first", outlast_the_sleep)
            await steps.arun("second", calls.append, "second")

        async def handler():
            await together(steps.asleep("nap", 60), chain())

        enqueue(handler, max_attempts=1)
        drain()
        assert Step.objects.filter(done=True).count() == 2
        drain_for(minutes=2)
        assert (calls, Job.objects.exists()) == (["began", "second"], False)


@pytest.fixture
def part():
    @job("part", max_attempts=1)
    def part(name):
        if name in part.broken:
            raise OSError
        write(name)

    part.broken = set()
    return part


@pytest.fixture
def whole(part):
    @job("whole", max_attempts=1)
    def whole():
        status = steps.batch("parts", (part.prepare(name) for name in "ab"))
        steps.sleep("nap", 1)
        write(f"{status.succeeded} of {status.total}")

    return whole


class TestBatch:
    def test_it_goes_on_once_the_members_have_succeeded(self, whole):
        whole.enqueue()
        drain_for(minutes=1)
        assert notes() == ["a", "b", "2 of 2"]
        assert (BatchRow.objects.count(), Job.objects.count(), Step.objects.count()) == (1, 0, 0)

    def test_an_empty_batch_is_no_wait(self):
        async def handler():
            assert (await steps.abatch("none", [])).state == "succeeded"

        enqueue(handler)
        assert (drain(), Job.objects.count()) == (1, 0)

    def test_a_batch_that_ends_before_its_job_is_parked_still_wakes_it(self, whole):
        whole.enqueue()
        outcome = helpers.execute(*helpers.claim())
        assert drain() == 2
        finish.record(dialects.current(), [outcome])
        drain_for(minutes=1)
        assert notes()[-1] == "2 of 2"

    def test_a_failure_fails_the_job_and_retry_goes_on_once_members_are_mended(self, whole, part):
        ref, part.broken = whole.enqueue(), {"a"}
        drain(raise_errors=False)
        assert "of 2 members, 1 failed" in Job.objects.get(pk=ref.id, state="failed").errors
        part.broken = set()
        Batch.get(BatchRow.objects.get().pk).retry()
        retry(ref)
        drain_for(minutes=1)
        assert notes() == ["b", "a", "2 of 2"]

    def test_the_handler_may_catch_a_failure(self, part):
        def handler():
            try:
                steps.batch("parts", [part.using(delay=60).prepare("a")])
            except steps.BatchFailed as error:
                assert isinstance(error, GiveUp)
                write(error.batch.status().state)

        enqueue(handler)
        drain()
        Batch.get(BatchRow.objects.get().pk).discard()
        drain()
        assert (notes(), Job.objects.count()) == (["discarded"], 0)

    def test_a_run_that_lost_its_claim_creates_none(self, whole):
        whole.enqueue()
        [claim] = helpers.claim()
        Job.objects.update(claim=1)
        helpers.execute(claim)
        assert (BatchRow.objects.count(), Job.objects.count()) == (0, 1)


def test_an_eager_job_skips_its_sleeps_and_runs_its_batch(whole, configure):
    configure(EAGER=True)
    whole.enqueue()
    assert notes() == ["a", "b", "2 of 2"]
