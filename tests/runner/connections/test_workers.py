import sys
from contextlib import suppress

import pytest
from django.contrib.auth.models import User
from django.db import DatabaseError, OperationalError, connection, connections, transaction

from porch_django.jobs import current, job
from porch_django.models import Job
from tests.app.models import Note
from tests.waiting import wait_for


def write():
    return Note.objects.create(text="first")


def leaks_atomic():
    transaction.atomic().__enter__()
    write()


def turns_autocommit_off():
    transaction.set_autocommit(False)
    write()


def begins_by_hand():
    connection.cursor().execute("BEGIN")
    write()


def begins_and_commits_by_hand():
    begins_by_hand()
    connection.cursor().execute("COMMIT")


def leaves_a_broken_transaction():
    transaction.atomic().__enter__()
    with suppress(DatabaseError):
        Note.objects.create(pk=write().pk)


def closes_its_connection():
    write()
    connection.close()


def closes_the_drivers_connection():
    write()
    connection.connection.close()


def exits():
    transaction.atomic().__enter__()
    write()
    sys.exit(1)


async def exits_in_the_event_loop():
    sys.exit(1)


def raises_a_base_exception():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("function", "atomic", "succeeds"),
    [
        (leaks_atomic, False, False),
        (leaks_atomic, True, False),
        (turns_autocommit_off, False, False),
        (begins_by_hand, False, False),
        (begins_and_commits_by_hand, False, True),
        (leaves_a_broken_transaction, False, False),
        (leaves_a_broken_transaction, True, False),
        (closes_its_connection, False, True),
        (closes_its_connection, True, False),
        (closes_the_drivers_connection, False, True),
        (closes_the_drivers_connection, True, False),
        (exits, False, False),
        (exits, True, False),
        (exits_in_the_event_loop, False, False),
        (raises_a_base_exception, False, False),
    ],
)
def test_the_outcome_is_truthful_and_the_next_job_starts_clean(
    start_runner, function, atomic, succeeds
):
    job(atomic=atomic, max_attempts=1)(function).enqueue()
    job("next", max_attempts=1)(lambda: Note.objects.create(text="next")).enqueue()
    start_runner(threads=1)
    wait_for(lambda: not Job.objects.exclude(state="failed").exists())
    written = list(Note.objects.order_by("pk").values_list("text", flat=True))
    assert written == (["first", "next"] if succeeds else ["next"])
    assert Job.objects.count() == (0 if succeeds else 1)


def test_a_worker_keeps_its_connection_between_jobs(start_runner):
    seen = []

    @job
    def query():
        write()
        seen.append(connection.connection)

    query.enqueue_many([{}] * 5)
    start_runner(threads=1)
    wait_for(lambda: len(seen) == 5)
    assert len(set(map(id, seen))) == 1


def commit_with(mishap):
    own = connections["default"]

    def commit():
        del own.commit
        mishap(own)

    own.commit = commit


def lose_the_commit(own):
    own.connection.close()
    raise OperationalError("Lost connection to server during query")


def lose_the_answer(own):
    own.commit()
    lose_the_commit(own)


def lose_the_connection_afterwards(own):
    own.commit()
    own.connection.close()  # Django has yet to turn autocommit back on.


@pytest.mark.parametrize(
    ("mishap", "attempts"),
    [
        (lose_the_commit, [1, 2]),
        (lose_the_answer, [1]),
        pytest.param(
            lose_the_connection_afterwards,
            [1],
            marks=pytest.mark.skipif(connection.vendor == "sqlite", reason="It has no server."),
        ),
    ],
)
def test_a_connection_lost_around_the_commit_loses_nothing_and_doubles_nothing(
    start_runner, caplog, mishap, attempts
):
    runs = []

    @job("write", atomic=True, max_attempts=len(attempts), backoff=0)
    def write():
        Note.objects.create(text="once")
        if not runs:
            commit_with(mishap)
        runs.append(current().attempt)

    write.enqueue()
    runner = start_runner()
    wait_for(lambda: not Job.objects.exclude(state="failed").exists())
    assert runner.stop()
    assert (Note.objects.count(), Job.objects.count()) == (1, 0)
    assert runs == attempts
    assert "failed on attempt" not in caplog.text
    assert "Refused" not in caplog.text


def test_a_job_whose_every_commit_is_lost_ends_as_failed(start_runner):
    job("write", atomic=True, max_attempts=2, backoff=0)(
        lambda: commit_with(lose_the_commit)
    ).enqueue()
    start_runner()
    failed = wait_for(Job.objects.filter(state="failed").first)
    assert failed.attempts == 2
    assert "Lost connection" in failed.errors


def test_a_commit_that_the_database_refuses_fails_the_attempt(start_runner):
    @job("write", atomic=True, max_attempts=1)
    def write():
        # Where the database defers this check, only the commit fails.
        User.groups.through.objects.create(user_id=404, group_id=404)

    write.enqueue()
    start_runner()
    assert "IntegrityError" in wait_for(Job.objects.filter(state="failed").first).errors
