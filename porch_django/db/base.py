"""The statements on `wf_jobs`, in the form that most databases accept.

A lane is the due jobs of one kind in one queue. It is one contiguous range of the claim index,
already in the order that its jobs should start.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from porch_django.db.database import Database, Row, Sql, chunked_by_size
from porch_django.db.rows import CLAIMED, INSERTED, JobRow, NewJob

Lane = tuple[str, str]
Position = tuple[int, int]  # A job's negated priority and its id. These sort as jobs should start.
Head = tuple[str, str, Position]  # A place in a lane.
UNPOKED_POLL_INTERVAL = 0.25  # Where no poke can reach even a runner on the same host.

# MariaDB plans a list of 1,000 values as a subquery, and SQLite joins at most 500 selects.
MAX_IDS = 500
MAX_LANES = 200
MAX_SURVEYED = 2**31 - 1

# Due, and held by no limit.
READY = "state = 'waiting' AND limit_id = 0 AND not_before = 0"
# The upper bound keeps out text, which SQLite lets a plain INSERT put in any column.
SCHEDULED = f"state = 'waiting' AND limit_id = 0 AND not_before BETWEEN 1 AND {2**63 - 1}"
# With `= 'waiting'`, a planner that expects few such jobs would read through all of them.
EXPIRING = "expires_at IS NOT NULL AND state NOT IN ('running', 'failed')"
TICKING = f"paused = FALSE AND next_at BETWEEN 0 AND {2**63 - 1} AND retired_at IS NULL"
IN_ORDER = "ORDER BY priority DESC, id"


class Survey(NamedTuple):
    now: int
    next_due: int | None  # The earliest `not_before`.
    next_review: int | None  # The earliest `review_at` of a limit.
    next_expiry: int | None  # The earliest `expires_at` of a waiting job.
    next_tick: int | None  # The earliest `next_at` of a schedule that isn't paused.
    heads: list[Head]  # The first job of each lane, but for those of paused queues.
    last: Lane | None  # The lane to go on after, if there may be more.


def listed(ids: Sequence[int]) -> str:
    """For `IN (...)`. Anything but integers raises, so no text can reach the statement."""
    return ",".join(map(int.__repr__, ids))


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{k} = {v if type(v) is Sql else '%s'}" for k, v in values.items())


def columns_of(jobs: Sequence[NewJob]) -> dict[str, Sequence[Any]]:
    """Each column's values. One that is NULL throughout is left out, and so costs nothing."""
    columns = zip(INSERTED, zip(*jobs, strict=True), strict=False)
    return {name: values for name, values in columns if values.count(None) < len(jobs)}


def onward(priority: object, job_id: object) -> tuple[str, str]:
    """The two ranges of a lane that lie at or after this job, in order. Each is one index seek."""
    # With `=` the order would come down to the id, and PostgreSQL scan the primary key.
    same = f"priority BETWEEN {priority} AND {priority} AND id >= {job_id}"
    return same, f"priority < {priority}"


def insert_into(columns: Iterable[str]) -> str:
    return f"INSERT INTO wf_jobs ({', '.join(columns)})"


def chunked(ids: Sequence[int]) -> Iterator[Sequence[int]]:
    return (ids[start : start + MAX_IDS] for start in range(0, len(ids), MAX_IDS))


