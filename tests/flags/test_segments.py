"""A segment's faults reach neither the answer nor the caller's transaction."""

from contextlib import suppress

import pytest
from django.db import DatabaseError, Error, connection, transaction

from porch_django import flags
from porch_django.jobs import job
from porch_django.models import Job
from tests.app.models import Note
from tests.flags.helpers import sql

pytestmark = pytest.mark.django_db(transaction=True)


def use(test):
    flags.segment("test")(test)
    flags.set("banner", True, segments=["test"])


async def never(actor):
    return False


@pytest.mark.parametrize(
    "test",
    [lambda a: never(a), lambda a: (False for _ in "a"), lambda a: a.isupper],
)
def test_an_answer_that_was_not_worked_out_is_refused(test, caplog):
    use(test)
    assert not flags.is_on("banner", "a")
    assert "must return True or False" in caplog.text


def bad_query(actor):
    sql("SELECT * FROM no_such_table")


def bad_write(actor):
    Note.objects.create(text="segment")
    Note.objects.create(pk=actor)


def bad_value(actor):
    Note(pk="not a number").save()  # Marks the transaction for rollback, with no query.


def in_atomic(actor):
    with transaction.atomic(savepoint=False):
        bad_write(actor)


def catching(test):
    def caught(actor):
        with suppress(DatabaseError, ValueError):
            test(actor)

    return caught


@pytest.mark.parametrize("wrap", [lambda test: test, catching], ids=["raised", "caught"])
@pytest.mark.parametrize("test", [bad_query, bad_write, bad_value, in_atomic])
def test_a_failed_segment_leaves_its_callers_transaction_whole(test, wrap):
    use(wrap(test))
    committed = []
    with transaction.atomic():
        note = Note.objects.create(text="order")
        job("confirm")(lambda: None).enqueue()
        transaction.on_commit(lambda: committed.append(True))
        assert not flags.is_on("banner", note.pk)
    assert [note.text for note in Note.objects.all()] == ["order"]
    assert Job.objects.count() == 1 and committed


def test_so_it_does_with_autocommit_off():
    use(bad_query)
    transaction.set_autocommit(False)
    try:
        Note.objects.create()
        assert not flags.is_on("banner", 1)
        transaction.commit()
    finally:
        transaction.set_autocommit(True)
    assert Note.objects.exists()


def test_the_caller_hears_of_a_transaction_that_was_lost():
    def deadlocked(actor):
        sql("ROLLBACK")  # As MySQL does to the loser of a deadlock.
        bad_query(actor)

    use(deadlocked)
    with pytest.raises(Error), transaction.atomic():
        Note.objects.create()
        flags.is_on("banner", 1)


def test_a_transaction_that_was_broken_before_stays_broken():
    use(lambda actor: Note.objects.exists())
    with transaction.atomic():
        transaction.set_rollback(True)
        assert not flags.is_on("banner", 1)
        assert transaction.get_rollback()


def test_a_segment_sees_its_callers_writes_and_costs_no_query_unless_it_makes_one(
    django_assert_num_queries,
):
    use(lambda actor: actor == 1 or Note.objects.all())
    with transaction.atomic():
        with django_assert_num_queries(0):
            assert flags.is_on("banner", 1)
        Note.objects.create()
        assert flags.is_on("banner", 2)
    assert Note.objects.exists() and connection.execute_wrappers == []
