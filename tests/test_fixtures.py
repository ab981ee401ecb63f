"""`loaddata` onto a database that has rows of its own."""

import json

import pytest
from django.core import serializers
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from porch_django.models import (
    FlagChange,
    Heartbeat,
    Job,
    KeptResult,
    Limit,
    Pause,
    Rollup,
    RunTotal,
    Schedule,
)

pytestmark = pytest.mark.django_db

_RESULT = {"kind": "k", "queue": "q", "priority": 0, "payload": "{}", "status": "succeeded"}
# For each model: the column that tells two rows apart, and the rest.
ROWS = {
    Job: ("payload", {"kind": "mail", "enqueued_at": 5}),
    KeptResult: ("result_id", {**_RESULT, "attempts": 0, "enqueued_at": 1, "finished_at": 2}),
    Schedule: ("name", {"kind": "mail", "cron": "0 0 * * *", "tz": "UTC", "next_at": 1}),
    Pause: ("queue", {}),
    RunTotal: ("kind", {}),
    Rollup: ("kind", {"minute": 60_000}),
    FlagChange: ("name", {"changed_at": 5, "after": {"on": 1, "percent": None}}),
}


def add(model, name, **values):
    column, rest = ROWS[model]
    return model.objects.create(**{column: name, **rest, **values})


def names(model):
    return list(model.objects.order_by("pk").values_list(ROWS[model][0], flat=True))


@pytest.fixture
def dump(tmp_path):
    """Dump porch's rows, and delete those of the given models."""

    def run(*emptied, name="dump.json"):
        call_command("dumpdata", "porch", output=tmp_path / name, verbosity=0)
        for model in emptied:
            model.objects.all().delete()
        return tmp_path / name

    return run


def load(*paths):
    call_command("loaddata", *paths, verbosity=0)


@pytest.mark.parametrize("model", ROWS)
def test_rows_with_one_id_are_both_kept_and_a_second_load_adds_nothing(model, dump):
    first, _ = add(model, "a"), add(model, "b")
    path = dump(model)
    add(model, "live", pk=first.pk)
    for _ in range(2):
        load(path)
        assert names(model) == ["live", "a", "b"]
    add(model, "later")


@pytest.mark.parametrize("model", ROWS)
def test_an_empty_table_gets_the_dump_as_it_is(model, dump):
    add(model, "a", pk=700), add(model, "b", pk=900)
    before = list(model.objects.order_by("pk").values())
    load(dump(model))
    assert list(model.objects.order_by("pk").values()) == before


@pytest.mark.parametrize("model", ROWS)
def test_a_row_that_is_here_under_another_id_is_not_added(model, dump):
    add(model, "a", pk=700)
    path = dump(model)
    add(model, "a", pk=900)
    load(path)
    assert model.objects.get().pk == 900


def test_jobs_that_are_alike_all_count(dump):
    first, *_ = (add(Job, "twin") for _ in range(3))
    path = dump(Job)
    add(Job, "live", pk=first.pk)
    for _ in range(2):
        load(path)
        assert names(Job) == ["live", "twin", "twin", "twin"]


def test_two_dumps_with_the_same_ids_load_together(dump):
    pk = add(Job, "gone").pk + 1
    Job.objects.all().delete()
    paths = []
    for name in "ab":
        add(Job, name, pk=pk)
        paths.append(dump(Job, name=f"{name}.json"))
    for _ in range(2):
        load(*paths)
        assert names(Job) == ["a", "b"]


def test_rows_that_have_moved_on_are_not_set_back(dump):
    add(Job, "a"), add(Schedule, "nightly"), add(Rollup, "mail")
    times = {"lease_ms": 1, "started_at": 1, "beat_at": 1}
    Heartbeat.objects.create(id=7, host="web", pid=1, threads=1, **times)
    Limit.objects.create(id=7, kind="mail", rule="rate", review_at=3)
    path = dump()
    Job.objects.update(state="running", runner_id=7, claim=1)
    Schedule.objects.update(next_at=9)
    Rollup.objects.update(succeeded=9)
    Heartbeat.objects.update(beat_at=9)
    Limit.objects.update(next_start=9)
    moved_on = dump(name="later.json").read_text()
    load(path)
    assert dump(name="later.json").read_text() == moved_on


def test_added_jobs_keep_their_schedule_and_limit_but_no_live_runner(dump):
    job = add(Job, "tick", state="running", runner_id=7, claim=1)
    add(Schedule, "mail", last_job_id=job.pk)
    Heartbeat.objects.create(id=7, host="w", pid=1, threads=1, lease_ms=1, started_at=1, beat_at=1)
    Limit.objects.create(id=7, kind="mail", rule="rate", review_at=3)
    path = dump(Job, Schedule)
    add(Job, "live", pk=job.pk)
    Limit.objects.update(review_at=None)
    load(path)
    loaded = Job.objects.get(pk=Schedule.objects.get().last_job_id)
    assert (loaded.payload, loaded.runner_id, Limit.objects.get().review_at) == ("tick", None, 3)


def test_a_fixture_written_by_hand_loads_once(tmp_path):
    row = {"model": "porch.job", "fields": {"kind": "mail", "payload": "a"}}
    (tmp_path / "jobs.json").write_text(json.dumps([{**row, "pk": add(Job, "live").pk}, row]))
    for _ in range(2):
        load(tmp_path / "jobs.json")
        assert names(Job) == ["live", "a", "a"]


def test_deserializing_outside_a_transaction(transactional_db, dump):
    first, _ = add(Job, "twin"), add(Job, "twin")
    text = dump(Job).read_text()
    add(Job, "live", pk=first.pk)
    for _ in range(2):
        for row in serializers.deserialize("json", text):
            row.save()
        assert names(Job) == ["live", "twin", "twin"]


def test_a_load_reads_the_whole_table_once(dump):
    jobs = [add(Job, str(n)) for n in range(10)]
    path = dump(Job)
    add(Job, "live", pk=jobs[0].pk)
    with CaptureQueriesContext(connection) as queries:
        load(path)
    reads = [q["sql"] for q in queries if "SELECT" in q["sql"] and "payload" in q["sql"]]
    assert len([sql for sql in reads if "WHERE" not in sql]) == 1
