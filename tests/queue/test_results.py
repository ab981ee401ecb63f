import json
from decimal import Decimal
from uuid import UUID

import pytest
from django.db import connection

from porch_django.db import dialects
from porch_django.jobs import Result, current, job, result
from porch_django.models import Job, KeptResult, Rollup
from porch_django.queue import pruning
from porch_django.queue.claims import Ending, Outcome
from porch_django.queue.lifecycle import actions, finish
from porch_django.support import clock
from porch_django.testing import drain
from tests.queue.helpers import claim

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize("value", [None, {"total": Decimal("1.50")}])
def test_a_result_follows_its_job(atomic, value):
    ref = job("kept", keep=True, atomic=atomic)(lambda: value).enqueue()
    assert result(ref.result_id) == Result("waiting")
    drain()
    assert result(ref.result_id) == Result("succeeded", value)


def test_a_job_keeps_nothing_unless_asked():
    ref = job("plain")(lambda: 1).enqueue()
    drain()
    assert (ref.result_id, KeptResult.objects.count()) == (None, 0)


@pytest.mark.parametrize("token", [None, "", "0" * 32, "\0", "é" * 500])
def test_an_unknown_token_gives_none(token):
    job("plain")(lambda: 1).enqueue()
    assert result(token) is None


def test_every_form_of_an_id_finds_the_result():
    ref = job("kept", keep=True)(lambda: 1).enqueue()
    drain()
    uuid = UUID(ref.result_id)
    forms = [uuid, str(uuid), uuid.hex.upper(), f" {uuid}\n", uuid.urn, ref]
    assert [result(form).value for form in forms] == [1] * len(forms)


def test_a_jobs_id_is_not_taken_for_an_unknown_token():
    with pytest.raises(TypeError, match="result_id"):
        result(job("kept", keep=True)(lambda: 1).enqueue().id)


@pytest.mark.parametrize(
    ("value", "reason"),
    [(object(), "object"), ("x" * 2**21, "MAX_PAYLOAD_BYTES"), ({1: "a"}, "the key 1")],
    ids=["object", "huge", "key"],
)
def test_a_value_that_cannot_be_stored_raises_when_read_and_the_job_is_done(value, reason):
    ref = job("kept", keep=True)(lambda: value).enqueue()
    assert drain() == 1
    kept = result(ref.result_id)
    assert (kept.status, Job.objects.count()) == ("succeeded", 0)
    assert reason in kept.note and reason in repr(kept)
    with pytest.raises(ValueError, match=f"The return value.*{reason}"):
        kept.value  # noqa: B018


def test_a_failure_is_kept_past_a_discard():
    ref = job("kept", keep=True, max_attempts=1)(lambda: 1 / 0).enqueue()
    drain(raise_errors=False)
    actions.discard(Job.objects.all())
    kept = result(ref.result_id)
    assert (kept.status, kept.errors[0].error) == ("discarded", "builtins.ZeroDivisionError")


def test_a_retry_replaces_the_failure_and_keeps_its_errors():
    divisors = [1, 0]
    ref = job("kept", keep=True, max_attempts=1)(lambda: 1 // divisors.pop()).enqueue()
    drain(raise_errors=False)
    actions.retry(Job.objects.all())
    assert result(ref.result_id).status == "waiting"
    drain()
    kept = result(ref.result_id)
    assert (kept.status, kept.value, len(kept.errors)) == ("succeeded", 1, 1)


def test_a_plain_sql_row_is_kept_as_its_handler_asks():
    job("kept", keep=True)(lambda: current().attempt)
    Job.objects.create(kind="kept", payload="{}")
    drain()
    assert result(KeptResult.objects.get().result_id).value == 1


def test_pruning_goes_in_batches_and_spares_jobs_and_fresh_records(configure, monkeypatch):
    configure(RESULT_RETENTION=60)
    monkeypatch.setattr(pruning, "MAX_IDS", 2)
    db, handler = dialects.current(), job("kept", keep=True)(lambda: 1)
    Job.objects.create(kind="old", payload="{}", state="failed", enqueued_at=1)
    Rollup.objects.bulk_create(Rollup(minute=minute, kind="kept") for minute in (0, db.now()))
    handler.enqueue_many([{}] * 3)
    drain()
    with clock.shifted(61_000):
        fresh = handler.enqueue()
        drain()
        assert [pruning.prune(db, db.now()) for _ in range(2)] == [True, False]
    assert KeptResult.objects.get().result_id == fresh.result_id
    assert (Job.objects.count(), Rollup.objects.count()) == (1, 1)


@pytest.mark.django_db
def test_no_statement_carries_many_large_results():
    large = job("large", keep=True)(lambda: None)
    large.enqueue_many([{}] * 5)
    value = json.dumps("x" * 900_000)
    sizes = []

    def measure(execute, sql, params, *rest):
        sizes.append(len(str(params)))
        return execute(sql, params, *rest)

    outcomes = [Outcome(held, Ending.SUCCEEDED, value=value) for held in claim(5)]
    with connection.execute_wrapper(measure):
        finish.record(dialects.current(), outcomes)
    assert KeptResult.objects.filter(value=value).count() == 5
    assert max(sizes) < 2**20


def test_many_results_cost_few_queries_and_each_is_its_own_jobs(django_assert_max_num_queries):
    echo = job("echo", keep=True)(lambda n: n)
    echo.enqueue_many({"n": n} for n in range(60))
    first, lost, *claims = claim(60)
    Job.objects.filter(pk=lost.id).update(claim=lost.token + 1)
    texts = {held.result_id: f"'%s\\ \0 🙂 {held.id}" for held in (lost, *claims)}
    outcomes = [
        Outcome(first, Ending.SUCCEEDED, note="Too large."),
        *(
            Outcome(c, Ending.SUCCEEDED, value=json.dumps(texts[c.result_id]))
            for c in (lost, *claims)
        ),
    ]
    payloads = dict(Job.objects.exclude(pk=lost.id).values_list("result_id", "payload"))
    with django_assert_max_num_queries(50):
        finish.record(dialects.current(), outcomes)
    assert dict(KeptResult.objects.values_list("result_id", "payload")) == payloads
    assert all(result(held.result_id).value == texts[held.result_id] for held in claims)
    assert KeptResult.objects.get(value=None).note == "Too large."
    assert Job.objects.get().pk == lost.id
