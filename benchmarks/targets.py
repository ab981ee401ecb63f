"""What porch aims for, and whether the figures meet it."""

from dataclasses import dataclass

from benchmarks.catalog import NOTIFY_PEERS, PEERS
from benchmarks.results import Results

_DJANGO_PEERS = tuple(name for name in PEERS if name not in ("celery", "pgqueuer"))
_LEVEL = 1.1  # "Level" and "the same" allow a tenth for noise.
_EVERY = "*"


@dataclass(frozen=True)
class Target:
    """A bound on a figure or, with `against`, on its ratio to the best of those labels."""

    measure: str
    title: str
    label: str = "porch"
    figure: str = "rate"
    against: tuple[str, ...] = ()
    against_figure: str = ""
    against_database: str = ""
    at_least: float | None = None
    at_most: float | None = None
    only_on: str = ""  # A database.


@dataclass(frozen=True)
class Verdict:
    value: float
    reference: float | None
    name: str  # Whose the reference is, or which of several labels did worst.
    met: bool


def judge(target: Target, results: Results, database: str) -> Verdict | None:
    """None where a figure that it needs has not been measured."""
    if target.only_on not in ("", database):
        return None
    measure, name = target.measure, ""
    labels = results.table(measure, database) if target.label == _EVERY else [target.label]
    if not (ours := _medians(results, measure, database, tuple(labels), target.figure)):
        return None
    value, worst = min(ours)
    if target.label == _EVERY:
        name = worst
    if target.figure == "errors":  # A median would hide an error in one round.
        value = sum(results.values(measure, database, target.label, "errors"))
    score, reference = value, None
    if target.against:
        where, figure = target.against_database or database, target.against_figure or target.figure
        if not (theirs := _medians(results, measure, where, target.against, figure)):
            return None
        reference, name = min(theirs) if target.at_least is None else max(theirs)
        score = value / reference
    met = (target.at_least is None or score >= target.at_least) and (
        target.at_most is None or score <= target.at_most
    )
    return Verdict(value, reference, name, met)


def _medians(
    results: Results, measure: str, database: str, labels: tuple[str, ...], figure: str
) -> list[tuple[float, str]]:
    found = ((results.median(measure, database, label, figure), label) for label in labels)
    return [(median, label) for median, label in found if median is not None]


