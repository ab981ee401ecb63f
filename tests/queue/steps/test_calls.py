import asyncio
import enum
from datetime import date
from decimal import Decimal

import pytest
from django.core import serializers
from django.db import connection, transaction

from porch_django import steps
from porch_django.db import dialects
from porch_django.jobs import Cancelled, current, discard, job, retry
from porch_django.models import Job, Step
from porch_django.queue import pruning
from porch_django.queue.attempts import current_attempt
from porch_django.queue.claims import Ending
from porch_django.queue.steps import journal
from porch_django.testing import drain
from tests.queue import helpers
from tests.queue.steps.helpers import drain_for, enqueue, fails_at_once, notes, write

pytestmark = pytest.mark.django_db


class Size(enum.Enum):
    SMALL = "s"


def fail_first():
    if current().attempt == 1:
        raise OSError


def test_a_retry_skips_what_is_done_and_sees_the_same_values():
    seen = []

    def measure(text, *, name) -> tuple[Size, Decimal, date, str]:
        write(text)
        return Size.SMALL, Decimal("1.50"), date(2026, 3, 4), name * 2000

    def handler():
        seen.append(steps.run("measure", measure, "measured", name="x"))
        seen.append(steps.atomic("write", write, "written"))
        fail_first()

    enqueue(handler)
    assert drain_for(hours=1) == 2
    assert seen == [(Size.SMALL, Decimal("1.50"), date(2026, 3, 4), "x" * 2000), "written"] * 2
    assert notes() == ["measured", "written"]
    assert not Job.objects.exists()
    assert not Step.objects.exists()


def test_a_function_needs_no_signature():
    def odd():
        return 7

    def handler():
        seen.extend([steps.run("odd", odd), steps.run("in C", max, 1, 2)])

    seen, odd.__signature__ = [], object()  # Python 3.11.2 can't read that of an `AsyncMock`.
    enqueue(handler)
    drain()
    assert seen == [7, 2]


def test_the_async_forms():
    seen = []

    async def fetch(text):
        await asyncio.sleep(0)
        seen.append(text)
        return text

    async def handler():
        values = await asyncio.gather(steps.arun("a", fetch, "a"), steps.arun("b", fetch, "b"))
        values.append(await steps.arun("sync", write, "sync"))
        values.append(await steps.arun("lambda", lambda: fetch("lambda")))
        values.append(await steps.aatomic("atomic", write, "atomic"))
        assert values == ["a", "b", "sync", "lambda", "atomic"]
        fail_first()

    enqueue(handler)
    assert drain_for(hours=1) == 2
    assert (sorted(seen), notes()) == (["a", "b", "lambda"], ["sync", "atomic"])
    assert not Job.objects.exists()


def test_a_deploy_may_add_drop_and_move_steps():
    def handler():
        names = ["a", "b", "c"] if current().attempt == 1 else ["new", "c", "a", "a "]
        for name in names:
            (steps.run if current().attempt == 1 else steps.atomic)(name, write, name)
        fail_first()

    enqueue(handler)
    drain_for(hours=1)
    assert notes() == ["a", "b", "c", "new", "a "]


def test_steps_go_with_a_job_whose_handler_has_lost_them():
    def handler():
        if current().attempt == 1:
            steps.run("a", write, "a")
        fail_first()

    enqueue(handler, keep=True)
    drain_for(hours=1)
    assert not Step.objects.exists()


def test_an_atomic_step_that_fails_leaves_nothing_and_the_next_is_still_found():
    def write_and_fail():
        write("undone")
        return object()

    def handler():
        if current().attempt == 1:
            with pytest.raises(Exception, match="value of the step 'first'"):
                steps.atomic("first", write_and_fail)
        steps.atomic("second", write, "second")
        fail_first()

    enqueue(handler)
    drain_for(hours=1)
    assert notes() == ["second"]


def test_retry_keeps_the_steps_and_discard_takes_them():
    def handler():
        steps.run("a", write, "a")
        raise OSError

    ref = enqueue(handler, max_attempts=1)
    drain(raise_errors=False)
    retry(ref)
    drain(raise_errors=False)
    assert (notes(), Step.objects.count()) == (["a"], 1)
    discard(ref)
    assert not Step.objects.exists()


def test_pruning_takes_the_steps_of_a_job_deleted_by_plain_sql():
    def handler():
        steps.run("a", write, "a")
        raise OSError

    gone = enqueue(handler)
    kept = Job.objects.create(kind=gone.kind, payload="{}")
    drain(raise_errors=False)
    Job.objects.filter(pk=gone.id).delete()
    pruning.prune(db := dialects.current(), db.now() + 365 * 86_400_000)
    assert [*Step.objects.values_list("job_id", flat=True)] == [kept.pk]


