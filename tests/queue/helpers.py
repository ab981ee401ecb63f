from contextlib import contextmanager
from types import SimpleNamespace

from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from porch_django.db import dialects
from porch_django.queue.attempts import Attempt
from porch_django.queue.lanes.capacity import Capacity
from porch_django.queue.lifecycle.claim import Dispatcher
from porch_django.runner.execution import contexts
from porch_django.runner.execution.executor import Executor


def claim(count=1, runner_id=1):
    """Claim as a runner would, and run nothing."""
    db, dispatcher, claims = dialects.current(), Dispatcher(runner_id), []
    dispatcher.poll(db)
    while dispatcher.has_lanes and len(claims) < count:
        room = count - len(claims)
        claims += dispatcher.claim(db, Capacity(room, room))
    return claims


def execute(held):
    return contexts.new_base().run(Executor(Attempt(held)).run)


def database_is_down():
    def refuse(*args):
        raise OperationalError("down")

    return connection.execute_wrapper(refuse)


def clear_indexes():
    """Of the rows that earlier tests rolled back, which PostgreSQL would read past."""
    if connection.vendor == "postgresql":
        dialects.current().run("TRUNCATE wf_jobs CASCADE")


@contextmanager
def database_work():
    """Counts the `queries`, and the database's `steps` in its own units."""
    db, ticks, work = dialects.current(), [], SimpleNamespace()

    def steps_so_far():
        if connection.vendor == "sqlite":
            return len(ticks)
        if connection.vendor == "mysql":
            status = db.rows("SHOW SESSION STATUS WHERE Variable_name RLIKE 'Handler_(read|icp_a)'")
            return sum(int(row[1]) for row in status)
        return db.rows(
            "SELECT sum(pg_stat_get_xact_tuples_returned(oid)"
            " + pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relname LIKE 'wf_jobs%'"
        )[0][0]

    before = steps_so_far()
    if connection.vendor == "sqlite":
        connection.connection.set_progress_handler(lambda: ticks.append(1), 10)
    try:
        with CaptureQueriesContext(connection) as queries:
            yield work
    finally:
        if connection.vendor == "sqlite":
            connection.connection.set_progress_handler(None, 0)
    work.steps = int(steps_so_far() - before)
    work.queries = sum("SAVEPOINT" not in query["sql"] for query in queries)
