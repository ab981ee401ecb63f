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
