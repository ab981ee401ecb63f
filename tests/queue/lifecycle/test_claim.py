import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from hypothesis import strategies as st

from porch_django.db import dialects
from porch_django.jobs import enqueue, job
from porch_django.models import Job, Limit
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle import actions, finish
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.support import clock
from porch_django.wake.hints import NewJob
from tests.queue.helpers import claim, clear_indexes, database_work

pytestmark = pytest.mark.django_db


def nothing():
    pass


def test_batches_follow_priority_then_id_across_kinds():
    handlers = [job(f"kind{n}")(nothing) for n in range(4)]
    rows = st.lists(st.tuples(st.sampled_from(handlers), st.integers(-1, 1)), max_size=40)

    @settings(max_examples=25)
    @given(rows, st.integers(1, 15))
    def check(rows, size):
        Job.objects.all().delete()
        expected = sorted((-p, handler.using(priority=p).enqueue().id) for handler, p in rows)
        db, dispatcher, claimed = dialects.current(), Dispatcher(1), []
        dispatcher.poll(db)
        while dispatcher.has_lanes:
            batch = dispatcher.claim(db, Capacity(size, size))
            assert len(batch) <= size
            claimed += [(-c.priority, c.id) for c in batch]
        assert claimed == expected

    check()


def test_more_kinds_than_fit_in_one_statement():
    ids = [job(f"kind{n}")(nothing).enqueue().id for n in range(520)]
    assert [c.id for c in claim(600)] == ids


def test_a_due_retry_goes_before_newer_jobs_and_remembers_when_it_was_due():
    handler = job(nothing)
    late = handler.using(delay=60).enqueue()
    handler.enqueue()
    due = Job.objects.get(pk=late.id).not_before
    assert Dispatcher(1).poll(dialects.current()).next_at == due
    with clock.shifted(61_000):
        assert claim()[0].id == late.id
    assert Job.objects.get(pk=late.id).due_at == due


def test_a_pause_holds_even_for_a_runner_that_has_not_looked_since():
    job(nothing).enqueue()
    db, dispatcher = dialects.current(), Dispatcher(1)
    dispatcher.poll(db)
    actions.pause("default")
    assert dispatcher.claim(db, Capacity(1)) == []


def test_a_kind_in_other_letters_is_unknown_and_blocks_nothing():
    Job.objects.create(kind="MAIL", payload="{}")
    ref = job("mail")(nothing).enqueue()
    assert [c.id for c in claim(5)] == [ref.id]


def test_an_idle_poll_is_one_query(django_assert_num_queries):
    job(nothing).using(delay=60).enqueue()
    with django_assert_num_queries(1):
        Dispatcher(1).poll(dialects.current())


def test_a_batch_costs_one_statement_to_claim_and_one_to_finish():
    job(nothing).enqueue_many([{}] * 500)
    db, dispatcher = dialects.current(), Dispatcher(1)
    dispatcher.poll(db)
    with CaptureQueriesContext(connection) as queries:
        claims = dispatcher.claim(db, Capacity(500, 500))
        finish.record(db, [Outcome(c, Ending.SUCCEEDED) for c in claims])
    statements = [q for q in queries if "SAVEPOINT" not in q["sql"]]
    # MySQL has no UPDATE ... RETURNING: it checks for a pause, selects, and then updates.
    assert len(statements) == (4 if connection.vendor == "mysql" else 2)
    assert not Job.objects.exists()


def test_rows_that_cannot_run_are_never_read():
    clear_indexes()
    first, second = job("first")(nothing), job("second")(nothing)
    many = [{}] * 4000
    for fields in ({"state": "failed"}, {"limit_id": 7}, {"kind": "unknown"}):
        Job.objects.bulk_create(Job(**{"kind": "first", **fields}, payload="{}") for _ in many)
    Limit.objects.create(id=7, kind="first", rule="rate", review_at=2**62)
    first.using(delay=600).enqueue_many(many)
    first.using(queue="paused").enqueue_many(many)
    actions.pause("paused")
    first.enqueue()
    second.enqueue_many(many)
    with database_work() as work:
        assert len(claim(2)) == 2
    assert work.steps < 1000


def test_an_unknown_kind_is_logged_as_text(caplog):
    Job.objects.create(kind="a\nforged line", payload="{}")
    enqueue("unknown")
    assert claim() == []
    assert ["\n" in message for message in caplog.messages] == [False, False]


@pytest.mark.parametrize(
    ("queue", "kind", "named", "claimed"),
    [
        ("default", "a", "a", 1),
        ("paused", "a", "a", 0),
        ("default", "b", "b", 0),
        ("q", "b", "a", 0),
    ],
)
def test_a_hint_leads_to_a_job_with_no_poll_but_only_to_one_that_may_start(
    queue, kind, named, claimed
):
    job("a")(nothing)
    actions.pause("paused")
    dispatcher = Dispatcher(1)
    dispatcher.follow(NewJob(queue, named, 0, enqueue(kind, queue=queue).id))
    assert len(dispatcher.claim(dialects.current(), Capacity(1))) == claimed


def test_batches_of_one_lane_keep_their_order_and_miss_nothing_that_comes_in_ahead():
    handler, db, dispatcher = job("a")(nothing), dialects.current(), Dispatcher(1)
    ids = [handler.using(priority=priority).enqueue().id for priority in (0, 0, 0, 0, 1, 1, 1)]

    def batch(size):
        return [claim.id for claim in dispatcher.claim(db, Capacity(size, size))]

    dispatcher.poll(db)
    assert [batch(2), batch(2)] == [ids[4:6], [ids[6], ids[0]]]
    urgent = handler.using(priority=9).enqueue().id
    dispatcher.poll(db)
    assert batch(2) == [urgent, ids[1]]
    hinted = handler.using(priority=9).enqueue().id
    dispatcher.follow(NewJob("default", "a", 9, hinted))
    assert batch(9) == [hinted, *ids[2:4]]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="The others name their index")
@pytest.mark.parametrize("kinds", [1, 2])
def test_a_claim_that_goes_on_from_the_last_still_uses_the_claim_index(kinds):
    db, dispatcher = dialects.current(), Dispatcher(1)
    for n in range(kinds):
        job(f"kind{n}")(nothing).enqueue_many([{}] * 5000)
    job("later")(nothing).using(delay=600).enqueue_many([{}] * 5000)
    db.run("ANALYZE wf_jobs")
    dispatcher.poll(db)
    with CaptureQueriesContext(connection) as queries:
        dispatcher.claim(db, Capacity(10, 10))
    assert "id >=" in queries[0]["sql"]
    assert str(db.rows(f"EXPLAIN {queries[0]['sql']}")).count("wf_jobs_claim") == 2