class Dialect(Database):
    """One connection, and the SQL for its database. Callers name it `db`."""

    poll_interval = 5.0

    # The jobs table, as named by statements that must go by one index.
    by_id = by_claim = by_unique_key = by_expiry = by_batch = "wf_jobs"
    for_share = "FOR SHARE"
    for_update = "FOR UPDATE"
    skip_locked = "FOR UPDATE SKIP LOCKED"
    # A true condition, which makes a lone statement as impatient as `writing` makes a transaction.
    impatiently = "TRUE"
    payload_size = "OCTET_LENGTH(payload)"
    # Of the batch `b`: waiting, else running, else failed, else NULL. The names sort that way, so
    # it is one seek, at the end of the range where finished members don't clutter the index.
    liveliest_member = (
        "(SELECT j.state FROM wf_jobs j WHERE j.batch_id = b.id ORDER BY j.state DESC LIMIT 1)"
    )

    # Rows by id

    def lock_ids(self, table: str, where: str, params: Sequence[Any] = ()) -> list[int]:
        """Lock some matching rows, passing over any that a transaction holds or has yet to commit.

        Writes then go by id: on MySQL, one by range would wait for producers' open transactions.
        """
        sql = f"SELECT id FROM {table} WHERE {where} {self.skip_locked}"
        return [row[0] for row in self.rows(sql, params)]

    def update(self, ids: Sequence[int], values: Mapping[str, Any], where: str = "TRUE") -> int:
        params = [value for value in values.values() if type(value) is not Sql]
        sql = f"UPDATE {self.by_id} SET {assignments(values)} WHERE {where} AND id IN"
        return sum(self.run(f"{sql} ({listed(chunk)})", params) for chunk in chunked(ids))

    def delete(self, ids: Sequence[int], where: str = "TRUE") -> int:
        sql = f"{self.delete_from()} WHERE {where} AND id IN"
        return sum(self.run(f"{sql} ({listed(chunk)})") for chunk in chunked(ids))

    def delete_from(self) -> str:
        return f"DELETE FROM {self.by_id}"

    # New jobs

    def insert(self, job: NewJob) -> int:
        values = {k: v for k, v in zip(INSERTED, job, strict=False) if v is not None}
        not_before = values.pop("not_before")
        due = self.clock(job.delay_ms) if job.delay_ms else f"{not_before:d}"
        sql = f"{insert_into([*values, 'not_before'])} VALUES ({'%s, ' * len(values)}{due})"
        return self.insert_row(sql, list(values.values()))

    def insert_row(self, sql: str, params: Sequence[Any]) -> int:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            return int(cursor.lastrowid)

    def insert_many(self, jobs: Sequence[NewJob]) -> None:
        """Any `delay_ms` must already be in `not_before`."""
        columns = columns_of(jobs)
        sql = f"{insert_into(columns)} VALUES ({', '.join(['%s'] * len(columns))})"
        with self.connection.cursor() as cursor:
            cursor.executemany(sql, list(zip(*columns.values(), strict=True)))

    # Finding work

    def survey(self, after: Lane = ("", ""), count: int = MAX_SURVEYED) -> Survey:
        """Everything that a runner needs to know to act, with the next `count` lanes.

        Each lane is found by one index seek past the last. DISTINCT would read every due row.
        """

        def following(queue: str, kind: str) -> str:
            first = f"SELECT id FROM {self.by_claim} WHERE {READY}"
            order = "kind, priority DESC, id LIMIT 1"
            return f"""COALESCE(
                ({first} AND queue = {queue} AND kind > {kind} ORDER BY {order}),
                ({first} AND queue > {queue} ORDER BY queue, {order})
            )"""

        job = "FROM wf_jobs j WHERE j.id = head.id"
        rows = self.rows(
            f"""
            WITH RECURSIVE head (n, id) AS (
                SELECT 1, {following("%s", "%s")}
                UNION ALL
                SELECT n + 1, (SELECT {following("j.queue", "j.kind")} {job})
                FROM head WHERE id IS NOT NULL AND n < {count:d}
            )
            SELECT {self.outlook()}, (SELECT queue {job}), (SELECT kind {job}),
                (SELECT priority {job} AND {self.unpaused("j.queue")}), id
            FROM head ORDER BY n
            """,
            (*after, after[0]),
        )
        lanes = [row[-4:] for row in rows]
        heads = [
            (q, kind, (-priority, pk)) for q, kind, priority, pk in lanes if priority is not None
        ]
        last = None if lanes[-1][-1] is None else lanes[-1][:2]
        return Survey._make((*rows[0][:-4], heads, last))

    def outlook(self) -> str:
        """The columns for the times of a `Survey`."""
        # With no limit to review, a job that one holds has lost it. That calls for a review now.
        held = "state = 'waiting' AND limit_id > 0"
        stray = f"SELECT 0 FROM {self.by_claim} WHERE {held} ORDER BY limit_id LIMIT 1"
        return f"""{self.clock()},
            (SELECT not_before FROM {self.by_claim} WHERE {SCHEDULED} ORDER BY not_before LIMIT 1),
            COALESCE((SELECT MIN(review_at) FROM wf_limits), ({stray})),
            (SELECT expires_at FROM {self.by_expiry} WHERE {EXPIRING} ORDER BY expires_at LIMIT 1),
            (SELECT next_at FROM wf_schedules WHERE {TICKING} ORDER BY next_at LIMIT 1)
        """

    def unpaused(self, queue: str = "%s") -> str:
        return f"NOT EXISTS (SELECT 1 FROM wf_pauses WHERE wf_pauses.queue = LOWER({queue}))"

    def lanes(self, limit_id: int) -> Iterator[Lane]:
        """The lanes that a limit holds, or with 0 those that none does. One query each."""
        due = f"state = 'waiting' AND limit_id = {limit_id:d} AND not_before = 0"
        first = f"SELECT queue, kind FROM {self.by_claim} WHERE {due}"
        found = self.rows(f"{first} ORDER BY queue, kind LIMIT 1")
        while found:
            queue, kind = found[0]
            yield queue, kind
            found = self.rows(
                f"{first} AND queue = %s AND kind > %s ORDER BY kind LIMIT 1", (queue, kind)
            ) or self.rows(f"{first} AND queue > %s ORDER BY queue, kind LIMIT 1", (queue,))

    def lane_head(self, columns: str, count: int, where: str = "TRUE") -> str:
        """A SELECT of the first jobs of a lane. Its parameters are the queue and the kind."""
        return (
            f"SELECT {columns} FROM {self.by_claim} WHERE {READY} AND queue = %s AND kind = %s "
            f"AND {where} {IN_ORDER} LIMIT {count:d}"
        )

    def read_lanes(self, starts: Sequence[Head], count: int) -> list[list[Position]]:
        """The first jobs of each lane from there on, or none while it is paused. Locks nothing."""
        found: list[list[Position]] = [[] for _ in starts]
        for n, priority, job_id in self.lane_rows(starts, count):
            found[n].append((-priority, job_id))
        return [sorted(positions)[:count] for positions in found]

    @abstractmethod
    def lane_rows(self, starts: Sequence[Head], count: int) -> Iterable[Row]:
        """For `read_lanes`: the lane's place in `starts`, the priority and the id, in no order."""

    def lock_lane(self, queue: str, kind: str, count: int, small: int) -> Sequence[Row]:
        """The first jobs of a lane, as `claim_columns`, or none while its queue is paused."""
        if not self.rows(f"SELECT {self.unpaused()}", (queue,))[0][0]:
            return []
        sql = f"{self.lane_head(self.claim_columns(small), count)} {self.skip_locked}"
        return self.rows(sql, (queue, kind))

    # Claiming

    def claim_columns(self, small: int | None = None) -> str:
        """Those of a `JobRow`. A payload of more bytes than `small` is left out, as NULL."""
        payload = self.read_text("payload")
        if small is not None:
            payload = f"CASE WHEN {self.payload_size} <= {small:d} THEN {payload} END"
        texts = {"payload": payload, "meta": self.read_text("meta")}
        return ", ".join([texts.get(name, name) for name in CLAIMED])

    def read_text(self, column: str) -> str:
        return column

    def payload_sizes(self, ids: Sequence[int]) -> dict[int, int]:
        sql = f"SELECT id, {self.payload_size} FROM {self.by_id} WHERE id IN"
        return {pk: n for part in chunked(ids) for pk, n in self.rows(f"{sql} ({listed(part)})")}

    def payloads(self, sizes: Mapping[int, int]) -> Iterator[Row]:
        """Each id with its payload. A few at a time, since the driver keeps a copy."""
        sql = f"SELECT id, {self.read_text('payload')} FROM {self.by_id} WHERE id IN"
        for part in chunked_by_size(sizes, sizes.__getitem__):
            yield from self.rows(f"{sql} ({listed(part)})")

    def job_row(self, job_id: int) -> JobRow:
        sql = f"SELECT {self.claim_columns()} FROM {self.by_id} WHERE id = {job_id:d}"
        return JobRow(*self.rows(sql)[0])

    def claimed_by(self, runner_id: int, token: int) -> dict[str, Sql]:
        """The changes that make a job this runner's."""
        return {
            "state": Sql("'running'"),
            "runner_id": Sql(f"{runner_id:d}"),
            "claim": Sql(f"{token:d}"),
            "started_at": self.clock(),
        }

    # These two apply `changes` to jobs that are due, unlocked and in no paused queue. They return
    # the `claim_columns` of each, in no order.

    def claim_lane(
        self, start: Head, count: int, changes: Mapping[str, Sql], small: int
    ) -> Sequence[Row]:
        """The first jobs of a lane. Any that come before `start` may be passed over."""
        queue, kind, _ = start
        head, columns = self.lane_head("id", count), self.claim_columns(small)
        return self.claim_selected(head, self.unpaused(), (queue, kind, queue), changes, columns)

    def claim_ids(
        self, ids: Sequence[int], changes: Mapping[str, Sql], small: int
    ) -> Sequence[Row]:
        """Those of these jobs that are still due. Each row begins with its queue and kind."""
        due = f"SELECT id FROM {self.by_id} WHERE {self.still_ready(ids)} {self.skip_locked}"
        columns = f"queue, kind, {self.claim_columns(small)}"
        return self.claim_selected(due, self.unpaused("wf_jobs.queue"), (), changes, columns)

    def still_ready(self, ids: Sequence[int]) -> str:
        """It goes by id: IS TRUE keeps a planner that expects few due jobs off the claim index."""
        return f"id IN ({listed(ids)}) AND ({READY}) IS TRUE"

    def claim_selected(
        self, ids: str, where: str, params: Sequence[Any], changes: Mapping[str, Sql], columns: str
    ) -> Sequence[Row]:
        return self.rows(
            f"UPDATE {self.by_id} SET {assignments(changes)} WHERE {self.id_among(ids)} "
            f"AND {where} RETURNING {columns}",
            params,
        )

    def id_among(self, select: str) -> str:
        return f"id IN ({select})"
