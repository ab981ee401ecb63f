"""pgqueuer, on asyncpg and uvloop, with its default durable tables. It is not a Django app."""

import asyncio
import functools
import os
from typing import Any

import asyncpg
import uvloop
from django.db import connection
from pgqueuer import AsyncpgDriver, PgQueuer, Queries

from benchmarks.project import work

_LOOP = asyncio.Runner(loop_factory=uvloop.new_event_loop)


async def _connect() -> Any:
    return AsyncpgDriver(await asyncpg.connect(os.environ["BENCH_DATABASE_URL"]))


@functools.cache
def _producer() -> Any:
    queries = Queries(_LOOP.run(_connect()))
    _LOOP.run(queries.install())
    return queries


async def _noop(job: Any) -> None:
    work.noop(int(job.payload))


async def _insert(job: Any) -> None:
    await work.ainsert(int(job.payload))


async def _wait(job: Any) -> None:
    await work.wait(int(job.payload))


def serve(kind: str) -> None:
    at_once = work.AT_ONCE if kind == "wait" else None

    async def run() -> None:
        queuer = PgQueuer(await _connect())
        queuer.entrypoint("noop")(_noop)
        queuer.entrypoint("insert")(_insert)
        queuer.entrypoint("wait")(_wait)
        await queuer.run(batch_size=100, max_concurrent_tasks=at_once)

    _LOOP.run(run())


def worker(kind: str) -> list[str]:
    _producer()  # The worker needs the tables.
    return ["-c", f"import django; django.setup(); import {__name__} as q; q.serve({kind!r})"]


def enqueue(kind: str, n: int) -> None:
    _LOOP.run(_producer().enqueue(kind, b"%d" % n))


def fill(kind: str, count: int) -> None:
    _LOOP.run(_producer().enqueue([kind] * count, [b"%d" % n for n in range(count)], [0] * count))


def pending() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT MAX(id) FROM pgqueuer")
        return cursor.fetchone()[0] is not None
