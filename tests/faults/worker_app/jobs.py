"""Handlers that use what a project has beside porch, and one that measures its own process."""

import asyncio
import os
import signal
from importlib import import_module
from pathlib import Path

import django
from asgiref.sync import sync_to_async
from django.core.cache import cache
from django.db import connection

from porch_django.jobs import job
from tests.app.models import Note
from tests.faults.app.journal import record

tasks = import_module("django.tasks" if django.VERSION >= (6, 0) else "django_tasks")


@job("write_to", max_attempts=1)
def write_to(name, alias):
    record("start", name)
    Note.objects.using(alias).create(text=name)


@job("outstay", timeout=0.1, max_attempts=1)
async def outstay(name):
    await asyncio.sleep(600)


@job("as_tenant", max_attempts=1)
def as_tenant(name, schema=None):
    if schema:
        connection.set_schema(schema)
    Note.objects.create(text=name)


@job("as_tenant_async", max_attempts=1)
async def as_tenant_async(name, schema=None):
    if schema:
        await sync_to_async(lambda: connection.set_schema(schema))()
    await asyncio.sleep(0.01)  # Other jobs may query meanwhile.
    await Note.objects.acreate(text=name)


@job("as_tenant_in_own_loop", max_attempts=1)
def as_tenant_in_own_loop(name, schema=None):
    asyncio.run(as_tenant_async(name, schema))


@job("cache", max_attempts=1)
def use_cache(name):
    cache.set(name, 1)


@job("cache_async", max_attempts=1)
async def use_cache_async(name):
    await cache.aset(name, 1)


@tasks.task
def die(name):
    os.kill(os.getpid(), signal.SIGKILL)


@job("fail_large", max_attempts=1)
def fail_large(name):
    large = b"x" * 30_000_000
    file = Path(__file__).open()  # noqa: SIM115
    rows = Note.objects.iterator(chunk_size=1)
    raise OSError(len(large), file.name, next(rows))


@job("measure", max_attempts=1)
def measure(name):
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    record(name, [pages * os.sysconf("SC_PAGE_SIZE") // 10**6, descriptors])