def test_a_loaded_job_brings_its_steps_to_its_new_id():
    def handler():
        steps.run("a", write, "a")
        fail_first()

    ref = enqueue(handler)
    drain(raise_errors=False)
    dump = serializers.serialize("json", [*Job.objects.all(), *Step.objects.all()])
    discard(ref)
    Job.objects.create(pk=ref.id, kind="other", payload="{}")
    for _ in range(2):
        with transaction.atomic():
            for row in serializers.deserialize("json", dump):
                row.save()
    assert Step.objects.get().job_id == Job.objects.get(kind=ref.kind).pk != ref.id
    assert (drain_for(hours=1), notes()) == (1, ["a"])


@pytest.mark.parametrize("step", [steps.run, steps.atomic])
@pytest.mark.parametrize("earlier", [0, 1])
def test_a_run_that_lost_its_claim_stores_nothing(step, earlier):
    def handler():
        for n in range(earlier):
            steps.run(f"earlier {n}", int)
        Job.objects.update(claim=1)
        step("late", write, "late")
        write("after")

    enqueue(handler)
    assert helpers.execute(*helpers.claim()).ending is Ending.LOST
    assert notes() == ([] if step is steps.atomic else ["late"])
    assert Step.objects.count() == earlier


@pytest.mark.parametrize(
    ("ask", "error"),
    [({"cancelled": True}, Cancelled), ({"deadline": 0}, TimeoutError)],
)
def test_a_cancel_or_a_timeout_ends_it_at_the_next_step(ask, error):
    def handler():
        steps.run("a", write, "a")
        for name, value in ask.items():
            setattr(current_attempt.get(), name, value)
        steps.run("b", write, "b")

    enqueue(handler, timeout=60)
    with pytest.raises(error):
        drain()
    assert notes() == ["a"]


@pytest.mark.parametrize("stepped", ["older", "newer"])
def test_a_job_with_steps_is_no_duplicate(stepped):
    @job("sync", unique=True, backoff=60)
    def sync():
        steps.run("a", write, "a")
        if current().id == marked and current().attempt == 1:
            raise OSError

    first = sync.using(delay=0 if stepped == "older" else 30).enqueue()
    second = sync.using(delay=30 if stepped == "older" else 0).enqueue()
    marked = (first if stepped == "older" else second).id
    drain(raise_errors=False)
    Job.objects.update(not_before=0)
    assert drain() == 2
    assert notes() == ["a", "a"]


class TestMisuse:
    def test_a_value_that_cant_be_stored(self):
        def handler():
            steps.run("a", object)

        fails_at_once(handler, "value of the step 'a'.*object")

    def test_a_name_used_twice(self):
        def handler():
            for _ in range(2):
                steps.run("a", write, "a")

        fails_at_once(handler, "'a' was reached twice")
        assert notes() == ["a"]

    @pytest.mark.parametrize("name", ["", 7, "a\0", "x" * 191])
    def test_a_bad_name(self, name):
        def handler():
            steps.run(name, int)

        fails_at_once(handler, "can't name a step")

    def test_too_many(self, monkeypatch):
        monkeypatch.setattr(journal, "MAX_STEPS", 3)

        def handler():
            for n in range(4):
                steps.run(f"{n}", write, n)

        fails_at_once(handler, "past 3 steps")
        assert notes() == ["0", "1", "2"]

    @pytest.mark.parametrize("outer", [steps.run, steps.atomic])
    def test_inside_another_step(self, outer):
        def handler():
            outer("outer", steps.run, "inner", write, "a")

        fails_at_once(handler, "'inner' is inside the function of the step 'outer'")

    @pytest.mark.parametrize("by_option", [False, True])
    def test_inside_a_transaction(self, by_option):
        def handler():
            steps.run("a", int)

        function = handler if by_option else transaction.atomic(handler)
        fails_at_once(function, "inside a transaction", atomic=by_option)

    def test_an_async_function_in_a_sync_step(self):
        def handler():
            steps.run("a", asyncio.sleep, 0)

        fails_at_once(handler, "steps.arun")

    def test_a_statement_that_would_commit_an_atomic_step(self):
        def commit():
            write("a")
            with connection.cursor() as cursor:
                cursor.execute("COMMIT")

        def handler():
            steps.atomic("a", commit)

        fails_at_once(handler, "could commit its transaction early")
        assert notes() == []

    def test_a_name_that_was_another_sort_of_step(self):
        def handler():
            steps.run("a", int) if current().attempt == 1 else steps.sleep("a", 1)
            fail_first()

        enqueue(handler)
        drain_for(hours=1)
        assert "stored as a call, and is now a sleep" in Job.objects.get(state="failed").errors


def test_outside_a_job_they_do_the_work_or_raise():
    assert [steps.run("a", write, "a"), steps.atomic("a", write, "b")] == notes() == ["a", "b"]
    assert [n * 2 for n in steps.each("a", [1, 2])] == [2, 4]
    with pytest.raises(RuntimeError, match="inside a running job"):
        steps.sleep("a", 1)
    with pytest.raises(RuntimeError, match="inside a running job"):
        steps.batch("a", [])
    assert not Step.objects.exists()


def test_a_later_step_costs_one_statement(django_assert_num_queries):
    def handler():
        steps.run("first", int)
        with django_assert_num_queries(1):
            steps.run("second", int)

    enqueue(handler)
    assert drain() == 1
