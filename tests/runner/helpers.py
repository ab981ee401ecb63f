from contextlib import contextmanager

from django.db import connection

from porch_django.models import Job
from porch_django.queue import failures
from tests.waiting import wait_for

# How to change something for the session, and how to read it.
SETTING = {
    "sqlite": ("PRAGMA cache_size = 77", "PRAGMA cache_size"),
    "postgresql": ("SET app.tenant = 'a'", "SELECT current_setting('app.tenant', true)"),
    "mysql": ("SET @tenant = 'a'", "SELECT @tenant"),
}[connection.vendor]


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def settled():
    wait_for(lambda: not Job.objects.exclude(state="failed").exists(), what="the jobs to end")


def last_error():
    return str(failures.load(wait_for(Job.objects.filter(state="failed").first).errors)[-1])


@contextmanager
def refusing(event, table, condition):
    """A trigger that refuses the statement, as a project's constraint or policy might."""
    head = f"CREATE TRIGGER refuse BEFORE {event} ON {table} FOR EACH ROW"
    if connection.vendor == "postgresql":
        body = "BEGIN RAISE 'not this one'; END"
        sql(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
        sql(f"{head} WHEN ({condition}) EXECUTE FUNCTION refuse()")
    elif connection.vendor == "mysql":
        signal = "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'not this one'"
        sql(f"{head} IF {condition} THEN {signal}; END IF")
    else:
        sql(f"{head} WHEN {condition} BEGIN SELECT RAISE(ABORT, 'not this one'); END")
    try:
        yield
    finally:
        postgresql = connection.vendor == "postgresql"
        sql("DROP FUNCTION refuse CASCADE" if postgresql else "DROP TRIGGER refuse")
