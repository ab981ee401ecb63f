"""The results of many jobs, copied from their rows without passing through Python."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from porch_django.db.base import Dialect, chunked, listed
from porch_django.db.database import chunked_by_size

# What a result takes from its job's row. If a retried job ends again, these are replaced.
COPIED = (
    *("kind", "queue", "priority", "meta", "errors", "attempts", "runner_id"),
    *("enqueued_at", "started_at"),
)
REPLACED = ("status", "value", "note", "finished_at", *COPIED)

_ONE_ROW = "SELECT %s AS job_id, %s AS result_id, %s AS value, %s AS note"
_JSON_ROWS = (
    "SELECT (r ->> 0)::bigint AS job_id, r ->> 1 AS result_id, r ->> 2 AS value, r ->> 3 AS note "
    "FROM jsonb_array_elements(%s::jsonb) AS r"
)


class Returned(NamedTuple):
    job_id: int
    result_id: str
    value: str | None
    note: str | None


def insert_successes(db: Dialect, token: int, returns: Sequence[Returned]) -> None:
    """For the jobs that still carry the claim, which stay locked for the caller's transaction."""
    by_job = {returned.job_id: returned for returned in returns}
    for ids in chunked(list(by_job)):
        among = f"claim = {token:d} AND id IN ({listed(ids)})"
        held = db.rows(f"SELECT id FROM {db.by_id} WHERE {among} {db.for_update}")
        for rows in chunked_by_size((by_job[job_id] for (job_id,) in held), _characters):
            _insert(db, rows)


def _characters(returned: Returned) -> int:
    return len(returned.value or returned.note or "")


def _insert(db: Dialect, rows: list[Returned]) -> None:
    """Each database is given the rows in the way that its driver is quickest with."""
    if db.connection.vendor == "mysql":
        given = " UNION ALL ".join([_ONE_ROW] * len(rows))
        changes = ", ".join(f"wf_results.{name} = VALUES({name})" for name in REPLACED)
        sql = f"{_copy(db, given, 'STRAIGHT_JOIN')} ON DUPLICATE KEY UPDATE {changes}"
        db.run(sql, [value for row in rows for value in row])
        return
    changes = ", ".join(f"{name} = excluded.{name}" for name in REPLACED)
    replace = f"ON CONFLICT (result_id) DO UPDATE SET {changes}"
    if db.connection.vendor == "postgresql":
        db.run(f"{_copy(db, _JSON_ROWS, 'JOIN')} {replace}", [json.dumps(rows)])
    else:
        with db.connection.cursor() as cursor:
            cursor.executemany(f"{_copy(db, _ONE_ROW, 'JOIN')} {replace}", rows)


def _copy(db: Dialect, given: str, join: str) -> str:
    # Without a WHERE, SQLite would read the ON CONFLICT as the join's.
    return f"""
        INSERT INTO wf_results (result_id, payload, {", ".join(REPLACED)})
        SELECT given.result_id, payload, 'succeeded', given.value, given.note, {db.clock()},
            {", ".join(COPIED)}
        FROM ({given}) AS given {join} {db.by_id} ON id = given.job_id WHERE TRUE
    """