_MILLION = "a million jobs"
TARGETS = [
    Target("noop", "No-op drain, to the best Django peer", against=_DJANGO_PEERS, at_least=10),
    Target("noop", "No-op drain, to huey", against=("huey",), at_least=12),
    Target("noop", "No-op drain, to pgqueuer", against=("pgqueuer",), at_least=1.2),
    Target("noop", "No-op drain, to Celery on Redis", against=("celery",), at_least=25),
    Target(
        "celery", "Celery's tasks on porch, to Celery on Redis", against=("celery",), at_least=10
    ),
    Target("insert", "One-insert jobs, to a bare loop", against=("bare loop",), at_least=0.8),
    Target("insert", "One-insert jobs, to the best peer", against=tuple(PEERS), at_least=1),
    Target("atomic", "Atomic jobs, to a bare loop", against=("bare loop",), at_least=0.8),
    *(
        Target("enqueue", f"Enqueue, {label}", label, against=("objects.create",), at_least=0.9)
        for label in ("runner on another queue", "runner running the jobs")
    ),
    Target("bulk", "Bulk enqueue", "enqueue_many", against=("bulk_create",), at_least=2),
    Target(
        "savepoints",
        "Enqueue among savepoints",
        "enqueue",
        against=("objects.create",),
        at_least=1 / _LEVEL,
    ),
    Target("async", "Waiting async jobs, to pgqueuer", against=("pgqueuer",), at_least=1),
    Target("async", "Waiting async jobs, memory", figure="memory", at_most=100),
    Target("async", "Waiting async jobs, threads", figure="threads", at_most=20),
    Target("join", "A join, to a Celery chord on Redis", against=("celery",), at_least=10),
    Target("members", "Members, to plain jobs", "members", against=("plain",), at_least=0.7),
    Target("large-batch", "A million members, status", "a million members", "median", at_most=1000),
    Target(
        "large-batch",
        "Ten times the members, memory",
        "a million members",
        "memory",
        ("100,000 members",),
        at_most=_LEVEL,
    ),
    Target("steps", "Steps, 10 to a job, to DBOS", against=("dbos",), at_least=2),
    Target("many-steps", "Steps, 500 to a job, to DBOS", against=("dbos",), at_least=2),
    Target(
        "wake",
        "Enqueue to start, to the best NOTIFY peer",
        figure="median",
        against=NOTIFY_PEERS,
        against_database="PostgreSQL",
        at_most=_LEVEL,
    ),
    *(
        Target("crowd", f"Drain, {label}", label, against=("plain",), at_least=0.5)
        for label in ("behind a million rows", "50 kinds in 10 queues")
    ),
    Target("backlog", "Ten times the backlog", _MILLION, against=("100,000 jobs",), at_least=0.8),
    Target(
        "backlog",
        "Ten times the backlog, memory",
        _MILLION,
        "heap",
        ("100,000 jobs",),
        at_most=_LEVEL,
    ),
    Target(
        "backlog",
        "Memory over a million jobs, to the first tenth",
        _MILLION,
        "heap",
        against=(_MILLION,),
        against_figure="early heap",
        at_most=_LEVEL,
    ),
    *(
        Target("spread", f"Drain, {label}", label, against=("one queue and kind",), at_least=1 / 3)
        for label in ("beside a slow queue", "5,000 queues", "1,000 kinds")
    ),
    Target(
        "spread", "Ten times the queues", "5,000 queues", against=("500 queues",), at_least=1 / 1.5
    ),
    Target(
        "spread", "Ten times the kinds", "1,000 kinds", against=("100 kinds",), at_least=1 / 1.5
    ),
    *(
        Target(
            "schedules",
            f"Ten times the schedules, {what}",
            f"{what}, 5,000 schedules",
            against=(f"{what}, 500 schedules",),
            at_least=1 / 1.5,
        )
        for what in ("jobs", "ticks")
    ),
    Target(
        "unserved",
        "Ten times the unserved queues",
        "5,000 queues",
        "median",
        ("500 queues",),
        at_most=1.5,
    ),
    *(
        Target("payloads", f"Memory with large payloads, {label}", label, "memory", at_most=250)
        for label in ("plain", "rate")
    ),
    Target("flood", "Another queue's delay in a flood", figure="worst", at_most=1000),
    Target(
        "snapshot",
        "Reads under an old snapshot",
        "after 500,000 jobs",
        "buffers",
        ("at first",),
        at_most=5,
    ),
    Target("herd", "Queries among 16 idle runners", "16 runners", "queries a job", at_most=15),
    Target("paused", "CPU beside 2,000 paused rate keys", figure="core", at_most=2),
    *(
        Target(
            "runners", f"50 ms jobs, each of {label}", label, "each", ("1 runner",), at_least=0.85
        )
        for label in ("2 runners", "4 runners")
    ),
    *(
        Target("web", f"Lock errors beside {label}", label, "errors", at_most=0)
        for label in ("no-op jobs", "one-insert jobs", "atomic jobs")
    ),
    Target("upgrade", "Migrating a million jobs", figure="seconds", at_most=60),
    Target(
        "upgrade", "An enqueue's wait meanwhile", figure="worst", at_most=1000, only_on="PostgreSQL"
    ),
    Target("idle", "Idle runner, queries", figure="queries", at_most=30),
    Target("idle", "Idle runner, memory", figure="memory", against=("bare Django",), at_most=1.15),
    Target("held", "Another key's delay beside 100,000 held jobs", figure="worst", at_most=1000),
    Target("held", "Queries beside 100,000 held jobs", figure="queries", at_most=600),
    Target("flags", "Flag check, to waffle's switch", "plain", "speed-up", at_least=50),
    Target("flags", "Flag check, queries", "plain", "warm queries", at_most=0),
    Target("flags", "Percentage check, to waffle's flag", "percentage", "speed-up", at_least=20),
    Target("flags", "Percentage check, queries", "percentage", "warm queries", at_most=0),
    Target("flag-shapes", "Ten times the flags, a check", "5,000 flags", "check", at_most=1.5),
    Target(
        "flag-shapes", "A check beside a writer", "1,000 uncommitted sets", "check", at_most=1.5
    ),
    Target("cache", "Cache hit, text", "text hit", "speed-up", at_least=5),
    Target(
        "cache", "Cache set at capacity, text", "text set at capacity", "speed-up", at_least=2.5
    ),
    Target("cache", "Cache, the worst operation", _EVERY, "speed-up", at_least=1),
    *(
        Target("shared", f"Shared cache, {label}", label, "speed-up", at_least=least, only_on=where)
        for label in ("get, RedisCache", "set, RedisCache")
        for where, least in (("SQLite", 2), ("PostgreSQL", 0.75))
    ),
    Target("shared-scale", "Shared cache when full", _EVERY, "speed-up", at_least=1 / 1.5),
]
