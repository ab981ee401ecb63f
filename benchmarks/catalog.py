"""What is measured, for which systems, and at what size."""

from collections.abc import Mapping
from dataclasses import dataclass, field

SERVERS = ("PostgreSQL", "MariaDB", "MySQL")
DATABASES = ("SQLite", *SERVERS)
IN_MEMORY = "in memory"

# Each peer's databases, and a first guess at its rate.
PEERS = {
    "celery": (DATABASES, 1500),  # Its queue is in Redis, whatever the database.
    "huey": (("SQLite", "PostgreSQL"), 1200),
    "django-q2": (DATABASES, 600),
    "django-tasks-db": (DATABASES, 200),
    "procrastinate": (("PostgreSQL",), 300),
    "pgqueuer": (("PostgreSQL",), 3000),
}
NOTIFY_PEERS = ("huey", "procrastinate", "pgqueuer")
SYSTEMS = (
    *("porch", "porch-celery", "floor", *PEERS, "dbos"),
    *("django-waffle", "locmemcache", "rediscache", "databasecache"),
)


@dataclass(frozen=True)
class Case:
    label: str
    system: str
    function: str  # In `benchmarks.measures`.
    arguments: Mapping[str, object] = field(default_factory=dict)
    sizes: Mapping[str, float] = field(default_factory=dict)  # Arguments that --scale shrinks.
    # With a rate, `size` is set so that the case lasts `seconds`. Measured rates replace this one.
    rate: float = 0
    seconds: float = 2
    databases: tuple[str, ...] = DATABASES
    beside: str = ""  # A peer that is timed in the same process.


@dataclass(frozen=True)
class Measure:
    title: str
    cases: list[Case]
    rounds: int = 3


def _drain(kind: str, rate: float, label: str = "porch") -> Case:
    return Case(label, "porch", "drains.drain", {"kind": kind}, rate=rate)


def _peer_drains(kind: str) -> list[Case]:
    return [
        Case(name, name, "drains.drain", {"kind": kind}, rate=rate, databases=databases)
        for name, (databases, rate) in PEERS.items()
    ]


def _enqueue(label: str, served: bool) -> Case:
    return Case(label, "porch", "producers.enqueue", {"served": served}, rate=1500, seconds=1)


def _wake(system: str, databases: tuple[str, ...]) -> Case:
    return Case(system, system, "wake.latency", sizes={"size": 40}, databases=databases)


def _runners(label: str, count: int) -> Case:
    return Case(label, "porch", "scale.runners", {"count": count}, {"size": 160 * count})


def _shape(
    label: str,
    function: str,
    sizes: Mapping[str, float],
    databases: tuple[str, ...] = DATABASES,
    **arguments: object,
) -> Case:
    return Case(label, "porch", f"shapes.{function}", arguments, sizes, databases=databases)


def _web(label: str, kind: str, rate: float) -> Case:
    arguments = {"kind": kind}
    function = "producers.web_writes"
    return Case(label, "porch", function, arguments, rate=rate, seconds=8, databases=("SQLite",))


def _steps(each: int) -> Measure:
    cases = [
        Case(name, name, "workflows.drain_steps", {"each": each}, rate=rate, databases=databases)
        for name, rate, databases in (("porch", 2000, DATABASES), ("dbos", 400, ("PostgreSQL",)))
    ]
    return Measure(f"No-op steps, {each} to a job", cases)


def _paired(system: str, function: str, peer: str) -> list[Case]:
    return [Case("", system, function, sizes={"size": 31}, databases=(IN_MEMORY,), beside=peer)]


