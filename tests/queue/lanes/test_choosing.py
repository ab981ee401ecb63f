from collections import Counter

import pytest
from django.db import OperationalError
from hypothesis import given, settings
from hypothesis import strategies as st

from porch_django.db import dialects
from porch_django.jobs import Concurrency, job
from porch_django.models import Job
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle import actions
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.testing import drain
from porch_django.wake.hints import NewJob
from tests.queue.helpers import database_is_down

pytestmark = pytest.mark.django_db


def polled(runner_id=1, queues=None):
    dispatcher = Dispatcher(runner_id, queues)
    dispatcher.poll(dialects.current())
    return dispatcher


def shares(dispatcher, capacity):
    return Counter(claim.queue for claim in dispatcher.claim(dialects.current(), capacity))


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({}, {"a": 2, "b": 2, "c": 2}),
        ({"a": 9}, {"b": 3, "c": 3}),
        ({"a": 9, "b": 4}, {"b": 1, "c": 5}),
    ],
)
def test_each_free_thread_goes_to_the_queue_with_the_least_time(fill, usage, expected):
    fill((queue, "work") for queue in "abc" * 20)
    assert shares(polled(), Capacity(6, 6, usage=lambda: Counter(usage))) == expected


def test_a_slow_job_weighs_as_much_as_many_quick_ones(fill):
    fill((name, name) for name in ["slow", "quick"] * 150)
    capacity = Capacity(500, 200, cost=lambda definition: 100 if definition.kind == "slow" else 1)
    assert shares(polled(), capacity) == {"slow": 1, "quick": 100}


def test_under_drain_queues_take_turns():
    ran = []
    handler = job("work")(lambda queue: ran.append(queue))
    for queue in "aaabbc":
        handler.using(queue=queue, priority=ord(queue)).enqueue(queue)
    drain()
    assert "".join(ran) == "abcaba"


@pytest.mark.parametrize("others", [0, 9])
def test_a_queue_gets_no_more_than_its_places_however_it_is_spelled(fill, others):
    job("limited", concurrency=Concurrency(9))(lambda: None)
    fill(
        [("Reports", "work"), *[("reports", "limited")] * others] * 5 + [("mail", "work")] * others
    )
    got = shares(dispatcher := polled(), Capacity(50, 50, places={"reports": 2}))
    assert (got["Reports"] + got["reports"], got["mail"]) == (2, others)
    assert not dispatcher.can_claim(Capacity(50, 50, places={"reports": 0}))


def test_a_pause_holds_for_jobs_that_were_read_ahead(fill):
    fill((queue, "work") for queue in "ab" * 40)
    dispatcher = polled()
    assert shares(dispatcher, Capacity(4, 4)) == {"a": 2, "b": 2}
    actions.pause("a")
    got = Counter()
    while dispatcher.has_lanes:
        got += shares(dispatcher, Capacity(4, 4))
    assert got == {"b": 38}


def test_runners_that_overtake_each_other_take_every_job_once_and_in_order(fill):
    jobs = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("vwxyz"), st.integers(0, 1)))

    @settings(max_examples=20)
    @given(jobs, st.integers(1, 8), st.lists(st.integers(1, 12), min_size=1, max_size=3))
    def check(rows, copies, sizes):
        Job.objects.all().delete()
        for priority in (0, 1):
            if lanes := [row[:2] for row in rows if row[2] == priority]:
                fill(lanes * copies, priority=priority)
        expected = list(Job.objects.order_by("-priority", "id").values_list("queue", "id"))
        runners, claimed = [(polled(n), size) for n, size in enumerate(sizes)], []
        while runners := [runner for runner in runners if runner[0].has_lanes]:
            for dispatcher, size in runners:
                claims = dispatcher.claim(dialects.current(), Capacity(size, size))
                claimed += [(claim.queue, claim.id) for claim in claims]
        for queue in "ab":
            assert [c for c in claimed if c[0] == queue] == [c for c in expected if c[0] == queue]

    check()


def test_a_runner_finds_its_queues_in_every_spelling_and_no_others(fill):
    names = st.text("aAbB_1", min_size=1, max_size=3)

    @settings(max_examples=20)
    @given(
        st.sets(names, min_size=20, max_size=60), st.frozensets(names.map(str.lower), min_size=1)
    )
    def check(present, served):
        Job.objects.all().delete()
        fill((queue, kind) for queue in present for kind in "xy")
        expected = {queue: 2 for queue in present if queue.lower() in served}
        assert shares(polled(queues=served), Capacity(500, 500)) == expected

    check()


def test_a_read_that_fails_midway_loses_no_job(fill):
    fill((queue, "work") for queue in "ab" * 5)
    dispatcher = polled()
    with database_is_down(), pytest.raises(OperationalError):
        shares(dispatcher, Capacity(10, 10))
    assert shares(dispatcher, Capacity(10, 10)) == {"a": 5, "b": 5}


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_limit_that_holds_a_lane_leaves_its_turn_to_the_rest(fill, overtaken):
    job("limited", concurrency=Concurrency(1))(lambda: None)
    fill([("a", "limited"), ("a", "work"), ("b", "work")] * 20)
    dispatcher, got = polled(), Counter()
    if overtaken:
        got += shares(polled(2), Capacity(3, 3))
    while dispatcher.has_lanes:
        got += shares(dispatcher, Capacity(3, 3))
    assert got == {"a": 21, "b": 20}


@pytest.mark.parametrize("change", [{"queue": "unserved"}, {"queue": "b"}, {"kind": "other"}])
def test_a_job_that_left_its_lane_after_it_was_read_is_not_claimed_there(fill, change):
    fill([("a", "work"), ("b", "other")] * 2)
    dispatcher, moved = polled(queues=frozenset("ab")), Job.objects.earliest("id")
    Job.objects.filter(pk=moved.pk).update(**change)
    claims = dispatcher.claim(dialects.current(), Capacity(2, 2))
    assert [(claim.queue, claim.definition.kind) for claim in claims] == [("b", "other")]
    moved.refresh_from_db()
    assert (moved.state, moved.claim, moved.attempts) == ("waiting", None, 0)


def test_a_hint_whose_id_is_another_jobs_never_runs_that_with_the_wrong_handler(fill):
    """As after a rollback on SQLite, or from a second project in the same PostgreSQL database."""
    fill([("a", "mail"), ("a", "refund")])
    mail, refund = Job.objects.order_by("id")
    dispatcher = Dispatcher(1)
    dispatcher.follow(NewJob("a", "refund", 0, mail.pk))
    dispatcher.follow(NewJob("a", "mail", 0, refund.pk))
    assert dispatcher.claim(dialects.current(), Capacity(9, 9)) == []
    assert not dispatcher.only_hinted  # So a poll follows.
    assert shares(polled(), Capacity(9, 9)) == {"a": 2}


@pytest.mark.parametrize("change", [{"not_before": 2**62}, {"limit_id": 7}])
def test_a_named_job_that_has_since_been_delayed_or_held_is_left(fill, change):
    fill([("a", "work")])
    dispatcher = Dispatcher(1)
    dispatcher.follow(NewJob("a", "work", 0, Job.objects.get().pk))
    Job.objects.update(**change)
    assert not shares(dispatcher, Capacity(9, 9))
