from django.db import connection

from porch_django.threads import in_thread


def elsewhere(work):
    """The result of `work` on another thread, and so on another connection."""
    return in_thread(work).result(30)


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement.format(on=connection.ops.quote_name("on")))


def insert_by_sql(name):
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO wf_flags (name) VALUES (%s)", [name])