MEASURES = {
    "noop": Measure("No-op drain", [_drain("noop", 25_000), *_peer_drains("noop")]),
    "celery": Measure(
        "No-op tasks in Celery's style, with results kept",
        [
            Case("porch", "porch-celery", "drains.drain_with_results", rate=12_000),
            Case("celery", "celery", "drains.drain_with_results", rate=1000),
        ],
    ),
    "insert": Measure(
        "Jobs that each do one ORM insert",
        [
            _drain("insert", 2000),
            Case("bare loop", "floor", "floors.create", rate=2000),
            *_peer_drains("insert"),
        ],
    ),
    "atomic": Measure(
        "The same with atomic=True",
        [_drain("atomic", 1200), Case("bare loop", "floor", "floors.create_and_delete", rate=1200)],
    ),
    "enqueue": Measure(
        "One enqueue with its poke",
        [
            _enqueue("runner on another queue", served=False),
            Case("objects.create", "floor", "floors.create", rate=2000, seconds=1),
            _enqueue("runner running the jobs", served=True),
        ],
    ),
    "bulk": Measure(
        "Bulk enqueue",
        [
            Case("enqueue_many", "porch", "producers.enqueue_many", rate=60_000, seconds=1),
            Case("bulk_create", "floor", "floors.bulk_create", rate=30_000, seconds=1),
        ],
    ),
    "savepoints": Measure(
        "20,000 savepoints in one transaction, half of them rolled back",
        [
            Case(
                label,
                "porch",
                "producers.savepoints",
                {"jobs": jobs},
                {"size": 20_000},
                databases=("SQLite", "PostgreSQL"),
            )
            for label, jobs in (("enqueue", True), ("objects.create", False))
        ],
        rounds=1,
    ),
    "async": Measure(
        "Async jobs that each wait 200 ms, 1,000 at once",
        [
            Case(name, name, "drains.drain_waiting", rate=4000, databases=databases)
            for name, databases in (("porch", DATABASES), ("pgqueuer", ("PostgreSQL",)))
        ],
    ),
    "join": Measure(
        "4,000 no-op members, from their creation to their callback",
        [Case(name, name, "workflows.join", sizes={"size": 4000}) for name in ("porch", "celery")],
    ),
    "members": Measure(
        "Drain of a batch",
        [
            Case("members", "porch", "workflows.drain_members", rate=25_000),
            _drain("noop", 25_000, "plain"),
        ],
    ),
    "large-batch": Measure(
        "Creating a batch, and reading its status",
        [
            Case(label, "porch", "workflows.large_batch", sizes={"size": size})
            for label, size in (("100,000 members", 100_000), ("a million members", 1_000_000))
        ],
        rounds=1,
    ),
    "steps": _steps(10),
    "many-steps": _steps(500),
    "wake": Measure(
        "Enqueue to handler start in another process",
        [_wake("porch", DATABASES), *(_wake(peer, ("PostgreSQL",)) for peer in NOTIFY_PEERS)],
    ),
    "crowd": Measure(
        "Drain of a crowded table",
        [
            Case("50 kinds in 10 queues", "porch", "scale.fifty_kinds", rate=15_000),
            _drain("noop", 25_000, "plain"),
            Case(
                "behind a million rows",
                "porch",
                "scale.behind_blocked_rows",
                sizes={"rows": 1_000_000},
                rate=25_000,
            ),
        ],
        rounds=1,
    ),
    "backlog": Measure(
        "Drain of a long backlog",
        [
            Case("100,000 jobs", "porch", "scale.backlog", sizes={"size": 100_000}),
            Case("a million jobs", "porch", "scale.backlog", sizes={"size": 1_000_000}),
        ],
        rounds=1,
    ),
    "upgrade": Measure(
        "Migrating a million jobs of 0.1.0, beside enqueues",
        [Case("porch", "porch", "upgrade.migrate", sizes={"size": 1_000_000})],
        rounds=1,
    ),
    "spread": Measure(
        "Drain of 20,000 jobs, by how they are spread",
        [
            _shape("one queue and kind", "spread", {"size": 20_000}),
            _shape("beside a slow queue", "beside_slow_queue", {"size": 20_000}),
            *(_shape(f"{n:,} queues", "spread", {"size": 20_000}, queues=n) for n in (500, 5000)),
            *(_shape(f"{n:,} kinds", "spread", {"size": 20_000}, kinds=n) for n in (100, 1000)),
        ],
        rounds=1,
    ),
    "schedules": Measure(
        "Jobs and ticks, by how many schedules there are",
        [
            _shape(f"{what}, {n:,} schedules", function, {"size": size, "count": n})
            for what, function, size in (
                ("jobs", "beside_schedules", 20_000),
                ("ticks", "ticks", 500),
            )
            for n in (500, 5000)
        ],
        rounds=1,
    ),
    "unserved": Measure(
        "Enqueue to start, beside queues that the runner doesn't serve",
        [_shape(f"{n:,} queues", "beside_unserved", {"size": 30}, queues=n) for n in (500, 5000)],
        rounds=1,
    ),
    "payloads": Measure(
        "Peak memory over 300 payloads of 1 MB",
        [_shape(kind, "large_payloads", {"size": 300}, kind=kind) for kind in ("plain", "rate")],
        rounds=1,
    ),
    "flood": Measure(
        "Another queue's delay as 200,000 jobs come due",
        [_shape("porch", "flood", {"size": 200_000})],
        rounds=1,
    ),
    "snapshot": Measure(
        "Lone jobs while an old snapshot is held",
        [
            _shape(label, "under_old_snapshot", {"size": 100, "passed": n}, ("PostgreSQL",))
            for label, n in (("at first", 100), ("after 500,000 jobs", 500_000))
        ],
        rounds=1,
    ),
    "herd": Measure(
        "Lone jobs among idle runners",
        [
            _shape(label, "idle_runners", {"size": 60}, count=n)
            for label, n in (("1 runner", 1), ("16 runners", 16))
        ],
        rounds=1,
    ),
    "paused": Measure(
        "A paused queue with 2,000 held rate keys",
        [_shape("porch", "paused_rate_keys", {"size": 2000, "seconds": 5})],
        rounds=1,
    ),
    "runners": Measure(
        "50 ms jobs",
        [_runners("1 runner", 1), _runners("2 runners", 2), _runners("4 runners", 4)],
        rounds=1,
    ),
    "web": Measure(
        "Web writes during a full-speed drain",
        [
            _web("no-op jobs", "noop", 25_000),
            _web("one-insert jobs", "insert", 2000),
            _web("atomic jobs", "atomic", 1200),
        ],
        rounds=1,
    ),
    "idle": Measure(
        "Idle runner",
        [
            Case("porch", "porch", "idle.empty_queue", sizes={"seconds": 30}),
            Case("bare Django", "floor", "floors.bare_process"),
        ],
        rounds=1,
    ),
    "held": Measure(
        "100,000 jobs held behind one key",
        [Case("porch", "porch", "idle.held_behind_one_key", sizes={"size": 100_000, "seconds": 6})],
        rounds=1,
    ),
    "flags": Measure(
        "Warm flag check, beside django-waffle",
        _paired("django-waffle", "flags.checks", "django-waffle"),
    ),
    "flag-shapes": Measure(
        "Flags that are many, long, or being written",
        [
            Case(label, "porch", f"flag_shapes.{function}", sizes={"size": size})
            for label, function, size in (
                ("5,000 flags", "many", 5000),
                ("100 flags of 10,000 actors", "long_lists", 100),
                ("1,000 uncommitted sets", "beside_a_writer", 1000),
                ("1,000 actors added singly", "growing_list", 1000),
            )
        ],
        rounds=1,
    ),
    "cache": Measure(
        "Cache, beside LocMemCache", _paired("floor", "cache.operations", "locmemcache")
    ),
    "shared": Measure(
        "SharedCache, beside Django's shared backends",
        [
            Case("", "porch", f"shared_cache.{function}", sizes={"size": size}, beside=peer)
            for function, peer, size in (
                ("beside_redis", "rediscache", 21),
                ("beside_database_cache", "databasecache", 9),
            )
        ],
        rounds=1,
    ),
    "shared-scale": Measure(
        "SharedCache when full, beside itself with a thousand entries",
        [Case("", "porch", "shared_cache.at_scale", sizes={"size": 7, "entries": 1_000_000})],
        rounds=1,
    ),
}
