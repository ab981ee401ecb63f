"""Each handler writes the name of the tenant that it is meant for, wherever it finds itself."""

import asyncio
from importlib import import_module

import django
from django.contrib.auth.models import User
from django.core.cache import caches
from django.db import connection, transaction
from django.dispatch import receiver

from porch_django import signals
from porch_django.jobs import current, job
from tests.app.models import Note
from tests.faults.app.journal import record

tasks = import_module("django.tasks" if django.VERSION >= (6, 0) else "django_tasks")


def write(name):
    Note.objects.create(text=name)


async def awrite(name):
    await asyncio.sleep(0.01)  # Other tenants' jobs query meanwhile.
    assert connection.schema_name == name
    await Note.objects.acreate(text=name)


@job("plain", max_attempts=1)
def plain(name):
    assert current().meta.get("scope", "public") == name
    assert name == "public" or connection.tenant.pk
    write(name)


@job("atomic", atomic=True, max_attempts=1)
def atomic(name):
    write(name)


@job("raw", max_attempts=1)
def raw(name):
    with transaction.atomic():
        Note.objects.count()
        transaction.set_rollback(True)
    connection.connection.execute("INSERT INTO app_note (text) VALUES (%s)", [name])


@job("own_loop", max_attempts=1)
def own_loop(name):
    asyncio.run(Note.objects.acreate(text=name))


@job("async", max_attempts=1)
async def async_job(name):
    await Note.objects.acount()
    await awrite(name)


@job("to_thread", max_attempts=1)
async def to_thread(name):
    await asyncio.to_thread(write, name)


@job("parent", max_attempts=1)
async def parent(name):
    await plain.aenqueue(name=name)


@job("unique", unique=True, max_attempts=1)
def unique():
    write(connection.schema_name)


@job("failing", max_attempts=1)
async def failing(name):
    raise ValueError(name)


@job("kept", keep=True)
def kept():
    return connection.schema_name


@job("meet", max_attempts=1)
async def meet(name, party):
    await awrite(name)
    arrived.append(name)
    while len(arrived) < party:
        await asyncio.sleep(0.01)
    await awrite(name)


arrived = []


async def cached_names():
    """Whose entries the caller finds, under keys that every tenant uses."""
    names = []
    for cache in caches.all():
        names += [await cache.aget("name"), (await cache.aget_many(["name"]))["name"]]
        names += [user.username for user in await cache.aget_or_set("users", User.objects.all)]
    return names


@job("read_caches", max_attempts=1)
async def read_caches(name):
    for cache in caches.all():
        await cache.aadd("name", name)
    await asyncio.sleep(0.01)
    assert await cached_names() == [name] * 6
    assert caches["default"].get("name") == name


@tasks.task
def task(name):
    write(name)


@tasks.task
async def async_task(name):
    await awrite(name)


WRITERS = [plain, atomic, raw, own_loop, async_job, to_thread, parent, task, async_task]


@receiver([signals.job_started, signals.job_succeeded, signals.job_failed])
def note_schema(job, **kwargs):
    if job.kind != "meet":
        with connection.cursor() as cursor:  # Raw SQL has the runner replace the connection.
            cursor.execute("SELECT current_schema()")
            record("signal", [job.meta.get("scope", "public"), cursor.fetchone()[0]])
